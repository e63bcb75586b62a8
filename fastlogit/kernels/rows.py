"""Operations between one row and a dense vector, the same for every storage.

Vectors that go with dense rows are `padded` with zeros. A sparse row that is scattered must hold
no column twice.
"""

from __future__ import annotations

from fastlogit.kernels.language import (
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
    prefetch_once,
    row_of,
    splat,
    store,
    total,
    where_less,
    with_lane,
)
from fastlogit.kernels.storage import Rows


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
def prefetch_row(row: Rows) -> None:
    if is_sparse(row):
        for k in range(0, row.size, 16):
            prefetch_once(row.columns, k)
        prefetch_once(row.columns, row.size - 1)
    for k in range(0, row.size, per_line(row)):
        prefetch_once(row.values, k)
    prefetch_once(row.values, row.size - 1)


@kernel
def dot(row: Rows, vector: Floats) -> float:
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
    for k in range(0, row.size, WIDTH):
        scatter(vector, row, k, gather(vector, row, k) + factor * values_at(row, k))


@entry
def squared_norms(rows: Rows, out: Floats, first: int, last: int) -> None:
    for i in range(first, last):
        out[i] = squared_norm(row_of(rows, i))
