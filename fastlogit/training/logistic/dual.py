"""Dual coordinate ascent, for wide binary problems under a uniform L2 penalty.

A free intercept makes the dual variables sum to zero. The method of multipliers enforces that: in
each epoch the intercept acts as one more weight, penalised about where the last epoch left it.
"""

import math

import numpy as np

from fastlogit.data.blocks import Block, Shape
from fastlogit.data.matrix import aligned_zeros
from fastlogit.data.threads import BETWEEN_INTERRUPTS
from fastlogit.kernels.dual import NORM, PULL, SHARE, dual_entropy, dual_turns
from fastlogit.kernels.language import ABSENT, Floats, padded
from fastlogit.kernels.order import shuffle
from fastlogit.kernels.rows import squared_norms
from fastlogit.solvers.contracts import Observer, Result, Stop
from fastlogit.training.logistic.objective import LogisticObjective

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
    design, block, l2 = objective.design, objective.design.source, objective.penalty.l2
    if (
        not isinstance(block, Block)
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
    while epoch < stop.max_iter // 2 and gap > stop.acceptable / 2:
        epoch += 1
        shuffle(runs, len(runs), epoch)
        order = (runs[:, None] + np.arange(run)).ravel()
        order = order[order < len(kept)]
        order = order if len(kept) == n else kept[order]
        anchor = w[d]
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
            value = objective.at(design.from_coef(w[None, : d + 1])).value
            lower = _dual_value(objective, block, states, w[: d + 1], imbalance, abs(w[d] - anchor))
            gap = max(0.0, 1 - lower / value)
            if gap <= stop.acceptable / 2 or gap <= 1e-13:
                break
        if epoch > 3 and not shown[-1] <= SLOWEST_FALL**2 * shown[-3]:
            break
        if design.centres:
            w[d] += rate * imbalance
    return Result(design.from_coef(w[None, : d + 1]), epoch, gap, gap <= stop.acceptable / 2)


def _dual_value(
    objective: LogisticObjective,
    block: Block,
    states: Floats,
    coef: Floats,
    imbalance: float,
    drift: float,
) -> float:
    """A lower bound on the minimum, if the best intercept is within `drift` and a few steps."""
    l2 = objective.penalty.l2
    value = dual_entropy(states, len(states))
    if objective.design.centres:
        shares = states[:, SHARE]
        curvature = float(np.abs(states[:, PULL]) @ (shares * (1 - shares)))
        drift += 4 * abs(imbalance) / max(curvature, 1e-300)
        value -= imbalance * coef[-1] + abs(imbalance) * drift
    if block.offset is not ABSENT:
        value -= float((states[:, PULL] * states[:, SHARE]) @ block.offset.ravel())
    return float(l2[0] * value - l2 @ coef**2 / 2)
