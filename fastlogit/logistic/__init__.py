"""Logistic regression: the objective, its curvature, and the choice of solver."""
