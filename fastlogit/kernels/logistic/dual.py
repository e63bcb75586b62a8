"""Dual coordinate ascent for binary logistic regression with an L2 penalty (Yu et al., 2011).

Row i has a variable a = sigmoid(logit) in (0, 1), and w = the sum of pull * a * x, where
pull = ±C * weight. At the optimum, a is the probability given to the row's wrong class.
"""

from __future__ import annotations

from math import exp

from fastlogit.kernels.linear.elementary import log1p_unit, logistic, small_odds
from fastlogit.kernels.linear.order import CACHED_WEIGHTS, row_at, rows_ahead
from fastlogit.kernels.linear.rows import add_row, dot, prefetch_row
from fastlogit.kernels.logistic.penalty import by_sign
from fastlogit.kernels.runtime.language import (
    WIDTH,
    Floats,
    Ints,
    Lanes,
    at,
    column,
    entry,
    lane,
    magnitude,
    prefetch,
    present,
    row_of,
    splat,
    total,
    with_lane,
)
from fastlogit.kernels.runtime.storage import Rows

LOGIT, SHARE, PULL, NORM = range(4)  # a row's state, in half a cache line
MOST_NEWTON_STEPS = 30
CLOSE_ENOUGH = 0.25  # after a Newton step this short, the error in the logit is under 0.02


@entry
def dual_turns(
    rows: Rows,
    n_rows: int,
    states: Floats,
    offset: Floats,
    w: Floats,
    intercept_rate: float,
    order: Ints,
    first: int,
    last: int,
) -> float:
    """Maximise over each row's variable in turn. The intercept is w[n_columns].

    Return C times the duality gap that the rows showed just before their turns, to second order.
    """
    ahead: int = rows_ahead(rows, n_rows)
    intercept: float = w[rows.size]
    gap: float = 0.0
    for turn in range(first, last):
        prefetch(rows.starts, row_at(order, turn + 2 * ahead, last))
        later: int = row_at(order, turn + ahead, last)
        prefetch(states, 4 * later)
        prefetch_row(row_of(rows, later))
        if rows.size > CACHED_WEIGHTS:
            following: Rows = row_of(rows, row_at(order, turn + 1, last))
            for k in range(following.size):
                prefetch(w, column(following, k))
        i: int = order[turn]
        row: Rows = row_of(rows, i)
        state: Floats = at(states, 4 * i)
        pull: float = state[PULL]
        score: float = dot(row, w) + intercept + (offset[i] if present(offset) else 0.0)
        margin: float = score if pull > 0.0 else -score
        stiffness: float = abs(pull) * (state[NORM] + intercept_rate)

        # Solve logit + margin + stiffness (sigmoid(logit) - old) = 0. The left side bends at 0, and
        # Newton's method converges from there or from anywhere between there and the root.
        old: float = state[SHARE]
        logit: float = state[LOGIT]
        mismatch: float = logit + margin
        share: float = old if old != 0.0 else 1.0 / (1.0 + exp(-logit))
        for _ in range(MOST_NEWTON_STEPS):
            step: float = (logit + margin + stiffness * (share - old)) / (
                1.0 + stiffness * share * (1.0 - share)
            )
            logit = (
                0.0 if logit * (logit - step) < 0.0 and abs(step) > CLOSE_ENOUGH else logit - step
            )
            share = 1.0 / (1.0 + exp(-logit))
            if abs(step) <= CLOSE_ENOUGH:
                break
        state[LOGIT] = logit
        state[SHARE] = share
        change: float = pull * (share - old)
        gap += 0.5 * abs(change * mismatch) * (1.0 + stiffness * share * (1.0 - share))
        add_row(w, row, change)
        intercept += change * intercept_rate
    w[rows.size] = intercept
    return gap


@entry
def add_dual_point(
    rows: Rows, states: Floats, shift: float, out: Floats, first: int, last: int
) -> float:
    """Lower each row's score by `shift`, add pull * a * (x, 1) to `out`, and return the entropy.

    That is weighted by |pull|.
    """
    entropy: Lanes = splat(0.0)
    for start in range(first, last, WIDTH):
        logit: Lanes = splat(0.0)
        pull: Lanes = splat(0.0)
        for position in range(WIDTH):
            if start + position < last:
                logit = with_lane(logit, position, states[4 * (start + position) + LOGIT])
                pull = with_lane(pull, position, states[4 * (start + position) + PULL])
        logit += by_sign(pull, splat(shift), splat(0.0))
        odds: Lanes = small_odds(logit)
        entropy += magnitude(pull) * (log1p_unit(odds) + magnitude(logit) * odds / (1.0 + odds))
        factors: Lanes = pull * logistic(logit, odds)
        out[rows.size] += total(factors)
        for position in range(min(WIDTH, last - start)):
            add_row(out, row_of(rows, start + position), lane(factors, position))
    return total(entropy)
