"""The hot loops, written once in the subset of Python that `language` describes."""
