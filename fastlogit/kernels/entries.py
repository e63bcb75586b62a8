"""Builds a CSR matrix from what each column of a table contributes to it."""

from __future__ import annotations

from typing import NamedTuple

from fastlogit.kernels.language import Floats, Indices, Ints, entry, present

N_STAMPS = 2048


class Entries(NamedTuple):
    columns: Indices  # negative for no entry; absent if all are 0
    values: Floats  # absent if all are 1
    starts: Ints  # absent if each row has one


@entry
def place_entries(part: Entries, n_rows: int, first_column: int, out: Entries) -> None:
    """Append to each row at out.starts, which moves on."""
    for i in range(n_rows):
        first: int = part.starts[i] if present(part.starts) else i
        last: int = part.starts[i + 1] if present(part.starts) else i + 1
        place: int = out.starts[i]
        for k in range(first, last):
            j: int = part.columns[k] if present(part.columns) else 0
            out.columns[place] = first_column + j if j >= 0 else -1
            out.values[place] = part.values[k] if present(part.values) else 1.0
            place += 1
        out.starts[i] = place


@entry
def compact_entries(entries: Entries, n_rows: int, stamps: Ints) -> None:
    """Drop negative columns and add up repeated ones, in place.

    `stamps` is N_STAMPS zeros. By a column's low bits it holds the place after the last entry that
    had them, so that a row is searched only if it may hold the column already.
    """
    count: int = 0
    for i in range(n_rows):
        first: int = entries.starts[i]
        start: int = count
        entries.starts[i] = start
        for k in range(first, entries.starts[i + 1]):
            j: int = entries.columns[k]
            if j < 0:
                continue
            place: int = stamps[j & (N_STAMPS - 1)] - 1
            while place >= start and entries.columns[place] != j:
                place -= 1
            if place >= start:
                entries.values[place] += entries.values[k]
            else:
                entries.columns[count] = j
                entries.values[count] = entries.values[k]
                count += 1
                stamps[j & (N_STAMPS - 1)] = count
    entries.starts[n_rows] = count
