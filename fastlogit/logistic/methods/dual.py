"""Dual coordinate ascent, for wide binary problems under a uniform L2 penalty.

A free intercept makes the dual variables sum to zero. The method of multipliers enforces that: in
each epoch the intercept acts as one more weight, penalised about where the last epoch left it.
"""

import math

import numpy as np

from fastlogit.data.blocks import Block, Shape
from fastlogit.data.matrix import aligned_zeros
from fastlogit.data.threads import BETWEEN_INTERRUPTS
from fastlogit.kernels.linear.order import shuffle
from fastlogit.kernels.linear.rows import squared_norms
from fastlogit.kernels.logistic.dual import LOGIT, NORM, PULL, SHARE, add_dual_point, dual_turns
from fastlogit.kernels.runtime.language import ABSENT, Floats, padded
from fastlogit.logistic import passes
from fastlogit.logistic.objective import LogisticObjective
from fastlogit.model.functions import sigmoid
from fastlogit.solvers.contracts import Observer, Result, Stop

STIFFEST = 50  # the mean of C * weight * |x|², beyond which Newton-CG is the faster
FEWEST_FLAT = 1200  # columns; with fewer, each coefficient must converge too
RUN, CACHED_WORK = 8, 2_000_000  # neighbouring rows to visit together, once X outgrows the cache
SLOWEST_FALL = 0.7  # of the gap over an epoch
FEWEST_PULLS = 10  # the intercept's rate times its curvature
INTERCEPT_SHARE = 0.1  # the square of the intercept's column, over a mean row's


def is_flat(shape: Shape) -> bool:
    """Whether a dense matrix has so few rows that they are nearly independent."""
    return not shape.is_sparse and shape.n_columns > max(FEWEST_FLAT, 4 * shape.n_rows)


def ascend(objective: LogisticObjective, stop: Stop, observe: Observer | None) -> Result | None:
    """None if the problem does not suit. The result is not converged if progress became slow."""
    design, block, l2 = objective.design, objective.design.block, objective.coef_penalty.l2
    if (
        not block
        or objective.n_models > 1
        or block.matrix.by_column
        or not 0 < l2[0] == l2[:-1].min() == l2[:-1].max()
    ):
        return None
    matrix, C = block.matrix, 1 / l2[0]
    n, d = matrix.n_rows, matrix.n_columns
    norms = np.empty(n)
    block.team.over_rows(lambda *span: squared_norms(matrix.rows, norms, *span), n, matrix.work)
    states = aligned_zeros(n, 4)
    states[:, NORM] = norms
    states[:, PULL] = np.where(block.target == objective.positive, C, -C) * block.weights()
    if not (is_flat(design.shape) or C * np.mean(norms * block.weights()) <= STIFFEST):
        return None
    rate = (
        INTERCEPT_SHARE * float(norms.mean())
        if design.centres
        else l2[0] / l2[-1]
        if design.fit_intercept
        else 0.0
    )

    if design.centres:  # where the rows are short, so that the intercept has most to do
        rarer = design.class_totals[objective.positive or 0]
        rate = max(rate, FEWEST_PULLS / (C * min(rarer, design.class_totals.sum() - rarer) or 1))

    w = np.zeros(padded(d + 1))
    w[d] = objective.intercepts_alone()[-1]
    kept = np.flatnonzero(states[:, PULL])
    run = RUN if matrix.work > CACHED_WORK else 1
    runs = np.arange(0, len(kept), run)
    length = 1 + BETWEEN_INTERRUPTS * n // (4 * matrix.work)
    value = math.log(2) * design.class_totals.sum()
    shown, gap, epoch = [math.inf], math.inf, 0
    while epoch < stop.max_iter // 2 and gap > stop.acceptable:
        epoch += 1
        shuffle(runs, len(runs), epoch)
        order = (runs[:, None] + np.arange(run)).ravel()
        order = order[order < len(kept)]
        order = order if len(kept) == n else kept[order]
        turns = (
            dual_turns(
                matrix.rows,
                n,
                states,
                block.offset,
                w,
                rate,
                order,
                first,
                min(first + length, len(order)),
            )
            for first in range(0, len(order), length)
        )
        shown.append(sum(turns) / C)
        imbalance = float(states[:, PULL] @ states[:, SHARE]) if design.fit_intercept else 0.0
        if observe:
            observe(design.from_coef(w[None, : d + 1]))
        fall = shown[-1] / shown[-2] if shown[-2] else 0.0
        if epoch > 1 and shown[-1] * math.sqrt(fall) <= stop.acceptable * value:
            value = objective.value_of(w[None, : d + 1])
            gap = max(0.0, 1 - _dual_value(objective, block, states, imbalance, w[d]) / value)
            if gap <= stop.acceptable:
                break
        if epoch > 3 and not shown[-1] <= SLOWEST_FALL**2 * shown[-3]:
            break
        if design.centres:
            w[d] += rate * imbalance
    return Result(design.from_coef(w[None, : d + 1]), value, epoch, gap, gap <= stop.acceptable)


def _dual_value(
    objective: LogisticObjective, block: Block, states: Floats, imbalance: float, intercept: float
) -> float:
    """A lower bound on the minimum, as in `solvers.certificate`, with the rows' own variables as q.

    A free intercept needs them to balance, so all their logits take one Newton step towards that.
    """
    design, l2, rows = objective.design, objective.coef_penalty.l2, block.matrix.rows
    shares, pulls, shift = states[:, SHARE], states[:, PULL], 0.0
    if design.centres:
        shift = -imbalance / max(float(np.abs(pulls) @ (shares * (1 - shares))), 1e-300)

    def part(span: tuple[int, int]) -> Floats:
        sums = np.zeros(padded(design.size) + 1)
        sums[-1] = add_dual_point(rows, states, shift, sums, *span)
        return sums

    sums = l2[0] * passes.add_up(block.team.map(part, passes.partition(block, 1)))
    slopes, slope = sums[: design.size - 1], sums[design.size - 1]
    value = sums[-1] - slopes @ slopes / (2 * l2[0])
    if design.centres:
        value -= slope * intercept + abs(slope) * (1 + abs(intercept))
    elif design.fit_intercept:
        value -= slope**2 / (2 * l2[-1])
    if block.offset is not ABSENT:
        shares = sigmoid(states[:, LOGIT] + shift * np.sign(pulls))
        value -= l2[0] * (pulls * shares) @ block.offset.ravel()
    return float(value)
