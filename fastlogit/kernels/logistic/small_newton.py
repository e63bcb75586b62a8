"""Newton's method, proximal under L1, for problems so small that Python's share would dominate.

The Rows are the columns of standardised X, the intercept's last. All that a run knows is in its
Workspace, so it can stop after any step and go on.
"""

from __future__ import annotations

from math import sqrt
from typing import NamedTuple

from fastlogit.kernels.linear.blocks import Coefficients, Layout
from fastlogit.kernels.linear.products import Lines, Vectors, add_dots, vector_of
from fastlogit.kernels.logistic.active_set import (
    GRAM_ROUNDING,
    MOST_ROUNDS,
    SWEEPS_PER_ROUND,
    ActiveSet,
    Quadratic,
    active_set_round,
    fix_references,
)
from fastlogit.kernels.logistic.line_search import (
    BEST,
    LENGTH,
    RISE,
    begin_search,
    ends_iteration,
    judge_trial,
)
from fastlogit.kernels.logistic.passes import (
    Observations,
    Scratch,
    add_gradient,
    other_classes,
    weights_at,
)
from fastlogit.kernels.logistic.penalty import (
    Strengths,
    add_penalty,
    chord_slope,
    damp_diagonal,
    linearised_gap,
    move_along,
    path_slope,
)
from fastlogit.kernels.runtime.language import (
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
    store,
)
from fastlogit.kernels.runtime.storage import Rows

RUNNING, FINISHED, STALLED = range(3)
GAP, FALL, N_ITER, OBJECTIVE, KEEPS_HESSIAN = range(
    5
)  # the slots of `report`; the first two are relative
CHUNK = 512  # rows, whose part of every column stays in the cache
SETTLED_FALL = 1e-4  # from which on the Hessian hardly changes, if the falls are shrinking fast


class Workspace(NamedTuple):
    n_models: int
    strengths: Strengths
    model: Quadratic  # whose x is the current point
    active: ActiveSet
    trial: Floats
    gradient: Floats  # at the last point evaluated
    scratch: Scratch
    lines: Floats  # three CHUNKs
    search: Floats
    report: Floats
    noise: float  # of a value, relatively
    flat: float  # see damp_diagonal


@entry
def evaluate_trial(
    rows: Rows, layout: Layout, seen: Observations, work: Workspace, length: float
) -> float:
    if is_sparse(rows):
        return 0.0
    x: Floats = work.trial
    move_along(work.strengths, work.model.x, work.model.step, length, x)
    size: int = layout.n_columns + 1
    for j in range(work.model.size):
        work.gradient[j] = 0.0
    coef: Coefficients = Coefficients(x, work.n_models, size, 1)
    out: Coefficients = Coefficients(work.gradient, work.n_models, size, 1)
    loss: float = add_gradient(rows, layout, seen, coef, out, work.scratch, 0, rows.size)
    for k in range(work.n_models):  # an intercept that is not fitted has a column of zeros
        work.gradient[k * size + size - 1] *= row_of(rows, size - 1).values[0]
    return loss + add_penalty(work.strengths, x, work.gradient)


@kernel
def add_square(rows: Rows, seen: Observations, work: Workspace, first: int, k: int, m: int) -> None:
    """What a CHUNK adds to the Hessian between models k and m <= k, two lines at a time."""
    table: Vectors = Vectors(work.scratch.curvature, work.n_models, work.scratch.stride)
    whole: int = work.model.size
    size: int = whole // work.n_models
    count: int = min(CHUNK, rows.size - first)
    bends: Floats = at(work.lines, 2 * CHUNK)
    for i in range(first, first + count, WIDTH):
        bend: Lanes = weights_at(seen, i, rows.size) * load(vector_of(table, k), i)
        if table.size > 1:
            bend *= other_classes(table, k, i) if k == m else -load(vector_of(table, m), i)
        store(bends, i - first, bend)
    for j in range(0, size, 2):
        pair: Vectors = Vectors(work.lines, min(2, size - j), CHUNK)
        for line in range(pair.size):
            for i in range(0, count, WIDTH):
                values: Lanes = fetch(row_of(rows, j + line).values, first + i, rows.size)
                store(vector_of(pair, line), i, load(bends, i) * values)
        lines: Lines = Lines(0, j + pair.size if k == m else size, first, count, 0, no_ints())
        corner: Floats = at(work.model.hessian, (k * size + j) * whole + m * size)
        add_dots(rows, lines, pair, Vectors(corner, pair.size, whole))


