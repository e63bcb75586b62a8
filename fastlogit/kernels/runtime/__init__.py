"""The kernel language, and the two back ends that compile it."""
