"""Gradients and Hessian products on a few coordinates, from only the columns that they use.

The rows are cut into parts of equal length, and the Rows here are each part's transpose in turn. A
coordinate is one class's coefficient of one column. The intercept has a column of ones.
"""

from __future__ import annotations

from typing import NamedTuple

from fastlogit.kernels.linear.products import Vectors, vector_of
from fastlogit.kernels.linear.rows import add_row, dot, gather, values_at
from fastlogit.kernels.logistic.passes import (
    Observations,
    Scratch,
    curve_changes,
    fill_own_curvature,
    fill_residuals,
)
from fastlogit.kernels.logistic.penalty import NO_BOUND
from fastlogit.kernels.logistic.row_sums import add_up_parts, clear
from fastlogit.kernels.runtime.language import (
    WIDTH,
    Floats,
    Ints,
    Lanes,
    at,
    entry,
    kernel,
    present,
    row_of,
    splat,
    total,
)
from fastlogit.kernels.runtime.storage import Rows
from fastlogit.kernels.runtime.waiting import (
    DISMISSAL,
    JOB_KINDS,
    await_job,
    claim_part,
    finish_part,
    post_job,
)

LOSS_JOB, PRODUCT_JOB, DIAGONAL_JOB = range(3)
SCORE_BLOCK = 256  # rows


class ColumnSums(NamedTuple):
    """Vectors by row have one for each model, as long as all the parts together."""

    seen: Observations
    n_rows: int
    length: int  # of a part; a multiple of MAX_WIDTH
    n_lines: int  # in a part
    lines: Ints  # for each coordinate
    classes: Ints  # likewise
    scales: Floats  # likewise: its coefficient over x
    size: int
    board: Ints
    given: Floats  # the point or direction of the job
    wanted: Floats  # 0 where a coordinate's sum is not needed
    parts: Vectors  # each part's sums, room for as many more, and last its loss or quadratic form
    table: Vectors  # the curvature that the last gradient left, as in a Scratch
    scores: Vectors  # scratch, with a spare vector


@kernel
def line_in(rows: Rows, sums: ColumnSums, part: int, j: int) -> Rows:
    return row_of(rows, part * sums.n_lines + sums.lines[j])


@kernel
def own_vector(vectors: Vectors, sums: ColumnSums, part: int, j: int) -> Floats:
    """The stretch that goes with line_in."""
    return at(vector_of(vectors, sums.classes[j]), part * sums.length)


@kernel
def measure_line(line: Rows, weights: Floats, scale: float, out: Floats, second: int) -> None:
    """The weighted sum of its squares, times `scale`; and `second` places on, of its values."""
    values: Lanes = splat(0.0)
    squares: Lanes = splat(0.0)
    for m in range(0, line.size, WIDTH):
        weighted: Lanes = values_at(line, m) * gather(weights, line, m)
        values += weighted
        squares += weighted * values_at(line, m)
    out[0] = total(squares) * scale
    out[second] = total(values)


@entry
def weigh_scores(sums: ColumnSums, kind: int, first: int, last: int) -> float:
    """From scores to residuals, or from their changes to the residuals' changes."""
    value: float = 0.0
    n_models: int = sums.scores.size
    scratch: Scratch = Scratch(sums.scores.values, sums.table.values, sums.table.stride)
    for start in range(first, last, SCORE_BLOCK):
        count: int = min(SCORE_BLOCK, last - start)
        scores: Vectors = Vectors(at(sums.scores.values, start), n_models, sums.scores.stride)
        if kind == PRODUCT_JOB:
            value += curve_changes(sums.seen, NO_BOUND, start, count, scratch, scores)
            continue
        for k in range(n_models if present(sums.seen.offset) else 0):
            for i in range(count):
                vector_of(scores, k)[i] += sums.seen.offset[(start + i) * n_models + k]
        value += fill_residuals(sums.seen, start, count, scratch, scores)
    return value


@kernel
def sum_column_part(rows: Rows, sums: ColumnSums, kind: int, part: int) -> None:
    first: int = part * sums.length
    last: int = min(sums.n_rows, first + sums.length)
    out: Floats = vector_of(sums.parts, part)
    if kind == DIAGONAL_JOB:
        own: Vectors = Vectors(at(sums.scores.values, first), sums.table.size, sums.scores.stride)
        fill_own_curvature(sums.seen, sums.table, own, first, last)
        for j in range(sums.size):
            weights: Floats = own_vector(sums.scores, sums, part, j)
            measure_line(
                line_in(rows, sums, part, j), weights, sums.scales[j], at(out, j), sums.size
            )
        return
    for k in range(sums.scores.size):
        clear(at(vector_of(sums.scores, k), first), sums.length)
    for j in range(sums.size):
        if sums.given[j] != 0.0:
            scores: Floats = own_vector(sums.scores, sums, part, j)
            add_row(scores, line_in(rows, sums, part, j), sums.given[j] * sums.scales[j])
    out[sums.parts.stride - 1] = weigh_scores(sums, kind, first, last)
    for j in range(sums.size):
        scores = own_vector(sums.scores, sums, part, j)
        out[j] = dot(line_in(rows, sums, part, j), scores) if sums.wanted[j] else 0.0


@entry
def work_on_columns(rows: Rows, sums: ColumnSums, job: int, thread: int, n_threads: int) -> None:
    part: int = claim_part(sums.board, job, sums.parts.size, thread, n_threads)
    while part >= 0:
        sum_column_part(rows, sums, job % JOB_KINDS, part)
        finish_part(sums.board, job, part)
        part = claim_part(sums.board, job, sums.parts.size, thread, n_threads)


@entry
def help_with_columns(rows: Rows, sums: ColumnSums, thread: int, n_threads: int) -> None:
    job: int = await_job(sums.board, 0)
    while job != DISMISSAL:
        work_on_columns(rows, sums, job, thread, n_threads)
        job = await_job(sums.board, job)


@entry
def sum_columns(
    rows: Rows, sums: ColumnSums, kind: int, given: Floats, mask: Floats, out: Floats
) -> float:
    """The loss's gradient at `given`, or its Hessian times `given`, or that Hessian's diagonal.

    Return the loss, or the quadratic form. The first two are 0 where `mask` is.
    """
    for j in range(sums.size):
        sums.given[j] = given[j]
        sums.wanted[j] = mask[j]
    job: int = post_job(sums.board, kind)
    work_on_columns(rows, sums, job, 0, 1)
    value: float = add_up_parts(sums.board, job, sums.parts)
    for j in range(sums.size):
        out[j] = sums.parts.values[j] * sums.scales[j]
    return value
