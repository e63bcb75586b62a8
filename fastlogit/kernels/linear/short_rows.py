"""X w and Xᵀ r for a block of short sparse rows, by one loop over all its entries.

A loop for each row would end at a place that the processor cannot foresee, which costs more than a
short row's arithmetic. Here a row's own work is the same for any length up to SPAN.
"""

from __future__ import annotations

from fastlogit.kernels.linear.rows import first_lanes
from fastlogit.kernels.runtime.language import (
    WIDTH,
    Floats,
    Lanes,
    column,
    is_sparse,
    kernel,
    load,
    splat,
    start_of,
    store,
    total,
)
from fastlogit.kernels.runtime.storage import Rows

SPAN = 16
SHORT_ROW = 11  # entries, on average. Scratch needs that for each row of a block, and SPAN more.


@kernel
def are_short(rows: Rows, first: int, count: int) -> bool:
    return (
        is_sparse(rows)
        and start_of(rows, first + count) - start_of(rows, first) <= SHORT_ROW * count
    )


@kernel
def add_short_dots(
    rows: Rows, first: int, count: int, vector: Floats, scratch: Floats, out: Floats
) -> None:
    base: int = start_of(rows, first)
    for k in range(base, start_of(rows, first + count)):
        scratch[k - base] = rows.values[k] * vector[column(rows, k)]
    for i in range(count):
        start: int = start_of(rows, first + i) - base
        stop: int = start_of(rows, first + i + 1) - base
        sums: Lanes = splat(0.0)
        while True:
            for k in range(0, SPAN, WIDTH):
                sums += first_lanes(load(scratch, start + k), stop - start - k)
            start += SPAN
            if start >= stop:
                break
        out[i] += total(sums)


@kernel
def add_short_rows(
    rows: Rows, first: int, count: int, factors: Floats, scratch: Floats, out: Floats
) -> None:
    base: int = start_of(rows, first)
    for i in range(count):
        start: int = start_of(rows, first + i) - base
        while True:  # what spills over is overwritten by the next row
            for k in range(0, SPAN, WIDTH):
                store(scratch, start + k, splat(factors[i]))
            start += SPAN
            if start >= start_of(rows, first + i + 1) - base:
                break
    for k in range(base, start_of(rows, first + count)):
        out[column(rows, k)] += scratch[k - base] * rows.values[k]
