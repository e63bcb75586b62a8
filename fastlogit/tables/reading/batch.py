"""Some rows of a table, and sums over all of them."""

import collections
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from fastlogit.data.blocks import Summary


class Batch(NamedTuple):
    columns: dict[Any, Any]  # Arrow or NumPy arrays: by position as read, and later by name
    rows: Any  # their numbers, as a spreadsheet would show them; a range or an array
    origin: str  # the file's name
    first: int = 0  # how many rows of data came before

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def n_bytes(self) -> int:
        return sum(column.nbytes for column in self.columns.values())

    def where(self, mask: Any) -> Self:
        if mask.all():
            return self
        columns = {
            name: column[mask] if isinstance(column, np.ndarray) else column.filter(mask)
            for name, column in self.columns.items()
        }
        return self._replace(columns=columns, rows=np.asarray(self.rows)[mask])

    def error(self, position: int, column: str, problem: str) -> ValueError:
        return ValueError(
            f"{self.origin}, row {self.rows[position]}, column {column!r}: {problem}."
        )


class Tallies(collections.UserDict[Any, Any]):
    """A dict that adds key by key, for what is gathered batch by batch."""

    def __add__(self, other: Self) -> "Tallies":
        return Tallies(other.data | {k: v + other[k] if k in other else v for k, v in self.items()})


class Batches(Protocol):
    """Parsed batches, wherever they are kept."""

    def sum(self, function: Callable[..., Summary], *args: Any) -> Summary: ...
