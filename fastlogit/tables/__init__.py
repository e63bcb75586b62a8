"""From files and data frames to matrices: reading, column kinds, encoding."""
