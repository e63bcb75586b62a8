"""Small problems, solved by a compiled loop on a standardised copy of X."""

import math

import numpy as np

from fastlogit.kernels.linear.blocks import Layout
from fastlogit.kernels.logistic.active_set import Quadratic
from fastlogit.kernels.logistic.line_search import SEARCH_SLOTS
from fastlogit.kernels.logistic.passes import Observations, Scratch
from fastlogit.kernels.logistic.small_newton import (
    CHUNK,
    N_ITER,
    OBJECTIVE,
    RUNNING,
    Workspace,
    small_newton,
)
from fastlogit.kernels.runtime.language import Floats, padded
from fastlogit.logistic.objective import LogisticObjective
from fastlogit.solvers.contracts import Observer, Result, Stop
from fastlogit.solvers.lasso import empty_active_set

TIGHTEST_AIM = 1e-13


def newton(
    objective: LogisticObjective, x: Floats | None, stop: Stop, observe: Observer | None
) -> Result:
    """An observer makes the loop pause after each step, which changes nothing."""
    design, block, n_models, size = (
        objective.design,
        objective.design.block,
        objective.n_models,
        objective.size,
    )
    assert block
    stride = padded(design.shape.n_rows)
    layout = Layout(design.size - 1, True, min(256, stride))
    own, step, slopes, trial, gradient = np.zeros((5, size))
    own[:] = objective.intercepts_alone() if x is None else x
    report = np.array([math.inf, math.inf, 0, math.inf, 0])
    work = Workspace(
        n_models,
        objective.penalty.strengths,
        Quadratic(np.empty(size**2), own, objective.penalty.l1, step, slopes, size),
        empty_active_set(size),
        trial,
        gradient,
        Scratch(np.empty(max(2, n_models) * layout.block), np.empty(n_models * stride), stride),
        np.empty(3 * CHUNK),
        np.empty(SEARCH_SLOTS),
        report,
        objective.noise,
        design.flat_curvature,
    )
    seen = Observations(block.target, block.weight, block.offset, objective.positive or 0)
    # The aim is for the fall that is left; the kernel's, for that of a step already taken.
    aim = min(max(1e4 * stop.fall, TIGHTEST_AIM), stop.acceptable)

    def run(max_iter: int) -> int:
        rows = design.standardised_columns.rows
        return small_newton(rows, layout, seen, work, aim, stop.negligible_value, max_iter)

    if x is not None:
        run(0)
        if not report[OBJECTIVE] <= objective.null_loss:
            own[:] = objective.start(x).x
    for limit in range(1, stop.max_iter + 1) if observe else [stop.max_iter]:
        status = run(limit)
        if observe and report[N_ITER] == limit:
            observe(own.copy())
        if status != RUNNING:
            break
    gap, _, n_iter, value, _ = report.tolist()
    if not math.isfinite(value):
        raise FloatingPointError("the objective is not finite")
    if value <= stop.negligible_value:
        return Result(own, value, int(n_iter), 1.0 if value else 0.0, True)
    return Result(own, value, int(n_iter), max(gap, 0.0), gap <= stop.acceptable)
