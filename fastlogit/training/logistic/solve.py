"""Chooses a method for an objective, and runs it."""

import math
from typing import NamedTuple

import numpy as np

from fastlogit.data.blocks import Block
from fastlogit.data.resources import fits_in_memory
from fastlogit.kernels.language import Floats
from fastlogit.solvers.classic import BFGS, Checked, ConjugateGradient, Newton
from fastlogit.solvers.contracts import Method, Observer, Point, Preconditioner, Result, Stop
from fastlogit.solvers.descent import minimise
from fastlogit.solvers.newton_cg import NewtonCG
from fastlogit.solvers.proximal import ProximalNewton
from fastlogit.solvers.quasi_newton import LimitedMemory, QuasiNewton
from fastlogit.training.logistic import costs, dual, preconditioners
from fastlogit.training.logistic.lasso_models import LassoModels
from fastlogit.training.logistic.objective import LogisticObjective

NAMED_SOLVERS = ("lbfgs", "bfgs", "cg", "newton-cg", "newton-cholesky")

# The gap aimed for, over tol². Few coefficients are cheap to pin down one by one; with many, only
# the objective is in reach.
AIM_FEW, FEW_COEFFICIENTS = 1e-4, 256
AIM_SOME, SOME_COLUMNS = 1e-2, 1200
AIM_MANY = 10
ACCEPTABLE = 100

SAMPLE_RATIO = 10  # between the rows of one stage and the next
SAMPLE_ROWS_PER_COORDINATE = 12
SAMPLE_BYTES = 1 << 26  # the most to copy from a source that is not in memory
STAGE_ITERATIONS = 15


class Settings(NamedTuple):
    solver: str
    tol: float
    max_iter: int


def solve(
    objective: LogisticObjective,
    settings: Settings,
    coef: Floats | None,
    observe: Observer | None = None,
) -> tuple[Result, str]:
    """The result of starting from `coef` or afresh, and the name of the method that reached it."""
    stop = _stop(objective, settings)
    x = None if coef is None else objective.design.from_coef(coef)
    if x is not None and objective.l1 is None:
        x = objective.balanced(x)
    if not settings.max_iter:
        return Result(
            np.zeros_like(objective.l2) if x is None else x, 0, math.inf, False
        ), settings.solver
    if settings.solver in NAMED_SOLVERS:
        _refuse_if_too_large(settings.solver, len(objective.l2))
        start = _start(objective, x)
        return minimise(
            objective, _named(settings.solver, objective, start), start, stop, observe
        ), settings.solver

    is_wide = (
        objective.l1 is None
        and objective.design.shape.is_sparse
        and not preconditioners.Ladder(objective).plan(0)
    )
    if is_wide and x is None and (first := dual.ascend(objective, stop, observe)):
        if first.converged:
            return first, "dual-cd"
        rest = stop._replace(max_iter=stop.max_iter - first.n_iter)
        result, name = _descend(objective, first.x, rest, is_wide, observe)
        return result._replace(n_iter=first.n_iter + result.n_iter), f"dual-cd, {name}"
    return _descend(objective, x, stop, is_wide, observe)


def _descend(
    objective: LogisticObjective,
    x: Floats | None,
    stop: Stop,
    is_wide: bool,
    observe: Observer | None = None,
) -> tuple[Result, str]:
    """Solve a sample first, if there are rows to spare, and go on from its solution."""
    smaller = _sample_of(objective) if x is None else None
    if smaller:
        # A sample's solution is itself off by about half a row's loss for each coordinate.
        aim = 0.05 * len(objective.l2) / smaller.design.shape.n_rows
        x = _descend(
            smaller, None, Stop(aim, aim, STAGE_ITERATIONS, stop.negligible_value), is_wide
        )[0].x
    method: Method
    if objective.l1 is not None:
        models = LassoModels(objective)
        method, name = ProximalNewton(models, models.always_chosen()), "proximal-newton"
    elif is_wide:
        method, name = NewtonCG(objective, preconditioners.Ladder(objective, smaller)), "newton-cg"
    else:
        method, name = (
            QuasiNewton(objective, preconditioners.Ladder(objective, smaller)),
            "quasi-newton",
        )
    del smaller
    result = minimise(objective, method, _start(objective, x), stop, observe)
    return result, name + (", newton-cg" if getattr(method, "successor", None) else "")


def _sample_of(objective: LogisticObjective) -> LogisticObjective | None:
    design = objective.design
    n_rows = design.shape.n_rows / SAMPLE_RATIO
    if not isinstance(design.source, Block):
        n_rows = min(n_rows, design.shape.n_rows * SAMPLE_BYTES / max(1, design.shape.n_bytes))
    is_cheap = costs.evaluation(design.shape, objective.n_models) < 12 * costs.CALL
    if is_cheap or n_rows < SAMPLE_ROWS_PER_COORDINATE * design.size * math.sqrt(
        objective.n_models
    ):
        return None
    sample = design.sample(n_rows)
    return (
        objective.on(sample) if sample and sample.shape.n_rows < design.shape.n_rows / 2 else None
    )


def _start(objective: LogisticObjective, x: Floats | None) -> Point:
    """The point at x, unless it is worse than knowing nothing."""
    ignorance = math.log(max(2, objective.n_models)) * objective.design.class_totals.sum()
    given = None if x is None else objective.at(x)
    if given and given.value <= ignorance:
        return given
    fresh = objective.at(objective.intercepts_alone())
    if not (math.isfinite(fresh.value) and np.isfinite(fresh.gradient).all()):
        raise FloatingPointError("the objective is not finite")
    return given if given and given.value < fresh.value else fresh


def _stop(objective: LogisticObjective, settings: Settings) -> Stop:
    design, penalty, unit = objective.design, objective.penalty, settings.tol**2
    aim = (
        AIM_FEW
        if len(objective.l2) <= FEW_COEFFICIENTS
        else AIM_SOME
        if design.size <= SOME_COLUMNS
        else AIM_MANY
    )
    may_reach_zero = not (design.class_totals.all() and (penalty.l1 + penalty.l2)[:-1].all())
    negligible = may_reach_zero * max(unit, 1e-16) * design.mean_weight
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
        method = ConjugateGradient(objective, scale)
    return Checked(method, objective, scale)


def _refuse_if_too_large(solver: str, size: int) -> None:
    n_bytes = 8 * size**2 * preconditioners.COPIES
    if solver in ("bfgs", "newton-cholesky") and not fits_in_memory(n_bytes):
        raise ValueError(
            f"solver={solver!r} needs {n_bytes / 1e9:,.0f} GB for matrices of {size:,} by {size:,}, "
            "which is more than is free. solver='auto', 'lbfgs' and 'newton-cg' need none."
        )
