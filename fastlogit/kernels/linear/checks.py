"""Checks on a CSR matrix's structure, which every other kernel trusts."""

from __future__ import annotations

from fastlogit.kernels.runtime.language import Ints, column, entry, row_of, start_of
from fastlogit.kernels.runtime.storage import Rows

SORTED, UNSORTED, BAD_STARTS, BAD_COLUMN = range(4)


@entry
def inspect_sparse(rows: Rows, n_rows: int, n_stored: int) -> int:
    """Classify the structure, reading no more than n_stored column indices."""
    n_faults: int = 1 if start_of(rows, 0) != 0 or start_of(rows, n_rows) > n_stored else 0
    for i in range(n_rows):
        n_faults += start_of(rows, i + 1) < start_of(rows, i)
    if n_faults:
        return BAD_STARTS
    # Branch-free, so that it vectorises: rows are sorted if columns fall only between them.
    n_falls: int = 0
    n_stored = start_of(rows, n_rows)
    if n_stored and not 0 <= column(rows, 0) < rows.size:
        return BAD_COLUMN
    for k in range(1, n_stored):
        n_faults += (column(rows, k) < 0) | (column(rows, k) >= rows.size)
        n_falls += column(rows, k) <= column(rows, k - 1)
    if n_faults:
        return BAD_COLUMN
    for i in range(n_rows):
        start: int = start_of(rows, i)
        if 0 < start < start_of(rows, i + 1):
            n_falls -= column(rows, start) <= column(rows, start - 1)
    return UNSORTED if n_falls else SORTED


@entry
def repeats_a_column(rows: Rows, n_rows: int, last_seen: Ints) -> bool:
    """Whether any row stores a column twice. `last_seen` is zeros, one for each column."""
    for i in range(n_rows):
        row: Rows = row_of(rows, i)
        for k in range(row.size):
            if last_seen[column(row, k)] > i:
                return True
            last_seen[column(row, k)] = i + 1
    return False