@kernel
def build_hessian(rows: Rows, seen: Observations, work: Workspace) -> None:
    model: Quadratic = work.model
    for j in range(model.size * model.size):
        model.hessian[j] = 0.0
    for first in range(0, rows.size, CHUNK):
        for k in range(work.n_models):
            for m in range(k + 1):
                add_square(rows, seen, work, first, k, m)
    diagonal: Floats = work.trial
    for j in range(model.size):
        diagonal[j] = model.hessian[j * (model.size + 1)]
        for other in range(j):
            model.hessian[other * model.size + j] = model.hessian[j * model.size + other]
    damp_diagonal(work.strengths, model.x, work.gradient, work.flat, diagonal)
    jitter: float = GRAM_ROUNDING * sqrt(1.0 * model.size)
    for j in range(model.size):
        model.hessian[j * (model.size + 1)] = diagonal[j] * (1.0 + jitter)
        work.active.is_member[j] = 0
    work.active.n_members[0] = 0
    if work.n_models > 1:
        fix_references(
            model.hessian, model.l1, work.strengths.l2, work.n_models, model.size // work.n_models
        )


@kernel
def solve_model(work: Workspace) -> None:
    model: Quadratic = work.model
    for j in range(model.size):
        model.gradient[j] = work.gradient[j]
        model.step[j] = 0.0
    sweeps: int = SWEEPS_PER_ROUND if work.strengths.has_l1 else 0
    for _ in range(MOST_ROUNDS):
        if active_set_round(model, work.active, sweeps, model.size + 1):
            break
    # The shift that fix_references leaves to be made.
    size: int = model.size // work.n_models
    for j in range(size if work.n_models > 1 else 0):
        mean: float = 0.0
        for k in range(work.n_models):
            mean += model.step[k * size + j] / work.n_models
        for k in range(work.n_models if model.l1[j] == 0.0 else 0):
            model.step[k * size + j] -= mean


@entry
def small_newton(
    rows: Rows,
    layout: Layout,
    seen: Observations,
    work: Workspace,
    aim: float,
    negligible: float,
    max_iter: int,
) -> int:
    """Step until both the last step's predicted fall and the bound on the gap are within `aim`."""
    if is_sparse(rows):
        return STALLED
    model: Quadratic = work.model
    report: Floats = work.report
    value: float = evaluate_trial(rows, layout, seen, work, 0.0)
    n_steps: int = 0
    while True:
        report[OBJECTIVE] = value
        report[GAP] = linearised_gap(work.strengths, model.x, work.gradient, 1.0, value) / value
        if value <= negligible or (report[FALL] <= aim and report[GAP] <= aim):
            report[N_ITER] += min(1, n_steps)
            return FINISHED
        if report[N_ITER] >= max_iter:
            return RUNNING
        if not report[KEEPS_HESSIAN]:
            build_hessian(rows, seen, work)
        solve_model(work)
        slope: float = chord_slope(work.strengths, model.x, work.gradient, model.step)
        earlier: float = report[FALL]
        report[FALL] = -0.5 * slope / value
        if report[KEEPS_HESSIAN] and not 0.0 <= report[FALL] <= 0.01 * earlier:
            report[KEEPS_HESSIAN] = 0.0  # it has changed after all
            report[FALL] = earlier
            continue
        if not report[FALL] >= -aim or earlier <= report[FALL] <= aim:
            return STALLED
        if report[FALL] <= aim * aim and report[GAP] <= aim:  # too small to evaluate
            report[N_ITER] += 1.0
            continue
        begin_search(work.search, value, work.noise, slope, True)
        start: float = value
        is_best: bool = False
        while work.search[LENGTH]:
            value = evaluate_trial(rows, layout, seen, work, work.search[LENGTH])
            slope = path_slope(work.strengths, work.trial, work.gradient, model.step)
            is_best = judge_trial(work.search, value - start, slope)
        if not work.search[BEST + LENGTH]:
            return STALLED
        if not is_best:
            value = evaluate_trial(rows, layout, seen, work, work.search[BEST + LENGTH])
        for j in range(model.size):
            model.x[j] = work.trial[j]
        n_steps += 1
        is_settled: bool = report[FALL] <= min(SETTLED_FALL, 0.01 * earlier)
        report[KEEPS_HESSIAN] = 1.0 if is_settled and work.search[BEST + LENGTH] == 1.0 else 0.0
        if ends_iteration(-work.search[BEST + RISE], report[FALL] * start, n_steps):
            report[N_ITER] += 1.0
            n_steps = 0
