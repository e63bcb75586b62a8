"""Per-sample stochastic gradient descent."""
