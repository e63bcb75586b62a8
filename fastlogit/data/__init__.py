"""Checked matrices, and the threads that work through their rows."""
