"""Hashing of cells, and assembly of sparse rows."""
