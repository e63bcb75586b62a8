"""Builds a CSR matrix from what each column of a table contributes to it."""

from __future__ import annotations

from typing import NamedTuple

from fastlogit.kernels.runtime.language import Floats, Indices, Ints, entry, kernel


class Entries(NamedTuple):
    columns: Indices  # negative for no entry; absent if all are 0
    values: Floats  # absent if all are 1
    starts: Ints  # absent if each row has one


class Stacked(NamedTuple):
    """Several Entries, with their columns, their values and their starts each concatenated."""

    whole: Entries
    layout: Ints  # for each: its first column, and where its three arrays begin, or -1
    size: int


@kernel
def append_entry(out: Entries, start: int, count: int, j: int, value: float, latest: Ints) -> int:
    """Add to the row that begins at `start`, and return the new count.

    `latest` is a hash table with linear probing: its mask, and then the place after each entry.
    Slots of earlier rows count as empty.
    """
    slot: int = j & latest[0]
    while latest[1 + slot] > start:
        if out.columns[latest[1 + slot] - 1] == j:
            out.values[latest[1 + slot] - 1] += value
            return count
        slot = (slot + 1) & latest[0]
    out.columns[count] = j
    out.values[count] = value
    latest[1 + slot] = count + 1
    return count + 1


@entry
def join_entries(parts: Stacked, n_rows: int, out: Entries, latest: Ints) -> None:
    """Put the parts side by side, adding up repeated columns. `latest` has no entries yet."""
    count: int = 0
    for i in range(n_rows):
        start: int = count
        out.starts[i] = start
        for part in range(parts.size):
            first_column: int = parts.layout[4 * part]
            columns: int = parts.layout[4 * part + 1]
            values: int = parts.layout[4 * part + 2]
            starts: int = parts.layout[4 * part + 3]
            first: int = parts.whole.starts[starts + i] if starts >= 0 else i
            last: int = parts.whole.starts[starts + i + 1] if starts >= 0 else i + 1
            for k in range(first, last):
                j: int = parts.whole.columns[columns + k] if columns >= 0 else 0
                value: float = parts.whole.values[values + k] if values >= 0 else 1.0
                if j >= 0:
                    count = append_entry(out, start, count, first_column + j, value, latest)
    out.starts[n_rows] = count
