"""Operations between one row and a dense vector, the same for every storage.

Vectors that go with dense rows are `padded` with zeros. A sparse row that is scattered must hold
no column twice.
"""

from __future__ import annotations

from fastlogit.kernels.runtime.language import (
    WIDTH,
    Floats,
    Lanes,
    column,
    entry,
    fetch,
    is_sparse,
    kernel,
    lane,
    load,
    per_line,
    prefetch,
    row_of,
    splat,
    store,
    total,
    where_less,
    with_lane,
)
from fastlogit.kernels.runtime.storage import Rows


@kernel
def first_lanes(v: Lanes, count: int) -> Lanes:
    """v with 0 from position `count` on."""
    positions: Lanes = splat(0.0)
    for position in range(WIDTH):
        positions = with_lane(positions, position, 1.0 * position)
    return where_less(positions, splat(1.0 * count), v, splat(0.0))


@kernel
def gather(vector: Floats, row: Rows, k: int) -> Lanes:
    """The vector's entries at the row's stored values k, k + 1, ...; 0 past the row's end."""
    if not is_sparse(row):
        return load(vector, k)
    entries: Lanes = splat(0.0)
    if k + WIDTH <= row.size:
        for position in range(WIDTH):
            entries = with_lane(entries, position, vector[column(row, k + position)])
        return entries
    # A branch for each lane would be mispredicted, so read the last entry again and mask it.
    for position in range(WIDTH):
        entries = with_lane(entries, position, vector[column(row, min(k + position, row.size - 1))])
    return first_lanes(entries, row.size - k)


@kernel
def scatter(vector: Floats, row: Rows, k: int, entries: Lanes) -> None:
    """The inverse of gather."""
    if not is_sparse(row):
        store(vector, k, entries)
    elif k + WIDTH <= row.size:
        for position in range(WIDTH):
            vector[column(row, k + position)] = lane(entries, position)
    else:  # backwards, so that the last entry's own lane overwrites the surplus ones
        for surplus in range(WIDTH):
            position = WIDTH - 1 - surplus
            vector[column(row, min(k + position, row.size - 1))] = lane(entries, position)


@kernel
def values_at(row: Rows, k: int) -> Lanes:
    return fetch(row.values, k, row.size)


@kernel
def prefetch_end(row: Rows) -> None:
    """Of the last register: a masked load waits for every line that it spans."""
    prefetch(row.values, row.size - 1)
    prefetch(row.values, (row.size - 1) | (WIDTH - 1))


@kernel
def prefetch_row(row: Rows) -> None:
    if is_sparse(row):
        for k in range(0, row.size, 16):
            prefetch(row.columns, k)
        prefetch(row.columns, row.size - 1)
    for k in range(0, row.size, per_line(row)):
        prefetch(row.values, k)
    prefetch_end(row)


@kernel
def prefetch_entries(vector: Floats, row: Rows) -> None:
    """Those at a sparse row's columns."""
    for k in range(row.size):
        prefetch(vector, column(row, k))


@kernel
def sparse_dot(row: Rows, vector: Floats) -> float:
    """One by one, which beats gathering into registers when there is so little to compute."""
    a: float = 0.0
    b: float = 0.0
    c: float = 0.0
    d: float = 0.0
    for k in range(0, row.size - 3, 4):
        a += vector[column(row, k)] * row.values[k]
        b += vector[column(row, k + 1)] * row.values[k + 1]
        c += vector[column(row, k + 2)] * row.values[k + 2]
        d += vector[column(row, k + 3)] * row.values[k + 3]
    for k in range(row.size & -4, row.size):
        a, b, c = b, c, a + vector[column(row, k)] * row.values[k]
    return (a + d) + (b + c)


@kernel
def dot(row: Rows, vector: Floats) -> float:
    if is_sparse(row):
        return sparse_dot(row, vector)
    even: Lanes = splat(0.0)
    odd: Lanes = splat(0.0)
    for k in range(0, row.size, WIDTH):
        even, odd = odd, even + values_at(row, k) * gather(vector, row, k)
    return total(even + odd)


@kernel
def squared_norm(row: Rows) -> float:
    even: Lanes = splat(0.0)
    odd: Lanes = splat(0.0)
    for k in range(0, row.size, 2 * WIDTH):
        even += values_at(row, k) * values_at(row, k)
        if k + WIDTH < row.size:
            odd += values_at(row, k + WIDTH) * values_at(row, k + WIDTH)
    return total(even + odd)


@kernel
def add_row(vector: Floats, row: Rows, factor: float) -> None:
    """vector += factor * row."""
    if is_sparse(row):
        for k in range(0, row.size - 1, 2):  # two loads before two stores
            one: float = vector[column(row, k)] + factor * row.values[k]
            two: float = vector[column(row, k + 1)] + factor * row.values[k + 1]
            vector[column(row, k)] = one
            vector[column(row, k + 1)] = two
        if row.size & 1:
            vector[column(row, row.size - 1)] += factor * row.values[row.size - 1]
        return
    for k in range(0, row.size, WIDTH):
        scatter(vector, row, k, gather(vector, row, k) + factor * values_at(row, k))


@entry
def squared_norms(rows: Rows, out: Floats, first: int, last: int) -> None:
    for i in range(first, last):
        out[i] = squared_norm(row_of(rows, i))
