"""Optimisers. They see an objective, and never X, a loss or a thread."""
