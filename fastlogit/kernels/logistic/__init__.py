"""Logistic regression's passes, and the inner loops of its solvers."""
