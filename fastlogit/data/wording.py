"""Pieces of messages."""

from collections.abc import Sequence
from typing import Any


def listed(names: Sequence[str], most: int = 10) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shown(value: Any) -> str:
    """A cell, short enough for a message."""
    return repr(value[:57] + "..." if isinstance(value, str) and len(value) > 60 else value)


def both_spellings(name: str, inverse: str) -> str:
    return (
        f"You must set either '{name}' or '{inverse}', but not both: each is the other's inverse."
    )
