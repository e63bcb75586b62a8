"""From parsed columns to rows of a matrix."""
