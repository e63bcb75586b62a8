"""Dual coordinate ascent under an L2 penalty (Shalev-Shwartz and Zhang, 2016).

Each row holds probabilities q, and w = the sum of C × weight × (y - q) x. At the optimum q equals
the model's p. A visit moves q the share χ² / (χ² + stiffness) of the way to p, where
χ² = Σ (p - q)² / max(p, q) is the least that the entropy bends, so the dual objective always rises.

A row is stiff if it has much curvature beside the penalty's. Such rows converge slowly, so they are
visited more often (Vainsencher, Liu and Zhang, 2015): as often as their stiffness plus a floor.
"""

from __future__ import annotations

from math import exp
from typing import NamedTuple

from fastlogit.kernels.linear.elementary import exp_nonpositive
from fastlogit.kernels.linear.order import CACHED_WEIGHTS, LOW_32_BITS, row_at, rows_ahead, shuffle
from fastlogit.kernels.linear.rows import add_row, dot, prefetch_row
from fastlogit.kernels.runtime.language import (
    WIDTH,
    Floats,
    Ints,
    Lanes,
    at,
    column,
    entry,
    is_sparse,
    kernel,
    lane,
    load,
    maximum,
    prefetch,
    present,
    row_of,
    splat,
    store,
    total,
)
from fastlogit.kernels.runtime.storage import Rows

# C × weight, |x|², q if binary, and the last visit's stiffness over χ².
ROW_COST, ROW_NORM, ROW_SHARE, ROW_STIFFNESS, ROW_SLOTS = range(5)
LEAST_SHARE = 1e-300


class DualState(NamedTuple):
    """A softmax's vectors are padded to `stride` classes, whose spare intercepts are very low."""

    rows: Floats  # ROW_SLOTS for each
    shares: Floats  # a softmax's q for each row
    offset: Floats
    w: Floats  # for each column, and then the intercept
    rates: Floats  # for each model: the square of the intercept's column
    scores: Floats  # scratch
    n_models: int
    stride: int


class Epoch(NamedTuple):
    """A turn visits those of `run` neighbouring rows that have a visit left."""

    run: int
    credits: Floats  # for each row: its visits in this epoch, and a fraction that is carried over
    turns: Ints  # with room for two for each row, and one more
    order: Ints  # likewise


@kernel
def visit_binary(row: Rows, i: int, dual: DualState, intercept: Floats) -> float:
    state: Floats = at(dual.rows, ROW_SLOTS * i)
    score: float = dot(row, dual.w) + intercept[0]
    score += dual.offset[i] if present(dual.offset) else 0.0
    p: float = 1.0 / (1.0 + exp(-score))
    q: float = state[ROW_SHARE]
    # The entropy bends by 1 / yes + 1 / no. Multiplied out, the next row waits for one division.
    yes: float = max(p, q, LEAST_SHARE)
    no: float = max(1.0 - min(p, q), LEAST_SHARE)
    stiffness: float = state[ROW_COST] * (state[ROW_NORM] + dual.rates[0]) * (yes * no)
    move: float = (p - q) * (yes + no) / (yes + no + stiffness)
    state[ROW_SHARE] = q + move
    state[ROW_STIFFNESS] = stiffness / (yes + no)
    add_row(dual.w, row, -state[ROW_COST] * move)
    intercept[0] -= state[ROW_COST] * move * dual.rates[0]
    return state[ROW_COST] * (p - q) * (p - q) * (yes + no) / (yes * no)


@kernel
def fill_probabilities(row: Rows, i: int, dual: DualState, intercept: Floats) -> float:
    """Leave their multiples in dual.scores, and return the sum of those."""
    for k in range(0, dual.n_models, WIDTH):
        even: Lanes = load(intercept, k)
        odd: Lanes = splat(0.0)
        for m in range(row.size):
            entries: Lanes = load(dual.w, column(row, m) * dual.stride + k)
            even, odd = odd, even + splat(row.values[m]) * entries
        store(dual.scores, k, even + odd)
    for k in range(dual.n_models if present(dual.offset) else 0):
        dual.scores[k] += dual.offset[i * dual.n_models + k]
    highest: Lanes = load(dual.scores, 0)
    for k in range(WIDTH, dual.n_models, WIDTH):
        highest = maximum(highest, load(dual.scores, k))
    largest: float = lane(highest, 0)
    for position in range(WIDTH):
        largest = max(largest, lane(highest, position))
    sums: Lanes = splat(0.0)
    for k in range(0, dual.n_models, WIDTH):
        # Far lower scores would be subnormal, which is slow.
        odds: Lanes = exp_nonpositive(maximum(splat(-200.0), load(dual.scores, k) - largest))
        store(dual.scores, k, odds)
        sums += odds
    return total(sums)


