"""One SGD step of one linear model on one row. docs/sgd.md states the rule.

The weights are w = SCALE * v, so that L2 shrinkage costs one multiplication (Bottou, 2012). The
sum of the iterates is `sums` + SCALE_SUM * v, so that averaging touches only the row's columns.
"""

from __future__ import annotations

from math import sqrt
from typing import NamedTuple

from fastlogit.kernels.linear.rows import add_row, dot, gather, scatter, squared_norm, values_at
from fastlogit.kernels.runtime.language import (
    WIDTH,
    Floats,
    Lanes,
    at,
    fetch,
    is_sparse,
    kernel,
    load,
    magnitude,
    maximum,
    minimum,
    prefetch,
    present,
    splat,
    store,
    total,
)
from fastlogit.kernels.runtime.storage import Rows
from fastlogit.kernels.sgd.losses import loss_slope, loss_value

CONSTANT, OPTIMAL, INVSCALING, SAWTOOTH, ADAGRAD, PA1, PA2 = range(7)

# A model's scalars.
(
    SCALE,
    INTERCEPT,
    L1_DUE,  # the L1 shrinkage that each weight would have had by now, were it never zero
    SCALE_SUM,
    INTERCEPT_SUM,
    N_AVERAGED,
    DAMPING,  # 0, or after a diverged run the factor on the schedule; steps are then capped too
    N_ADAPTED,  # adagrad's count of rows
    SLOPE_SQUARES,  # and its sums over them
    ROW_SQUARES,
    TARGET_REACH,  # of y, about TARGET_CENTRE
    RATE,  # the current factor on the schedule
    SQUARES,  # |v|², kept only while monitoring
    ABSOLUTES,  # |v|₁, likewise
    PRODUCT,  # of v and the row whose turn is next
    EPOCH_VALUE,
    BEST_VALUE,
    STRIKES,
    N_EPOCHS,
    STOPPED,
    POISON,  # NaN once any score was not finite
    TARGET_SPREAD,  # adagrad's robust mean distance of y from TARGET_CENTRE
    N_OFF_CENTRE,  # the rows in that mean
    IS_WILD,  # whether adagrad's current row has a value far beyond its reach
) = range(24)
# Four slots each, for the rows of a tile (see sgd_tiles): their products with v as it was before
# the tile, and the multiples of them that are yet to be added to v and to `sums`.
TILE_PRODUCTS, TILE_FACTORS, TILE_SUM_FACTORS = 24, 28, 32
TILE_GRAM = 36  # sixteen slots of scratch
# More of adagrad's: the target's centre and its squared distances from it, and the lesser and
# greater of the first two residuals.
TARGET_CENTRE, TARGET_SQUARES, RESIDUAL_LOW, RESIDUAL_HIGH = 52, 53, 54, 55
N_SCALARS = 56  # whole cache lines, so that threads share none

# The sum of the iterates loses about log10(1 / SCALE) digits to cancellation.
SMALLEST_SCALE = 1e-4


class Rule(NamedTuple):
    loss: int
    epsilon: float
    curvature: float  # the largest second derivative of the loss
    classifies: bool
    schedule: int
    eta0: float
    eta_min: float
    power_t: float
    t0: float
    alpha: float
    l1: float  # alpha * l1_ratio
    l2: float  # alpha * (1 - l1_ratio)
    intercept_rate: float
    average_from: float
    monitors: bool  # whether the training objective decides when to stop
    tol: float
    patience: int
    adaptive: bool
    centres: bool


class Options(NamedTuple):
    """What a step involves. Where these are constants, the compiler drops all the rest."""

    n_members: int
    truncates: bool
    averages: bool
    monitors: bool
    needs_norm: bool  # for passive-aggressive or damped steps


class Models(NamedTuple):
    """One model per row of each array."""

    weights: Floats  # v
    sums: Floats  # absent without averaging
    l1_paid: Floats  # absent without an L1 penalty
    reach: Floats  # these four are adagrad's
    gradient_squares: Floats
    last_penalised: Floats  # a value of N_ADAPTED; absent without a penalty
    centre: Floats  # absent for sparse rows, or without an intercept
    scalars: Floats
    stride: int


@kernel
def model_of(models: Models, k: int) -> Models:
    offset: int = k * models.stride
    return Models(
        at(models.weights, offset),
        at(models.sums, offset if present(models.sums) else 0),
        at(models.l1_paid, offset if present(models.l1_paid) else 0),
        at(models.reach, offset if present(models.reach) else 0),
        at(models.gradient_squares, offset if present(models.reach) else 0),
        at(models.last_penalised, offset if present(models.last_penalised) else 0),
        at(models.centre, offset if present(models.centre) else 0),
        at(models.scalars, k * N_SCALARS),
        models.stride,
    )


@kernel
def scheduled_step(rule: Rule, t: float, tooth: int) -> float:
    """`tooth` is the epoch plus the position in it, both from 0."""
    if rule.schedule == OPTIMAL:
        return 1.0 / (rule.alpha * (rule.t0 + t - 1.0))
    if rule.schedule == SAWTOOTH:
        return rule.eta0 / (1.0 + tooth) + rule.eta_min
    if rule.schedule != INVSCALING:
        return rule.eta0
    if rule.power_t == 0.5:  # the two defaults, for which pow would cost more than the row
        return rule.eta0 / sqrt(t)
    if rule.power_t == 0.25:
        return rule.eta0 / sqrt(sqrt(t))
    return rule.eta0 / pow(t, rule.power_t)


