"""X w and Xᵀ r for a block of rows, in any layout. Per-row values are held a vector per class."""

from __future__ import annotations

from typing import NamedTuple

from fastlogit.kernels.linear.products import Lines, Vectors, add_combinations, add_dots, vector_of
from fastlogit.kernels.linear.short_rows import SHORT_ROW, SPAN, add_short_rows, are_short
from fastlogit.kernels.runtime.language import (
    WIDTH,
    Floats,
    Lanes,
    column,
    is_sparse,
    kernel,
    lane,
    load,
    no_ints,
    present,
    row_of,
    splat,
    store,
    total,
    with_lane,
)
from fastlogit.kernels.runtime.storage import Rows


class Layout(NamedTuple):
    n_columns: int
    by_column: bool  # whether the Rows are those of X's transpose
    block: int  # how many rows of X to work on at a time; a multiple of MAX_WIDTH, to 512


class Coefficients(NamedTuple):
    """Of one or more models. Element (k, j) is values[k * model_stride + j * column_stride].

    One stride is 1. For sparse rows it is best that a column's models lie together, so that they
    fill a register; then MAX_WIDTH spare values follow the last.
    """

    values: Floats
    n_models: int
    model_stride: int
    column_stride: int


def block_scratch(layout: Layout, n_models: int) -> int:
    """The values to allocate for a block's scores, and the scratch that follows them."""
    return (n_models + SHORT_ROW) * layout.block + SPAN


@kernel
def lines_of(layout: Layout, first: int, count: int) -> Lines:
    if layout.by_column:
        return Lines(0, layout.n_columns, first, count, layout.block, no_ints())
    return Lines(first, count, 0, layout.n_columns, layout.block * layout.n_columns, no_ints())


@kernel
def multiply_interleaved(row: Rows, coef: Coefficients, scores: Vectors, i: int) -> None:
    for k in range(0, coef.n_models, WIDTH):
        even: Lanes = splat(0.0)
        odd: Lanes = splat(0.0)
        for m in range(row.size):
            entries: Lanes = load(coef.values, column(row, m) * coef.column_stride + k)
            even, odd = odd, even + splat(row.values[m]) * entries
        even += odd
        for position in range(WIDTH):
            if k + position < coef.n_models:
                vector_of(scores, k + position)[i] += lane(even, position)


@kernel
def accumulate_interleaved(row: Rows, residuals: Vectors, i: int, out: Coefficients) -> None:
    for k in range(0, out.n_models, WIDTH):
        factors: Lanes = splat(0.0)  # surplus lanes add 0 to the next column
        for position in range(WIDTH):
            if k + position < out.n_models:
                factors = with_lane(factors, position, vector_of(residuals, k + position)[i])
        for m in range(row.size):
            j: int = column(row, m) * out.column_stride + k
            store(out.values, j, load(out.values, j) + splat(row.values[m]) * factors)


@kernel
def multiply_block(
    rows: Rows, layout: Layout, first: int, count: int, coef: Coefficients, scores: Vectors
) -> None:
    """scores[k] += X[first : first + count] @ coef[k]."""
    vectors: Vectors = Vectors(coef.values, coef.n_models, coef.model_stride)
    if is_sparse(rows) and coef.column_stride > 1:
        for i in range(count):
            multiply_interleaved(row_of(rows, first + i), coef, scores, i)
    elif layout.by_column and not is_sparse(rows):
        add_combinations(rows, lines_of(layout, first, count), vectors, scores)
    else:
        add_dots(rows, lines_of(layout, first, count), vectors, scores)


@kernel
def accumulate_block(
    rows: Rows, layout: Layout, first: int, count: int, residuals: Vectors, out: Coefficients
) -> None:
    """out[k] += residuals[k] @ [X[first : first + count], 1]. Surplus residuals must be 0.

    They are in a block_scratch.
    """
    vectors: Vectors = Vectors(out.values, out.n_models, out.model_stride)
    if is_sparse(rows) and out.column_stride > 1:
        for i in range(count):
            accumulate_interleaved(row_of(rows, first + i), residuals, i, out)
    elif out.n_models == 1 and are_short(rows, first, count):
        add_short_rows(rows, first, count, residuals.values, vector_of(residuals, 1), out.values)
    elif layout.by_column and not is_sparse(rows):
        add_dots(rows, lines_of(layout, first, count), residuals, vectors)
    else:
        add_combinations(rows, lines_of(layout, first, count), residuals, vectors)
    for k in range(out.n_models):
        sums: Lanes = splat(0.0)
        for i in range(0, count, WIDTH):
            sums += load(vector_of(residuals, k), i)
        out.values[k * out.model_stride + layout.n_columns * out.column_stride] += total(sums)


@kernel
def start_scores(
    scores: Vectors, first: int, count: int, intercept: Floats, stride: int, offset: Floats
) -> None:
    """scores[k] = intercept[k * stride] + offset[first : first + count, k], if there is one."""
    for k in range(scores.size):
        for i in range(0, count, WIDTH):
            store(vector_of(scores, k), i, splat(intercept[k * stride]))
        if present(offset):
            for i in range(count):
                vector_of(scores, k)[i] += offset[(first + i) * scores.size + k]
