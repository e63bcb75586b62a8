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

FLAT = 0.02  # curvature along a step, in mean weights, that is too low for a well-posed problem
LARGEST_HESSIAN = 2000
LEAST_RISE, ROUNDING = 0.1, 1e-4  # in a margin, over one Newton step
NOTABLE = 0.05  # a column's share of the direction, beside the largest


def separating_columns(objective: LogisticObjective, x: Floats) -> list[int]:
    """The unpenalised columns that separate the classes near the solution x, the chief first."""
    design = objective.design
    is_free = objective.penalty.l1 + objective.penalty.l2 == 0
    point = objective.at(x)
    gradient = np.where(np.tile(is_free, objective.n_models), point.gradient, 0)
    if len(x) <= LARGEST_HESSIAN:
        step = preconditioners.exact(objective, x)(-gradient)
    else:
        step = newton_step(
            objective, point._replace(gradient=gradient), diagonal(objective, x), 1e-10, 0
        )[0].direction
    for candidate in step, x:
        table = candidate.reshape(objective.n_models, -1) * is_free
        if not _separates(objective, table):
            continue
        shares = np.abs(table[:, :-1]).max(axis=0)
        order = np.argsort(-shares, kind="stable")
        if objective.n_models == 1 and design.centres:
            alone = np.zeros_like(table)
            alone[0, order[0]] = table[0, order[0]]
            if _margins(objective, alone)[:2].sum() > 0:  # with a suitable intercept, completely
                return [int(order[0])]
        return order[shares[order] > NOTABLE * shares.max()].tolist()
    return []


def _separates(objective: LogisticObjective, table: Floats) -> bool:
    *lowest, highest = _margins(objective, table)
    return highest >= LEAST_RISE and min(lowest) >= -ROUNDING


def _margins(objective: LogisticObjective, table: Floats) -> Floats:
    """The lowest margin among the other classes' rows and the positive's; and the highest."""
    coef = objective.design.to_coef(table.ravel())
    parts = np.array(objective.design.source.sum(_block_margins, coef, objective.positive))
    return np.append(parts[:, :2].min(axis=0), parts[:, 2].max())


def _block_margins(block: Block, coef: Floats, positive: int | None) -> list[list[float]]:
    scores = evaluate(block.matrix, coef[:, :-1], coef[:, -1], n_jobs=block.team.size)
    is_positive = block.target == positive
    if positive is None:
        margins = np.take_along_axis(scores, block.target.astype(np.intp)[:, None], axis=1) - scores
    else:
        margins = np.where(is_positive[:, None], scores, -scores)
    counts = np.ones(len(scores), bool) if block.weight is ABSENT else block.weight > 0
    lowest = [margins[counts & (is_positive == side)].min(initial=np.inf) for side in (False, True)]
    return [[*lowest, margins[counts].max(initial=-np.inf)]]
