"""Runs the solver that was asked for, to the accuracy that `tol` means."""

import math
from typing import NamedTuple

import numpy as np

from fastlogit.data.resources import fits_in_memory
from fastlogit.kernels.language import Floats
from fastlogit.solvers.classic import BFGS, Checked, ConjugateGradient, Newton
from fastlogit.solvers.contracts import Method, Observer, Point, Preconditioner, Result, Stop
from fastlogit.solvers.descent import minimise
from fastlogit.solvers.newton_cg import NewtonCG
from fastlogit.solvers.quasi_newton import LimitedMemory
from fastlogit.training.logistic import automatic, outliers, preconditioners
from fastlogit.training.logistic.objective import LogisticObjective

NAMED_SOLVERS = ("gd", "lbfgs", "bfgs", "cg", "newton-cg", "newton-cholesky")

# The gap aimed for, over tol². Few coefficients are cheap to pin down one by one; with many, only
# the objective is in reach.
AIM_TINY, TINY_VALUES = 1e-6, 2000
AIM_FEW, FEW_COEFFICIENTS = 1e-4, 256
AIM_SOME, SOME_COLUMNS = 1e-2, 1200
AIM_MANY, AIM_MANY_L1 = 10, 50
ACCEPTABLE = 100
NO_LOSS = 1e-16  # of one row: every probability has then rounded to 0 or 1


class Settings(NamedTuple):
    solver: str
    tol: float | None  # None runs until max_iter or rounding ends it
    max_iter: int
    learning_rate: float | None = None


DEFAULTS = Settings("auto", 1e-4, 100)


def solve(
    objective: LogisticObjective,
    settings: Settings,
    coef: Floats | None,
    observe: Observer | None = None,
) -> tuple[Result, str]:
    """The result of starting from `coef` or afresh, and the name of the method that reached it."""
    stop = stop_for(objective, settings)
    x = None if coef is None else objective.design.from_coef(coef)
    if x is not None and objective.l1 is None:
        x = objective.balanced(x)
    if not settings.max_iter:
        return Result(
            np.zeros_like(objective.l2) if x is None else x, 0, math.inf, False
        ), settings.solver
    result, name = _run(objective, settings.solver, x, stop, observe)
    while (x := outliers.way_past(objective, result, stop.acceptable)) is not None:
        if (done := result.n_iter) >= stop.max_iter:
            return result._replace(converged=False, gap=max(result.gap, stop.acceptable)), name
        rest = stop._replace(max_iter=stop.max_iter - done)
        result, name = _run(objective, settings.solver, x, rest, observe)
        result = result._replace(n_iter=done + max(1, result.n_iter))
    return result, name


def _run(
    objective: LogisticObjective,
    solver: str,
    x: Floats | None,
    stop: Stop,
    observe: Observer | None,
) -> tuple[Result, str]:
    if solver not in NAMED_SOLVERS:
        return automatic.solve(objective, x, stop, observe)
    _refuse_if_too_large(solver, len(objective.l2))
    start = automatic.start(objective, x)
    method = _named(solver, objective, start)
    result = minimise(objective, method, start, stop, observe)
    if result.converged and not result.finished:  # on an estimate that was never checked
        point = objective.at(result.x)
        gap = method.step(point, stop.acceptable * point.value).gap / point.value
        result = result._replace(gap=gap, converged=gap <= stop.acceptable)
    return result, solver


def stop_for(objective: LogisticObjective, settings: Settings) -> Stop:
    design, penalty, unit = objective.design, objective.penalty, (settings.tol or 0) ** 2
    aim = (
        AIM_FEW
        if len(objective.l2) <= FEW_COEFFICIENTS
        else AIM_SOME
        if design.size <= SOME_COLUMNS
        else (AIM_MANY if objective.l1 is None else AIM_MANY_L1)
    )
    if design.shape.n_stored + len(objective.l2) < TINY_VALUES:
        aim = AIM_TINY
    may_reach_zero = not (design.class_totals.all() and (penalty.l1 + penalty.l2)[:-1].all())
    negligible = (max(unit, NO_LOSS) if may_reach_zero else NO_LOSS) * design.mean_weight
    return Stop(aim * unit, max(ACCEPTABLE * unit, 1e-13), settings.max_iter, negligible)


def _named(solver: str, objective: LogisticObjective, start: Point) -> Method:
    if solver == "newton-cg":
        return NewtonCG(objective, preconditioners.Diagonals(objective))
    if solver == "newton-cholesky":
        return Newton(lambda x: preconditioners.exact(objective, x))
    scale = preconditioners.diagonal(objective, start.x)
    method: Method
    if solver == "lbfgs":
        method = LimitedMemory(Preconditioner(scale, False))
    elif solver == "bfgs":
        method = BFGS(scale, len(start.x))
    else:
        method = ConjugateGradient(objective, scale, conjugates=solver == "cg")
    return Checked(method, objective, scale)


def _refuse_if_too_large(solver: str, size: int) -> None:
    n_bytes = 8 * size**2 * preconditioners.COPIES
    if solver in ("bfgs", "newton-cholesky") and not fits_in_memory(n_bytes):
        raise ValueError(
            f"solver={solver!r} needs {n_bytes / 1e9:,.0f} GB for {size:,} by {size:,} matrices, "
            "which is more than is free. solver='auto', 'lbfgs' and 'newton-cg' need none."
        )
