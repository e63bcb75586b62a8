"""Coordinate descent on a quadratic model, by columns (Friedman et al., 2010)."""

from __future__ import annotations

from typing import NamedTuple

from fastlogit.kernels.linear.order import shuffle
from fastlogit.kernels.linear.products import Vectors
from fastlogit.kernels.linear.rows import dot, gather, prefetch_row, scatter, values_at
from fastlogit.kernels.logistic.active_set import (
    KKT_SLACK,
    Quadratic,
    is_active,
    must_enter,
)
from fastlogit.kernels.logistic.column_sums import (
    ColumnSums,
    line_in,
    own_vector,
)
from fastlogit.kernels.logistic.penalty import (
    NO_BOUND,
    Strengths,
    best_step,
    next_kink,
)
from fastlogit.kernels.logistic.row_sums import clear
from fastlogit.kernels.runtime.language import (
    WIDTH,
    Floats,
    Ints,
    Lanes,
    at,
    entry,
    is_sparse,
    kernel,
    splat,
    total,
)
from fastlogit.kernels.runtime.storage import Rows

MOST_SWEEPS = 20  # in a row
FAST_SWEEP = 0.3  # its gain over the last one's, up to which sweeps beat conjugate gradients


class ColumnSteps(NamedTuple):
    """The model's Hessian is the loss's, plus `excess` on its diagonal."""

    sums: ColumnSums
    curvature: Vectors  # the table, times each row's weight
    shifts: Vectors  # that, times the change in each score since the sweeps began
    mean_change: Floats  # of a row's scores, weighted by a softmax's probabilities
    centres: bool  # whether sweeps keep a binary model's free intercept at its best
    products_left: Floats  # one number: after so many, a Gram matrix would have been cheaper
    groups: Ints  # how many columns have a coordinate in every class, and then those of each
    order: Ints
    # These have a value for each coordinate.
    diagonal: Floats
    excess: Floats
    couplings: Floats  # the Hessian's entries with that intercept, or 0
    is_free: Floats
    residual: Floats
    direction: Floats
    product: Floats
    extension: Floats  # of the step, by conjugate gradients
    earlier_step: Floats


@kernel
def weighted_dot(line: Rows, weights: Floats, vector: Floats) -> float:
    sums: Lanes = splat(0.0)
    for m in range(0, line.size, WIDTH):
        sums += values_at(line, m) * gather(weights, line, m) * gather(vector, line, m)
    return total(sums)


@kernel
def add_weighted(vector: Floats, line: Rows, weights: Floats, factor: float) -> None:
    for m in range(0, line.size, WIDTH):
        change: Lanes = factor * values_at(line, m) * gather(weights, line, m)
        scatter(vector, line, m, gather(vector, line, m) + change)


@kernel
def step_to_kink(model: Quadratic, j: int, step: float, move: float) -> float:
    """step + move, or as far as the next kink."""
    kink: float = next_kink(model.strengths, j, model.x[j], step, move)
    return kink if move != 0.0 and abs(move) >= abs(kink - step) else step + move


@kernel
def slope_change(rows: Rows, steps: ColumnSteps, j: int, upcoming: int) -> float:
    """Of the loss's model in coordinate j, since the sweeps began."""
    sums: ColumnSums = steps.sums
    change: float = 0.0
    for part in range(sums.parts.size):
        later: Rows = line_in(rows, sums, part, upcoming)
        if is_sparse(rows) and later.size < 256:
            prefetch_row(later)
        line: Rows = line_in(rows, sums, part, j)
        change += dot(line, own_vector(steps.shifts, sums, part, j))
        if sums.table.size > 1:
            means: Floats = at(steps.mean_change, part * sums.length)
            change -= weighted_dot(line, own_vector(steps.curvature, sums, part, j), means)
    return change * sums.scales[j]


@kernel
def spread_move(rows: Rows, steps: ColumnSteps, j: int, move: float) -> None:
    sums: ColumnSums = steps.sums
    for part in range(sums.parts.size):
        line: Rows = line_in(rows, sums, part, j)
        shifts: Floats = own_vector(steps.shifts, sums, part, j)
        add_weighted(shifts, line, own_vector(steps.curvature, sums, part, j), move)
        if sums.table.size > 1:
            means: Floats = at(steps.mean_change, part * sums.length)
            add_weighted(means, line, own_vector(sums.table, sums, part, j), move)