@kernel
def visit_softmax(row: Rows, i: int, dual: DualState, intercept: Floats) -> float:
    state: Floats = at(dual.rows, ROW_SLOTS * i)
    shares: Floats = at(dual.shares, i * dual.stride)
    inverse: float = 1.0 / fill_probabilities(row, i, dual, intercept)
    bend: Lanes = splat(LEAST_SHARE)
    stiffness: Lanes = splat(0.0)
    for k in range(0, dual.n_models, WIDTH):
        p: Lanes = inverse * load(dual.scores, k)
        way: Lanes = p - load(shares, k)
        store(dual.scores, k, way)
        bend += way * way / maximum(p, load(shares, k))
        stiffness += way * way * (state[ROW_NORM] + load(dual.rates, k))
    share: float = total(bend) / total(bend + state[ROW_COST] * stiffness)
    state[ROW_STIFFNESS] = state[ROW_COST] * total(stiffness) / total(bend)
    for k in range(0, dual.n_models, WIDTH):
        move: Lanes = share * load(dual.scores, k)
        store(shares, k, load(shares, k) + move)
        move *= -state[ROW_COST]
        store(intercept, k, load(intercept, k) + move * load(dual.rates, k))
        for m in range(row.size):
            j: int = column(row, m) * dual.stride + k
            store(dual.w, j, load(dual.w, j) + splat(row.values[m]) * move)
    return state[ROW_COST] * total(bend)


@entry
def plan_visits(
    state: Floats, n_rows: int, floor: float, rate: float, epoch: Epoch, seed: int
) -> int:
    """Order about rate × (stiffness + floor) visits to each row. Return how many there are."""
    n_turns: int = 0
    for first in range(0, n_rows, epoch.run):
        most: int = 0
        for i in range(first, min(n_rows, first + epoch.run)):
            own: Floats = at(state, ROW_SLOTS * i)
            earned: float = rate * (floor + own[ROW_STIFFNESS])
            spent: int = int(epoch.credits[i])
            epoch.credits[i] -= spent
            epoch.credits[i] += earned if own[ROW_COST] > 0.0 and 0.0 < earned <= n_rows else 0.0
            spent = int(epoch.credits[i])
            most = max(most, spent)
        for number in range(most):
            epoch.turns[n_turns] = first + (number << 32)
            n_turns += 1
    shuffle(epoch.turns, n_turns, seed)
    count: int = 0
    for turn in range(n_turns):
        first = epoch.turns[turn] & LOW_32_BITS
        for i in range(first, min(n_rows, first + epoch.run)):
            epoch.order[count] = i
            count += epoch.credits[i] >= 1 + (epoch.turns[turn] >> 32)
    return count


@entry
def dual_visits(
    rows: Rows, n_rows: int, dual: DualState, floor: float, order: Ints, first: int, last: int
) -> float:
    """Sum C times the duality gap that each row showed, roughly, over its stiffness plus floor."""
    if not is_sparse(rows):
        return 0.0
    ahead: int = rows_ahead(rows, n_rows)
    intercept: Floats = at(dual.w, rows.size * dual.stride)
    gap: float = 0.0
    for visit in range(first, last):
        prefetch(rows.starts, row_at(order, visit + 2 * ahead, last))
        later: int = row_at(order, visit + ahead, last)
        prefetch(dual.rows, ROW_SLOTS * later)
        prefetch_row(row_of(rows, later))
        for k in range(0, dual.stride if dual.n_models > 1 else 0, 8):
            prefetch(dual.shares, later * dual.stride + k)
        if rows.size * dual.stride > CACHED_WEIGHTS:
            following: Rows = row_of(rows, row_at(order, visit + 1 + ahead // 8, last))
            for m in range(following.size):
                for k in range(0, dual.stride, 8):
                    prefetch(dual.w, column(following, m) * dual.stride + k)
        i: int = order[visit]
        rarity: float = 1.0 / (floor + dual.rows[ROW_SLOTS * i + ROW_STIFFNESS])
        if dual.n_models == 1:
            gap += rarity * visit_binary(row_of(rows, i), i, dual, intercept)
        else:
            gap += rarity * visit_softmax(row_of(rows, i), i, dual, intercept)
    return 0.5 * gap