@kernel
def fold_scale(model: Models) -> None:
    """Bring SCALE back to 1 and SCALE_SUM to 0, and measure the norms afresh."""
    own: Floats = model.scalars
    scale: float = own[SCALE]
    scale_sum: float = own[SCALE_SUM]
    squares: Lanes = splat(0.0)
    absolutes: Lanes = splat(0.0)
    for j in range(0, model.stride, WIDTH):
        v: Lanes = load(model.weights, j)
        if present(model.sums):
            store(model.sums, j, load(model.sums, j) + scale_sum * v)
        v *= scale
        store(model.weights, j, v)
        squares += v * v
        absolutes += magnitude(v)
    is_pending: bool = False
    for i in range(4):
        is_pending = is_pending or own[TILE_FACTORS + i] != 0.0
        own[TILE_SUM_FACTORS + i] += scale_sum * own[TILE_FACTORS + i]
        own[TILE_FACTORS + i] *= scale
        own[TILE_PRODUCTS + i] *= scale
    own[PRODUCT] *= scale
    own[SCALE] = 1.0
    own[SCALE_SUM] = 0.0
    own[SQUARES] = scale * scale * own[SQUARES] if is_pending else total(squares)
    own[ABSOLUTES] = total(absolutes)


@kernel
def choose_factor(
    model: Models, rule: Rule, options: Options, norm: float, y: float, weight: float, eta: float
) -> float:
    """The scalar part of a step, given the scheduled `eta`. Return the row's factor."""
    own: Floats = model.scalars
    score: float = own[SCALE] * own[PRODUCT] + own[INTERCEPT]
    slope: float = loss_slope(rule.loss, y, score, rule.epsilon)
    own[POISON] += score - score
    passive: bool = options.needs_norm and rule.schedule >= PA1
    value: float = 0.0
    if options.monitors or passive:
        value = loss_value(rule.loss, y, score, rule.epsilon)
        own[EPOCH_VALUE] += weight * value

    eta *= own[RATE]
    gain: float = eta * weight
    if passive and rule.schedule == PA1:  # Crammer et al., 2006
        gain = weight * min(rule.eta0, value / norm)
    elif passive:
        gain = weight * value / (norm + 0.5 / rule.eta0)
    elif options.monitors:
        own[EPOCH_VALUE] += own[SCALE] * (
            0.5 * rule.l2 * own[SCALE] * own[SQUARES] + rule.l1 * own[ABSOLUTES]
        )
    if options.needs_norm and own[DAMPING] != 0.0:  # go no further than the row's own minimum
        reach: float = value if passive else 1.0 / rule.curvature  # infinite if there is none
        gain = min(gain, reach / (norm + rule.intercept_rate))

    own[SCALE] *= max(0.0, 1.0 - eta * rule.l2)
    if own[SCALE] < SMALLEST_SCALE:
        fold_scale(model)
    if options.truncates:
        own[L1_DUE] += eta * rule.l1
    own[INTERCEPT] -= slope * (gain * rule.intercept_rate)
    return slope * (-gain / own[SCALE])  # the division need not wait for the slope


@kernel
def update_weights(
    model: Models,
    options: Options,
    row: Rows,
    factor: float,
    following: Rows,
    upcoming: Rows,
    prefetches: bool,
) -> float:
    """v += factor * row, then L1 truncation. Return v's product with the following row.

    Truncation is cumulative (Tsuruoka, Tsujii and Ananiadou, 2009): a weight moves towards zero,
    but not past it, by whatever is due and not yet paid.
    """
    own: Floats = model.scalars
    if is_sparse(row) and not (options.truncates or options.averages):
        add_row(model.weights, row, factor)
        if options.monitors:
            own[SQUARES] += factor * (2.0 * own[PRODUCT] + factor * squared_norm(row))
        return dot(following, model.weights)
    scale: float = own[SCALE]
    scale_sum: float = own[SCALE_SUM]
    inverse: float = 1.0 / scale
    due: float = own[L1_DUE] * inverse
    squares: Lanes = splat(0.0)
    absolutes: Lanes = splat(0.0)
    even: Lanes = splat(0.0)
    odd: Lanes = splat(0.0)
    for k in range(0, row.size, WIDTH):
        old: Lanes = gather(model.weights, row, k)
        change: Lanes = factor * values_at(row, k)
        new: Lanes = old + change
        if options.truncates:
            paid: Lanes = gather(model.l1_paid, row, k)
            cut: Lanes = minimum(maximum(new, paid * inverse - due), paid * inverse + due)
            scatter(model.l1_paid, row, k, paid - scale * cut)
            new -= cut
            change = new - old
        scatter(model.weights, row, k, new)
        if options.averages:
            scatter(model.sums, row, k, gather(model.sums, row, k) - scale_sum * change)
        if options.monitors:
            squares += (new - old) * (new + old)
            if options.truncates:
                absolutes += magnitude(new) - magnitude(old)
        if not is_sparse(row):  # the same loop serves the following row
            if prefetches:  # spread out: a wide row's worth at once would fill the queue and stall
                prefetch(upcoming.values, k)
            even, odd = odd, even + new * fetch(following.values, k, row.size)
    if options.monitors:
        own[SQUARES] += total(squares)
        own[ABSOLUTES] += total(absolutes)
    return dot(following, model.weights) if is_sparse(row) else total(even + odd)


@kernel
def count_iterate(own: Floats) -> None:
    own[SCALE_SUM] += own[SCALE]
    own[INTERCEPT_SUM] += own[INTERCEPT]
    own[N_AVERAGED] += 1.0