@entry
def sweep_columns(rows: Rows, steps: ColumnSteps, model: Quadratic, count: int) -> float:
    """Visit so many of the order's coordinates. Return about how far the model fell.

    The last coordinate is an intercept, which moves with any that it is coupled to, and so centres
    its column. That move is the same in every row, and is kept out of the rows' shifts.
    """
    last: int = model.size - 1
    gain: float = 0.0
    for turn in range(count):
        j: int = steps.order[turn]
        step: float = model.step[j]
        slope: float = model.gradient[j] + steps.excess[j] * (step - steps.earlier_step[j])
        slope += slope_change(rows, steps, j, steps.order[min(turn + 2, count - 1)])
        slope += steps.couplings[j] * (model.step[last] - steps.earlier_step[last])
        mean: float = steps.couplings[j] / steps.diagonal[last]
        curvature: float = max(
            steps.diagonal[j] - mean * steps.couplings[j], 1e-9 * steps.diagonal[j]
        )
        model.step[j] = best_step(model.strengths, j, model.x[j], step, slope, curvature)
        move: float = model.step[j] - step
        if move != 0.0:
            gain += 0.5 * curvature * move * move
            model.step[last] -= mean * move
            spread_move(rows, steps, j, move * steps.sums.scales[j])
    return gain


@entry
def sweep_while_fast(
    rows: Rows, steps: ColumnSteps, model: Quadratic, fall: float, forcing: float
) -> bool:
    """From a model that has fallen so far. Return whether it is solved; its gradient is stale."""
    last: int = model.size - 1
    is_coupled: bool = steps.couplings[last] > 0.0
    count: int = 0
    for j in range(model.size):
        steps.earlier_step[j] = model.step[j]
        steps.order[count] = j
        can_move: bool = is_active(model, j) or must_enter(model, j, steps.diagonal[j])
        count += can_move and not (is_coupled and j == last)
    if is_coupled:
        model.step[last] -= model.gradient[last] / steps.diagonal[last]
    clear(steps.shifts.values, steps.shifts.size * steps.shifts.stride)
    clear(steps.mean_change, steps.shifts.stride if steps.shifts.size > 1 else 0)
    earlier: float = 0.0
    for number in range(MOST_SWEEPS):
        shuffle(steps.order, count, number + 1)
        gain: float = sweep_columns(rows, steps, model, count)
        fall += gain
        if number and not gain <= FAST_SWEEP * earlier:
            break
        if not gain * (gain / earlier if number else 1.0) > forcing * fall:
            return True
        earlier = gain
    return False


@kernel
def shift_once(model: Quadratic, members: Ints, count: int, way: float) -> bool:
    strengths: Strengths = model.strengths
    slope: float = 0.0
    room: float = NO_BOUND
    for k in range(count):
        j: int = members[k]
        own: float = model.x[j] + model.step[j]
        slope += way * strengths.l2[j] * own + strengths.l1[j] * (1.0 if way * own >= 0.0 else -1.0)
        room = min(
            room, abs(next_kink(strengths, j, model.x[j], model.step[j], way) - model.step[j])
        )
    j = members[0]
    length: float = min(room, -slope / (count * strengths.l2[j])) if strengths.l2[j] else room
    if not (slope < -KKT_SLACK * strengths.l1[j] and length > 0.0):
        return False
    for k in range(count):
        j = members[k]
        model.step[j] = step_to_kink(model, j, model.step[j], way * length)
    return length == room


@entry
def shift_classes(sums: ColumnSums, model: Quadratic, groups: Ints) -> None:
    """Move all of a column's classes alike, kink by kink, for as long as the penalty falls.

    That changes no probability, so single coordinates could only creep that way.
    """
    n_models: int = sums.table.size
    for group in range(groups[0]):
        members: Ints = at(groups, 1 + group * n_models)
        for _ in range(n_models):
            if not (
                shift_once(model, members, n_models, 1.0)
                or shift_once(model, members, n_models, -1.0)
            ):
                break
