"""Dual coordinate ascent, which all but solves wide sparse problems under a uniform L2 penalty.

A free intercept makes the rows' residuals sum to zero. The method of multipliers enforces that: in
each epoch the intercept acts as one more weight, penalised about where the last epoch left it.
"""

import numpy as np

from fastlogit.data.blocks import Block
from fastlogit.data.matrix import aligned_zeros
from fastlogit.data.shares import row_means, table_of
from fastlogit.data.threads import BETWEEN_INTERRUPTS
from fastlogit.kernels.linear.rows import squared_norms
from fastlogit.kernels.logistic.dual import (
    ROW_COST,
    ROW_NORM,
    ROW_SHARE,
    ROW_SLOTS,
    ROW_STIFFNESS,
    DualState,
    Epoch,
    dual_visits,
    plan_visits,
)
from fastlogit.kernels.runtime.language import ABSENT, Floats, padded
from fastlogit.logistic.objective import LogisticObjective
from fastlogit.solvers.contracts import Observer, Stop

RUN, CACHED_WORK = 16, 2_000_000  # neighbouring rows to visit together, once X outgrows the cache
# The floor under each row's stiffness, and what it gains of their mean. Both fit real text.
LEAST_FLOOR, FLOOR_SHARE = 0.25, 0.1
HANDOVER = 0.2  # of the aim: the gap that a further epoch would see, if the ascent is to end
INTERCEPT_SHARE = 0.1  # the square of the intercept's column, over a mean row's
MULTIPLIER_GAIN = 10  # at least: that square times the intercept's curvature


def ascend(
    objective: LogisticObjective, stop: Stop, observe: Observer | None
) -> tuple[Floats, int]:
    """x and the number of epochs. It stops near the aim, or once three epochs gain little."""
    design, block, C = objective.design, objective.design.block, 1 / objective.coef_penalty.l2[0]
    assert block
    dual = _start(objective, block, C)
    matrix, n_models = block.matrix, objective.n_models
    intercepts = dual.w[-1, :n_models]
    n, stiffness = matrix.n_rows, dual.rows[:, ROW_STIFFNESS]
    n_kept = np.count_nonzero(dual.rows[:, ROW_COST])
    run = RUN if matrix.work > CACHED_WORK else 1
    epoch = Epoch(run, np.arange(n) * 0.618, *np.empty((2, 2 * n + 1), np.int64))
    length = 1 + BETWEEN_INTERRUPTS * matrix.n_rows // (4 * matrix.work * n_models)
    drift = np.zeros(n_models)  # rate × C × the sum of the residuals
    gaps: list[float] = []

    def x() -> Floats:
        return objective.from_coef(dual.w[:, :n_models].T)

    while len(gaps) < stop.max_iter // 2:
        mean = float(stiffness.sum()) / n_kept
        floor = LEAST_FLOOR + FLOOR_SHARE * mean
        count = plan_visits(dual.rows, n, floor, 1 / (floor + mean), epoch, len(gaps) + 1)
        intercepts += drift * design.centres
        drift -= intercepts
        spans = ((first, min(first + length, count)) for first in range(0, count, length))
        gap = sum(dual_visits(matrix.rows, n, dual, floor, epoch.order, *span) for span in spans)
        gaps.append(gap * (floor + mean) / C)
        drift += intercepts
        if observe:
            observe(x())
        # The first epoch's gap is about the objective. The next will fall as the last one did.
        if len(gaps) > 1 and not gaps[-1] ** 2 > HANDOVER * stop.aim * gaps[0] * gaps[-2]:
            break
        if len(gaps) > 2 and not gaps[-1] <= gaps[-4:][0] / 2:
            break
    return x(), len(gaps)


def _start(objective: LogisticObjective, block: Block, C: float) -> DualState:
    """With q at the labels, so that w is 0."""
    design, matrix, n_models = objective.design, block.matrix, objective.n_models
    norms = np.empty(n := matrix.n_rows)
    block.team.over_rows(lambda *span: squared_norms(matrix.rows, norms, *span), n, matrix.work)
    stride = 1 if n_models == 1 else padded(n_models)
    rows, shares = aligned_zeros(n, ROW_SLOTS), ABSENT
    rows[:, ROW_COST], rows[:, ROW_NORM] = C * block.weights(), norms
    totals = design.class_totals
    if objective.positive is None:
        shares = aligned_zeros(n, stride)
        shares[:, :n_models] = table_of(block.target, n_models)
    else:
        rows[:, ROW_SHARE] = row_means(block.target, np.arange(len(totals)) == objective.positive)
        totals = totals[[objective.positive]]
    w, rates = aligned_zeros(design.size, stride), np.zeros(stride)
    w[-1] = -1e300
    w[-1, :n_models] = objective.best_intercepts()
    if design.centres:
        rarer = np.maximum(np.minimum(totals, design.total_weight - totals), 1e-300)
        rates[:n_models] = np.maximum(INTERCEPT_SHARE * norms.mean(), MULTIPLIER_GAIN / C / rarer)
    elif design.fit_intercept:
        rates[:n_models] = 1 / (C * objective.coef_penalty.l2[-1])
    return DualState(rows, shares, block.offset, w, rates, np.empty(stride), n_models, stride)
