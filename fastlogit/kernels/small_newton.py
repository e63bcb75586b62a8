"""A whole run of Newton's method, for problems so small that Python's share would dominate.

The Rows are the columns of standardised X, the intercept's last. Vectors have a padded stretch for
each model, and spare entries are 0.
"""

from __future__ import annotations

from typing import NamedTuple

from fastlogit.kernels.blocks import Coefficients, Layout
from fastlogit.kernels.coordinates import NO_CURVATURE, Lasso
from fastlogit.kernels.language import (
    WIDTH,
    Floats,
    Lanes,
    at,
    entry,
    is_sparse,
    kernel,
    load,
    no_ints,
    row_of,
    store,
)
from fastlogit.kernels.logistic import Observations, add_gradient, fill_curvature, weights_at
from fastlogit.kernels.products import Lines, Vectors, add_dots, vector_of
from fastlogit.kernels.rows import values_at
from fastlogit.kernels.small_models import (
    SUPPORT_JITTER,
    UNSEEN_FALL,
    Support,
    solve_by_cholesky,
    solve_lasso,
)
from fastlogit.kernels.storage import Rows

LAST_VALUE, LAST_GAP, FLATTEST = range(3)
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
    lasso: Lasso  # without padding; of size 0 if there is no L1 penalty
    support: Support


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
    size: int = layout.n_columns + 1
    for c in range(work.lasso.size):
        value += work.lasso.l1[c] * abs(work.x[c // size * work.stride + c % size])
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
        # Without L1, no step moves all classes alike, so any curvature will do in that direction.
        flat: float = 0.0
        if work.n_models > 1 and not work.lasso.size:
            flat = work.hessian[j * (whole + 1)] / work.n_models
        for k in range(work.n_models):
            line: Floats = at(work.hessian, (k * size + j) * whole + j)
            line[k * size] += work.l2[j]
            for m in range(k + 1):
                line[m * size] += flat
            if line[k * size] == 0.0:
                l1: float = work.lasso.l1[k * size + j] if work.lasso.size else 0.0
                line[k * size] = NO_CURVATURE * l1 if l1 > 0.0 else 1.0


@kernel
def newton_step(work: Workspace, size: int) -> float:
    """Fill `step`. Return the model's fall, which is negative on failure."""
    for k in range(work.n_models):
        for j in range(size):
            work.step[k * size + j] = -work.gradient[k * work.stride + j]
    return 0.5 * solve_by_cholesky(work.hessian, work.step, work.n_models * size)


@kernel
def proximal_step(work: Workspace, size: int) -> float:
    """newton_step, under an L1 penalty."""
    lasso: Lasso = work.lasso
    for c in range(lasso.size):
        place: int = c // size * work.stride + c % size
        lasso.x[c] = work.x[place]
        lasso.gradient[c] = work.gradient[place]
        for other in range(c):
            work.hessian[other * lasso.size + c] = work.hessian[c * lasso.size + other]
    if not solve_lasso(lasso, work.hessian, work.support):
        return -1.0
    fall: float = 0.0
    distance: float = 0.0
    for c in range(lasso.size):
        place = c // size * work.stride + c % size
        work.step[c] = lasso.x[c] - work.x[place]
        fall += lasso.l1[c] * (abs(work.x[place]) - abs(lasso.x[c]))
        fall -= 0.5 * (work.gradient[place] + lasso.gradient[c]) * work.step[c]
        distance += work.hessian[c * (lasso.size + 1)] * work.step[c] * work.step[c]
    return max(fall, UNSEEN_FALL * SUPPORT_JITTER * SUPPORT_JITTER * distance)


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
        gap = (proximal_step(work, size) if work.lasso.size else newton_step(work, size)) / value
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
