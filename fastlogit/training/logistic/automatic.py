"""solver="auto": chooses a method from the problem's shape, and another if progress is poor."""

import math

import numpy as np

from fastlogit.data.blocks import Block
from fastlogit.kernels.language import Floats
from fastlogit.kernels.moments import Standard
from fastlogit.solvers.contracts import Method, Observer, Point, Result, Stop
from fastlogit.solvers.descent import minimise
from fastlogit.solvers.newton_cg import NewtonCG
from fastlogit.solvers.proximal import ProximalNewton
from fastlogit.solvers.quasi_newton import QuasiNewton
from fastlogit.training.logistic import costs, dual, outliers, small
from fastlogit.training.logistic.design import Design
from fastlogit.training.logistic.lasso_models import LassoModels
from fastlogit.training.logistic.objective import LogisticObjective, Penalty
from fastlogit.training.logistic.preconditioners import Ladder

SAMPLE_RATIO = 12  # between the rows of one stage and the next
SAMPLE_ROWS_PER_COORDINATE = 12
SAMPLE_BYTES = 1 << 26  # the most to copy from disk
SAMPLE_ITERATIONS = 15

PATIENCE = 20  # iterations, after which the first method's progress is reviewed
# Iterations without a Hessian, and the gap after them that shows one to be worth its cost.
TRIAL, POOR_GAP = 6, 0.015
MOST_SETBACKS = 2
MOST_ESCAPES = 2
FAR_GAP = 1e-3
STAGE = Stop(aim=0.03, acceptable=0.03, max_iter=8)
MOST_STAGES = 12
UNLIMITED = 100  # evaluations to count as spent, so that any Hessian is thought affordable


def solve(
    objective: LogisticObjective, x: Floats | None, stop: Stop, observe: Observer | None
) -> tuple[Result, str]:
    """The result of starting from x or afresh, and the names of the methods that reached it."""
    if not observe and (result := small.newton(objective, x, stop)):
        return result, "newton" if objective.l1 is None else "proximal-newton"
    names: list[str] = []
    done = 0

    def run(
        method: Method, name: str, x: Floats | None, most: int, setbacks: float = math.inf
    ) -> Result:
        nonlocal done
        names.extend([name] * (name not in names))
        limits = stop._replace(max_iter=min(most, stop.max_iter - done), most_setbacks=setbacks)
        result = minimise(objective, method, start(objective, x), limits, observe)
        done += result.n_iter
        return result

    if x is None and _suits_dual(objective) and (result := dual.ascend(objective, stop, observe)):
        if result.converged:
            return result, "dual-cd"
        x, done, names = result.x, result.n_iter, ["dual-cd"]
    x, method, name = _begin(objective, x, stop)
    is_on_trial = isinstance(method, QuasiNewton) and Ladder(objective).is_hessian_deferred()
    result = run(method, name, x, TRIAL if is_on_trial else PATIENCE, MOST_SETBACKS)
    if is_on_trial and result.n_iter == TRIAL and not result.finished and done < stop.max_iter:
        if result.gap > POOR_GAP:
            method, name = _patient_method(objective)
        result = run(method, name, result.x, PATIENCE, MOST_SETBACKS)
    for _ in range(MOST_ESCAPES):
        if result.finished or done >= stop.max_iter:
            break
        if (
            x := outliers.way_past(objective, result, max(result.gap * 10, stop.acceptable))
        ) is None:
            break
        x, method, name = _begin(objective, x, stop)
        result = run(method, name, x, PATIENCE, MOST_SETBACKS)
    if not result.finished and done < stop.max_iter:
        if result.gap <= FAR_GAP:  # on its way
            result = run(method, name, result.x, PATIENCE)
        elif objective.penalty.l1.any() or objective.penalty.l2.any():
            names.append("continuation")
            result = result._replace(x=_by_continuation(objective), gap=math.inf)
    if not result.finished and done < stop.max_iter:
        result = run(*_patient_method(objective), result.x, stop.max_iter)
    return result._replace(n_iter=done), ", ".join(names)


def start(objective: LogisticObjective, x: Floats | None) -> Point:
    """The point at x, unless it is worse than knowing nothing."""
    ignorance = math.log(max(2, objective.n_models)) * objective.design.class_totals.sum()
    given = None if x is None else objective.at(x)
    if given and given.value <= ignorance:
        return given
    fresh = objective.at(objective.intercepts_alone())
    if not (math.isfinite(fresh.value) and np.isfinite(fresh.gradient).all()):
        raise FloatingPointError("the objective is not finite")
    return given if given and given.value < fresh.value else fresh


def _is_wide(objective: LogisticObjective) -> bool:
    return (
        objective.l1 is None and objective.design.shape.is_sparse and not Ladder(objective).plan(0)
    )


def _suits_dual(objective: LogisticObjective) -> bool:
    return _is_wide(objective) or (objective.l1 is None and dual.is_flat(objective.design.shape))


