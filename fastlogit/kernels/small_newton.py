"""A whole run of Newton's method, for problems so small that Python's share would dominate.

The Rows are the columns of standardised X, the intercept's last. Vectors have a padded stretch for
each model, and spare entries are 0.
"""

from __future__ import annotations

from math import sqrt
from typing import NamedTuple

from fastlogit.kernels.blocks import Coefficients, Layout
from fastlogit.kernels.language import (
    WIDTH,
    Floats,
    Lanes,
    at,
    entry,
    fetch,
    is_sparse,
    kernel,
    load,
    no_ints,
    row_of,
    splat,
    store,
    total,
)
from fastlogit.kernels.logistic import Observations, add_gradient, fill_curvature, weights_at
from fastlogit.kernels.products import Lines, Vectors, add_dots, vector_of
from fastlogit.kernels.rows import values_at
from fastlogit.kernels.storage import Rows

LAST_VALUE, LAST_GAP, FLATTEST = range(3)
LEAST_PIVOT = 1e-10  # of a column's square; below it, the general solvers are needed
MOST_HALVINGS = 8
TRUSTED_GAP = 1e-9  # below which values are too noisy to judge a step by


class Workspace(NamedTuple):
    n_models: int
    stride: int
    x: Floats
    gradient: Floats
    step: Floats  # without padding
    l2: Floats
    hessian: Floats  # without padding; the lower triangle
    curvature: Floats  # a padded vector over the rows for each model, and two more
    n_padded: int
    scratch: Floats
    report: Floats


@kernel
def evaluate_small(rows: Rows, layout: Layout, seen: Observations, work: Workspace) -> float:
    for j in range(work.n_models * work.stride):
        work.gradient[j] = 0.0
    coef: Coefficients = Coefficients(work.x, work.n_models, work.stride, 1)
    out: Coefficients = Coefficients(work.gradient, work.n_models, work.stride, 1)
    value: float = add_gradient(rows, layout, seen, coef, out, work.scratch, 0, rows.size)
    for k in range(work.n_models):
        work.gradient[k * work.stride + layout.n_columns] *= row_of(rows, layout.n_columns).values[
            0
        ]
    for j in range(work.n_models * work.stride):
        value += 0.5 * work.l2[j] * work.x[j] * work.x[j]
        work.gradient[j] += work.l2[j] * work.x[j]
    return value


@kernel
def add_square(rows: Rows, size: int, seen: Observations, work: Workspace, k: int, m: int) -> None:
    """The Hessian's entries between models k and m <= k, two lines at a time."""
    table: Vectors = Vectors(work.curvature, work.n_models, work.n_padded)
    whole: int = work.n_models * size
    for j in range(0, size, 2):
        pair: Vectors = Vectors(vector_of(table, table.size), min(2, size - j), table.stride)
        for i in range(0, rows.size, WIDTH):
            bend: Lanes = weights_at(seen, i, rows.size) * load(vector_of(table, k), i)
            if table.size > 1:
                bend *= (1.0 if k == m else 0.0) - load(vector_of(table, m), i)
            for line in range(pair.size):
                store(vector_of(pair, line), i, bend * values_at(row_of(rows, j + line), i))
        lines: Lines = Lines(0, j + pair.size if k == m else size, 0, rows.size, 0, no_ints())
        corner: Floats = at(work.hessian, (k * size + j) * whole + m * size)
        add_dots(rows, lines, pair, Vectors(corner, pair.size, whole))


@kernel
def fill_hessian(rows: Rows, layout: Layout, seen: Observations, work: Workspace) -> None:
    size: int = layout.n_columns + 1
    whole: int = work.n_models * size
    coef: Coefficients = Coefficients(work.x, work.n_models, work.stride, 1)
    table: Vectors = Vectors(work.curvature, work.n_models, work.n_padded)
    fill_curvature(rows, layout, seen, coef, table, 0, rows.size)
    for j in range(whole * whole):
        work.hessian[j] = 0.0
    for k in range(work.n_models):
        for m in range(k + 1):
            add_square(rows, size, seen, work, k, m)
    for j in range(size):
        # No step moves all classes alike, so any curvature will do in that flat direction.
        flat: float = work.hessian[j * (whole + 1)] / work.n_models if work.n_models > 1 else 0.0
        for k in range(work.n_models):
            line: Floats = at(work.hessian, (k * size + j) * whole + j)
            line[k * size] += work.l2[j]
            for m in range(k + 1):
                line[m * size] += flat
            if line[k * size] == 0.0:
                line[k * size] = 1.0


@kernel
def head_dot(a: Floats, b: Floats, size: int) -> float:
    sums: Lanes = splat(0.0)
    for j in range(0, size, WIDTH):
        sums += fetch(a, j, size) * fetch(b, j, size)
    return total(sums)


@kernel
def solve_by_cholesky(matrix: Floats, vector: Floats, size: int) -> float:
    """Overwrite both. Return vectorᵀ matrix⁻¹ vector, or -1 if a pivot is too small."""
    for j in range(size):
        line: Floats = at(matrix, j * size)
        pivot: float = line[j] - head_dot(line, line, j)
        if not pivot > LEAST_PIVOT * line[j]:
            return -1.0
        line[j] = 1.0 / sqrt(pivot)
        vector[j] = (vector[j] - head_dot(line, vector, j)) * line[j]
        for i in range(j + 1, size):
            below: Floats = at(matrix, i * size)
            below[j] = (below[j] - head_dot(below, line, j)) * line[j]
    square: float = head_dot(vector, vector, size)
    for back in range(size):
        j = size - 1 - back
        vector[j] *= matrix[j * size + j]
        for i in range(j):
            vector[i] -= matrix[j * size + i] * vector[j]
    return square


@kernel
def move_small(work: Workspace, size: int, length: float) -> float:
    """Return the largest change."""
    reach: float = 0.0
    for k in range(work.n_models):
        for j in range(size):
            work.x[k * work.stride + j] += length * work.step[k * size + j]
            reach = max(reach, abs(length * work.step[k * size + j]))
    return reach


@entry
def small_newton(
    rows: Rows, layout: Layout, seen: Observations, work: Workspace, aim: float, max_iter: int
) -> int:
    """The iterations that it took to reach the relative gap `aim`, or 0 if anything went amiss."""
    if is_sparse(rows):
        return 0
    size: int = layout.n_columns + 1
    n_iter: int = 0
    halvings: int = 0
    gap: float = 0.0
    length: float = 1.0
    while n_iter < max_iter and halvings <= MOST_HALVINGS:
        value: float = evaluate_small(rows, layout, seen, work)
        if gap > TRUSTED_GAP and not value <= work.report[LAST_VALUE] * (1.0 - 0.01 * length * gap):
            length *= 0.5
            halvings += 1
            move_small(work, size, -length)
            continue
        fill_hessian(rows, layout, seen, work)
        for k in range(work.n_models):
            for j in range(size):
                work.step[k * size + j] = -work.gradient[k * work.stride + j]
        gap = 0.5 * solve_by_cholesky(work.hessian, work.step, work.n_models * size) / value
        if not 0.0 <= gap < 1e3:
            return 0
        length = 1.0
        n_iter += 1
        reach: float = move_small(work, size, length)
        work.report[LAST_VALUE] = value
        work.report[LAST_GAP] = gap
        if reach > 0.01:
            work.report[FLATTEST] = min(work.report[FLATTEST], 2.0 * gap * value / (reach * reach))
        if gap <= aim:
            return n_iter
    return 0
