"""Standard errors, aliasing and separation."""
