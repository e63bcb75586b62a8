"""solver="auto": a specialist if the problem's shape calls for one, then the general method."""

import math

import numpy as np

from fastlogit.data.blocks import Block
from fastlogit.kernels.linear.moments import Standard
from fastlogit.kernels.runtime.language import Floats
from fastlogit.logistic.design import Design
from fastlogit.logistic.hessians import costs
from fastlogit.logistic.hessians.preconditioners import Ladder
from fastlogit.logistic.methods import dual, small
from fastlogit.logistic.methods.lasso_models import LassoModels
from fastlogit.logistic.objective import LogisticObjective
from fastlogit.solvers.certificate import Witness
from fastlogit.solvers.contracts import Method, Observer, Point, Result, Stop
from fastlogit.solvers.descent import minimise
from fastlogit.solvers.newton_cg import NewtonCG
from fastlogit.solvers.penalty import Penalty
from fastlogit.solvers.proximal import ProximalNewton
from fastlogit.solvers.quasi_newton import QuasiNewton

SAMPLE_RATIO = 12  # between the rows of one stage and the next
SAMPLE_ROWS_PER_COORDINATE = 12
SAMPLE_BYTES = 1 << 26  # the most to copy from disk
SAMPLE_ITERATIONS = 15


def solve(
    objective: LogisticObjective, x: Floats | None, stop: Stop, observe: Observer | None
) -> tuple[Result, str]:
    """The result of starting from x or afresh, and the names of the methods that reached it."""
    first, names = None, []
    if small.suits(objective):
        first = small.newton(objective, x, stop, observe)
        names = ["newton" if objective.penalty.is_smooth else "proximal-newton"]
    elif x is None and _suits_dual(objective) and (first := dual.ascend(objective, stop, observe)):
        names = ["dual-cd"]
    if first and first.converged:
        return first, names[0]
    x, done = (first.x, first.n_iter) if first else (x, 0)
    result, method = _descend(objective, x, stop._replace(max_iter=stop.max_iter - done), observe)
    if isinstance(method, QuasiNewton):
        names += ["quasi-newton", *["newton-cg"] * bool(method.successor)]
    else:
        names += ["newton-cg" if objective.penalty.is_smooth else "proximal-newton"]
    return result._replace(n_iter=done + result.n_iter), ", ".join(dict.fromkeys(names))


def _is_wide(objective: LogisticObjective) -> bool:
    return objective.design.shape.is_sparse and not Ladder(objective).plan(0)


def _suits_dual(objective: LogisticObjective) -> bool:
    shape = objective.design.shape
    return objective.penalty.is_smooth and (_is_wide(objective) or dual.is_flat(shape))


def _descend(
    objective: LogisticObjective, x: Floats | None, stop: Stop, observe: Observer | None = None
) -> tuple[Result, Method]:
    """If there are rows to spare, a sample is solved first."""
    rough, witness = None, None
    if x is None and objective.design.shape.latency:
        x = _mean_of_solutions(objective, stop)
    elif x is None and (sample := sample_of(objective)):
        rough = _roughly(sample, stop)
        x, witness = (
            rough.x,
            Witness(lambda x: sample.at(x).hessian, 1 / sample.design.least_chance),
        )
    method: Method
    if not objective.penalty.is_smooth:
        method = ProximalNewton(objective.penalty, LassoModels(objective))
    else:
        kind = NewtonCG if _is_wide(objective) else QuasiNewton
        method = kind(objective.penalty, Ladder(objective, rough))
    return minimise(objective, method, objective.start(x), stop, observe, witness), method


def _roughly(sample: LogisticObjective, stop: Stop) -> Point:
    """A sample's solution is itself off by about half a row's loss for each coordinate."""
    aim = 0.02 * sample.size / sample.design.shape.n_rows
    point = _descend(sample, None, Stop(aim, math.inf, SAMPLE_ITERATIONS, stop.negligible_value))[
        0
    ].point
    assert point
    return point


def _mean_of_solutions(objective: LogisticObjective, stop: Stop) -> Floats | None:
    """Rows on other machines stay there: each block solves a sample of its own, in one round.

    For blocks that are alike, the mean is as good as the solution of all the samples together
    (Zhang, Duchi and Wainwright, 2013). It would not be sparse, so L1 problems go without.
    """
    design, penalty = objective.design, objective.coef_penalty
    if not penalty.is_smooth or design.shape.n_rows < SAMPLE_RATIO * _fewest_rows(objective):
        return None
    setup = design.n_classes, design.fit_intercept, design.centres, design.standard
    per_weight = penalty.l2 / design.class_totals.sum()
    sums = design.source.sum(_weighted_solution, setup, per_weight, objective.positive, stop)
    return sums[:-1] / sums[-1] if isinstance(sums, np.ndarray) else None


def _weighted_solution(
    block: Block,
    setup: tuple[int, bool, bool, Standard],
    l2_per_weight: Floats,
    positive: int | None,
    stop: Stop,
) -> Floats | float:
    """The block's weight times (x, 1); or 0 if it lacks a class or has too few rows."""
    design = Design(block, *setup)
    if not design.class_totals.all():
        return 0.0
    weight = design.class_totals.sum()
    penalty = Penalty(np.zeros(design.size), weight * l2_per_weight)
    objective = LogisticObjective(design, penalty, positive)
    if block.matrix.n_rows < _fewest_rows(objective):
        return 0.0
    return weight * np.append(_roughly(sample_of(objective) or objective, stop).x, 1)


def _fewest_rows(objective: LogisticObjective) -> float:
    """For a sample's solution to be worth having."""
    return SAMPLE_ROWS_PER_COORDINATE * objective.design.size * math.sqrt(objective.n_models)


def sample_of(objective: LogisticObjective) -> LogisticObjective | None:
    design = objective.design
    n_rows = design.shape.n_rows / SAMPLE_RATIO
    if not design.block:
        most = min(SAMPLE_BYTES, design.shape.room / 8)
        n_rows = min(n_rows, design.shape.n_rows * most / max(1, design.shape.n_bytes))
    is_cheap = costs.evaluation(design.shape, objective.n_models) < 12 * costs.CALL
    if is_cheap or design.shape.latency or n_rows < _fewest_rows(objective):
        return None
    sample = design.sample(n_rows)
    return (
        objective.on(sample) if sample and sample.shape.n_rows < design.shape.n_rows / 2 else None
    )
