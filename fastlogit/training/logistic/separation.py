"""Finds separation: a direction that raises some rows' margins and lowers none.

The likelihood then has no maximum (Albert and Anderson, 1984). Newton steps do not shrink, however
small the gap has become, and they point in that direction.
"""

import numpy as np

from fastlogit.data.blocks import Block
from fastlogit.kernels.language import ABSENT, Floats
from fastlogit.model.linear import evaluate
from fastlogit.solvers.newton_cg import newton_step
from fastlogit.training.logistic import preconditioners
from fastlogit.training.logistic.diagonal import diagonal
from fastlogit.training.logistic.objective import LogisticObjective
from fastlogit.training.logistic.solve import DEFAULTS, solve

FLAT = 0.02  # curvature along a step, in mean weights, that is too low for a well-posed problem
FAR_OUT = 15  # a coefficient, in units of its column's spread
LARGEST_HESSIAN = 2000
LEAST_RISE, ROUNDING = 0.1, 1e-4  # in a margin, over one Newton step
NOTABLE = (1, 0.05, 0.005, 0.0005)  # shares of the direction, beside the largest column's


def separating_columns(objective: LogisticObjective, x: Floats) -> list[int]:
    """The unpenalised columns that separate the classes near the solution x, the chief first."""
    table = _direction(objective, x)
    if table is None and len(x) <= LARGEST_HESSIAN and np.abs(x).max() > FAR_OUT:
        # Long steps can end where rounding hides the direction, and plain Newton steps do not.
        plain = DEFAULTS._replace(solver="newton-cholesky")
        table = _direction(objective, solve(objective, plain, None)[0].x)
    if table is None:
        return []
    shares = np.abs(table[:, :-1]).max(axis=0)
    order = np.argsort(-shares, kind="stable")
    for notable in NOTABLE:
        is_named = np.append(shares >= notable * shares.max(), True)
        if _separates(objective, table * is_named) or _separate_alone(objective, is_named):
            break
    return order[is_named[order]].tolist()


def _direction(objective: LogisticObjective, x: Floats) -> Floats | None:
    is_free = objective.penalty.l1 + objective.penalty.l2 == 0
    point = objective.at(x)
    gradient = np.where(np.tile(is_free, objective.n_models), point.gradient, 0)
    if len(x) <= LARGEST_HESSIAN:
        step = preconditioners.exact(objective, x)(-gradient)
    else:
        point = point._replace(gradient=gradient)
        step = newton_step(objective, point, diagonal(objective, x), 1e-10, 0)[0].direction
    tables = (candidate.reshape(objective.n_models, -1) * is_free for candidate in (step, x))
    return next((table for table in tables if _separates(objective, table)), None)


def _separate_alone(objective: LogisticObjective, is_named: Floats) -> bool:
    """Whether a fit still separates once a penalty holds the other columns at zero."""
    design, penalty = objective.design, objective.penalty
    firm = 1e9 * design.class_totals.sum() / np.where(is_named, np.inf, design.inverse_scale**2)
    held = LogisticObjective(design, penalty._replace(l2=penalty.l2 + firm), objective.positive)
    return _direction(held, solve(held, DEFAULTS, None)[0].x) is not None


def _separates(objective: LogisticObjective, table: Floats) -> bool:
    coef = objective.design.to_coef(table.ravel())
    lowest, highest = np.transpose(objective.design.source.sum(_margins, coef, objective.positive))
    return bool(highest.max() >= LEAST_RISE and lowest.min() >= -ROUNDING)


def _margins(block: Block, coef: Floats, positive: int | None) -> list[tuple[float, float]]:
    """The lowest and the highest."""
    scores = evaluate(block.matrix, coef[:, :-1], coef[:, -1], n_jobs=block.team.size)
    if positive is None:
        margins = np.take_along_axis(scores, block.target.astype(np.intp)[:, None], axis=1) - scores
    else:
        margins = np.where((block.target == positive)[:, None], scores, -scores)
    margins = margins if block.weight is ABSENT else margins[block.weight > 0]
    return [(margins.min(initial=np.inf), margins.max(initial=-np.inf))]
