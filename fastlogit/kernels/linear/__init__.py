"""Products with rows and columns, elementary functions, and predictions."""
