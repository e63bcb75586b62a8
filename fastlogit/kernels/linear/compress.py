"""A dense matrix, less a shift of each column, as a sparse one."""

from __future__ import annotations

from fastlogit.kernels.linear.blocks import Layout
from fastlogit.kernels.runtime.language import (
    Floats,
    Indices,
    Ints,
    entry,
    is_sparse,
    prefetch,
    row_of,
)
from fastlogit.kernels.runtime.storage import Rows


@entry
def compress_rows(
    rows: Rows,
    layout: Layout,
    shift: Floats,
    values: Floats,
    columns: Indices,
    room: int,
    lengths: Ints,
    first: int,
    last: int,
) -> int:
    """Write CSR's values and columns, and the rows' lengths. Return their sum; -1 past `room`."""
    count: int = 0
    for i in range(first, first if is_sparse(rows) else last):
        if count + layout.n_columns > room:
            return -1
        start: int = count
        if layout.by_column:
            for j in range(i & 7, layout.n_columns, 8):  # too many streams for the hardware
                prefetch(row_of(rows, j).values, i + 24)
        line: Rows = rows if layout.by_column else row_of(rows, i)
        place: int = i if layout.by_column else 0
        stride: int = rows.size if layout.by_column else 1
        for j in range(layout.n_columns):
            value: float = line.values[place + j * stride] - shift[j]
            values[count] = value
            columns[count] = j
            count += value != 0.0
        lengths[i] = count - start
    return count