def _begin(
    objective: LogisticObjective, x: Floats | None, stop: Stop
) -> tuple[Floats | None, Method, str]:
    """Where to start and with what. If there are rows to spare, a sample is solved first."""
    smaller = None
    if x is None and objective.design.shape.latency:
        x = _mean_of_solutions(objective, stop)
    elif x is None and (smaller := _sample_of(objective)):
        x = _roughly(smaller, stop)
    if objective.l1 is not None:
        return x, *_patient_method(objective)
    if _is_wide(objective):
        return x, NewtonCG(objective, Ladder(objective, smaller)), "newton-cg"
    return x, QuasiNewton(objective, Ladder(objective, smaller)), "quasi-newton"


def _roughly(sample: LogisticObjective, stop: Stop) -> Floats:
    """A sample's solution is itself off by about half a row's loss for each coordinate."""
    aim = 0.05 * len(sample.l2) / sample.design.shape.n_rows
    rough = Stop(aim, aim, SAMPLE_ITERATIONS, stop.negligible_value)
    x, method, _ = _begin(sample, None, rough)
    return minimise(sample, method, start(sample, x), rough).x


def _mean_of_solutions(objective: LogisticObjective, stop: Stop) -> Floats | None:
    """Rows on other machines stay there: each block solves a sample of its own, in one round.

    For blocks that are alike, the mean is as good as the solution of all the samples together
    (Zhang, Duchi and Wainwright, 2013). It would not be sparse, so L1 problems go without.
    """
    design = objective.design
    if objective.l1 is not None or design.shape.n_rows < SAMPLE_RATIO * _fewest_rows(objective):
        return None
    setup = design.n_classes, design.fit_intercept, design.centres, design.standard
    per_weight = Penalty(*(part / design.class_totals.sum() for part in objective.penalty))
    sums = design.source.sum(_weighted_solution, setup, per_weight, objective.positive, stop)
    return sums[:-1] / sums[-1] if isinstance(sums, np.ndarray) else None


def _weighted_solution(
    block: Block,
    setup: tuple[int, bool, bool, Standard],
    per_weight: Penalty,
    positive: int | None,
    stop: Stop,
) -> Floats | float:
    """The block's weight times (x, 1); or 0 if it lacks a class or has too few rows."""
    design = Design(block, *setup)
    if not design.class_totals.all():
        return 0.0
    weight = design.class_totals.sum()
    penalty = Penalty(*(weight * part for part in per_weight))
    objective = LogisticObjective(design, penalty, positive)
    if block.matrix.n_rows < _fewest_rows(objective):
        return 0.0
    return weight * np.append(_roughly(_sample_of(objective) or objective, stop), 1)


def _fewest_rows(objective: LogisticObjective) -> float:
    """For a sample's solution to be worth having."""
    return SAMPLE_ROWS_PER_COORDINATE * objective.design.size * math.sqrt(objective.n_models)


def _patient_method(objective: LogisticObjective) -> tuple[Method, str]:
    if objective.l1 is not None:
        return ProximalNewton(LassoModels(objective)), "proximal-newton"
    return NewtonCG(objective, Ladder(objective), UNLIMITED), "newton-cg"


def _sample_of(objective: LogisticObjective) -> LogisticObjective | None:
    design = objective.design
    n_rows = design.shape.n_rows / SAMPLE_RATIO
    if not isinstance(design.source, Block):
        most = min(SAMPLE_BYTES, design.shape.room / 8)
        n_rows = min(n_rows, design.shape.n_rows * most / max(1, design.shape.n_bytes))
    is_cheap = costs.evaluation(design.shape, objective.n_models) < 12 * costs.CALL
    if is_cheap or n_rows < _fewest_rows(objective):
        return None
    sample = design.sample(n_rows)
    return (
        objective.on(sample) if sample and sample.shape.n_rows < design.shape.n_rows / 2 else None
    )


def _by_continuation(objective: LogisticObjective) -> Floats:
    """A start for nearly separable classes: rough solutions under ever weaker penalties.

    Far from that path, most rows' curvature has vanished and Newton steps overshoot
    (Marteau-Ferey, Bach and Rudi, 2019).
    """
    x = objective.intercepts_alone()
    sums, squares, _ = objective.hessian_moments(x)
    curvature = (squares - objective.design.centres * sums**2 / max(squares[-1], 1e-300))[:-1]
    l2, l1 = (part[:-1] for part in objective.penalty)
    inverse = objective.design.inverse_scale[:-1]
    # 1 where the penalty is about to matter: a hundredth of the curvature, or a standard error.
    firmness = 100 * l2 * inverse**2 / curvature + l1 * inverse / np.sqrt(curvature)
    firmness = firmness[(curvature > 0) & (firmness > 0)]
    n_stages = int(np.clip(-np.log10(np.median(firmness)), 1, MOST_STAGES)) if len(firmness) else 0
    for stage in range(n_stages, 0, -1):
        penalty = Penalty(*(10.0**stage * part for part in objective.penalty))
        firmer = LogisticObjective(objective.design, penalty, objective.positive)
        x = minimise(firmer, _patient_method(firmer)[0], start(firmer, x), STAGE).x
    return x
