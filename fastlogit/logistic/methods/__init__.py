"""The methods that make use of the logistic objective's structure, and the choice among them."""
