"""Firth's regression: the likelihood times Jeffreys' prior (Firth, 1993)."""
