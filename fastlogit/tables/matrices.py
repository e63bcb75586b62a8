"""Puts the entries of several features side by side, without SciPy, which is slow to import."""

from typing import Any, NamedTuple, Self

import numpy as np

from fastlogit.kernels.entries import N_STAMPS, Entries, compact_entries, place_entries
from fastlogit.kernels.language import ABSENT, Floats, Indices

Placed = list[tuple[int, Entries]]  # each with its first column


class Csr(NamedTuple):
    """As much of a SciPy CSR matrix as `Matrix` reads."""

    data: Floats
    indices: Indices
    indptr: Indices
    shape: tuple[int, int]
    format: str = "csr"

    def tocsr(self) -> Self:
        return self


def compacted(entries: Entries) -> Entries:
    """Without negative or repeated columns. The arrays are reused."""
    compact_entries(entries, len(entries.starts) - 1, np.zeros(N_STAMPS, np.int64))
    count = entries.starts[-1]
    return Entries(entries.columns[:count], entries.values[:count], entries.starts)


def sparse(parts: Placed, n_rows: int, width: int) -> Csr:
    starts = np.arange(n_rows + 1) * sum(part.starts is ABSENT for _, part in parts)
    for _, part in parts:
        starts += 0 if part.starts is ABSENT else part.starts
    out = Entries(np.empty(starts[-1], np.int32), np.empty(starts[-1]), starts.copy())
    for first_column, part in parts:
        place_entries(part, n_rows, first_column, out)
    columns, values, starts = compacted(out._replace(starts=starts))
    return Csr(values, columns, starts.astype(np.int32), (n_rows, width))


def dense(parts: Placed, n_rows: int, width: int) -> Any:
    """In Fortran order, of parts with at most one entry in a row."""
    out = np.zeros((n_rows, width), order="F")
    for first_column, part in parts:
        if part.columns is ABSENT:
            out[:, first_column] = part.values
        else:
            rows = np.flatnonzero(part.columns >= 0)
            out[rows, first_column + part.columns[rows]] = (
                1 if part.values is ABSENT else part.values[rows]
            )
    return out
