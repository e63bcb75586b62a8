"""Newton steps on many coordinates, with no Hessian formed.

Sweeps of coordinate descent find which coordinates leave their kinks (Friedman et al., 2010), but
crawl on correlated columns. So they alternate with conjugate gradients on those coordinates, whose
step is then cut back to the kinks that it crossed (Moré and Toraldo, 1991).
"""

from __future__ import annotations

from math import copysign, sqrt
from typing import NamedTuple

from fastlogit.kernels.linear.order import shuffle
from fastlogit.kernels.linear.products import Vectors, vector_of
from fastlogit.kernels.linear.rows import dot, gather, prefetch_row, scatter, values_at
from fastlogit.kernels.logistic.active_set import (
    KKT_SLACK,
    Quadratic,
    head_dot,
    is_active,
    must_enter,
)
from fastlogit.kernels.logistic.column_sums import (
    DIAGONAL_JOB,
    LOSS_JOB,
    PRODUCT_JOB,
    ColumnSums,
    line_in,
    own_vector,
    sum_columns,
)
from fastlogit.kernels.logistic.newton import (
    FORCING,
    GAP,
    LAST_FALL,
    OBJECTIVE,
    SERVICE,
    STALLED,
    STATUS,
    Terms,
    Workspace,
    begin_step,
    is_near,
    is_running,
    needs_first_loss,
    take_loss,
)
from fastlogit.kernels.logistic.passes import weights_at
from fastlogit.kernels.logistic.penalty import (
    NO_BOUND,
    Strengths,
    best_step,
    chord_slope,
    damp_diagonal,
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
    load,
    splat,
    store,
    total,
)
from fastlogit.kernels.runtime.storage import Rows
from fastlogit.kernels.runtime.waiting import dismiss_helpers

MOST_PRODUCTS, MOST_ALTERNATIONS = 200, 20  # in a row, and in a step
LOOSEST_SHARE, TIGHTEST_SHARE = 0.1, 1e-4  # see forcing_for
FAST_SWEEP = 0.3  # its gain over the last one's, up to which sweeps beat conjugate gradients
PRODUCT_ROUNDING = 1e-13  # of the diagonal; more on it keeps flat directions from running away
MOST_UNDONE = 0.1  # of what conjugate gradients gained, by cutting their step back to the kinks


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
    for number in range(MOST_ALTERNATIONS):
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


@kernel
def multiply_model(rows: Rows, steps: ColumnSteps, v: Floats, mask: Floats, out: Floats) -> None:
    sum_columns(rows, steps.sums, PRODUCT_JOB, v, mask, out)
    for j in range(steps.sums.size):
        out[j] += steps.excess[j] * v[j]
    steps.products_left[0] -= 1.0


@entry
def model_fall(rows: Rows, steps: ColumnSteps, work: Workspace) -> float:
    """Bring model.gradient up to date with the step, and return how far the model has fallen."""
    model: Quadratic = work.model
    multiply_model(rows, steps, model.step, steps.sums.scales, model.gradient)
    square: float = head_dot(model.step, model.gradient, model.size)
    for j in range(model.size):
        model.gradient[j] += work.gradient[j]
    return -chord_slope(model.strengths, model.x, work.gradient, model.step) - 0.5 * square


@entry
def remaining_fall(steps: ColumnSteps, model: Quadratic) -> float:
    """What the coordinates could still gain, each on its own."""
    fall: float = 0.0
    for j in range(model.size):
        step: float = model.step[j]
        curvature: float = steps.diagonal[j]
        best: float = best_step(model.strengths, j, model.x[j], step, model.gradient[j], curvature)
        fall += 0.5 * curvature * (best - step) * (best - step)
    return fall


@kernel
def overshoot(model: Quadratic, j: int, move: float) -> float:
    """How far a further move goes past a kink."""
    kink: float = next_kink(model.strengths, j, model.x[j], model.step[j], move)
    return max(0.0, abs(move) - abs(kink - model.step[j]))


@entry
def extend_step(rows: Rows, steps: ColumnSteps, model: Quadratic, enough: float) -> None:
    """Conjugate gradients, until `remaining_fall` is about `enough` or kinks would undo much."""
    size: int = model.size
    for j in range(size):
        steps.is_free[j] = 1.0 if is_active(model, j) else 0.0
        pull: float = copysign(model.strengths.l1[j], model.x[j] + model.step[j])
        steps.residual[j] = steps.is_free[j] * (model.gradient[j] + pull)
        steps.direction[j] = 0.0
        steps.extension[j] = 0.0
    norm: float = 1.0
    gain: float = 0.0
    for _ in range(MOST_PRODUCTS):
        earlier: float = norm
        norm = 0.0
        undone: float = 0.0
        for j in range(size):
            norm += steps.residual[j] * steps.residual[j] / steps.diagonal[j]
            beyond: float = overshoot(model, j, steps.extension[j])
            undone += 0.5 * steps.diagonal[j] * beyond * beyond
        if not 0.5 * norm > enough or undone > MOST_UNDONE * gain:
            break
        for j in range(size):
            steps.direction[j] *= norm / earlier
            steps.direction[j] -= steps.residual[j] / steps.diagonal[j]
        multiply_model(rows, steps, steps.direction, steps.is_free, steps.product)
        length: float = norm / head_dot(steps.direction, steps.product, size)
        if not 0.0 < length < 1e300:
            break
        gain += 0.5 * length * norm
        for j in range(size):
            steps.extension[j] += length * steps.direction[j]
            steps.residual[j] += length * steps.product[j]


@entry
def adopt_extension(rows: Rows, steps: ColumnSteps, work: Workspace, fall: float) -> float:
    """As much of it as gains, each coordinate stopping at its kink. Return the model's fall."""
    model: Quadratic = work.model
    for j in range(model.size):
        steps.earlier_step[j] = model.step[j]
    share: float = 1.0
    while True:
        for j in range(model.size):
            model.step[j] = step_to_kink(
                model, j, steps.earlier_step[j], share * steps.extension[j]
            )
        new_fall: float = model_fall(rows, steps, work)
        if new_fall >= fall or not share > 0.0:
            return new_fall
        share = share / 4.0 if share > 1e-3 else 0.0


@entry
def measure_model(rows: Rows, steps: ColumnSteps, work: Workspace, flat: float) -> None:
    sums: ColumnSums = steps.sums
    model: Quadratic = work.model
    sum_columns(rows, sums, DIAGONAL_JOB, model.x, sums.scales, steps.excess)
    for j in range(model.size):
        steps.diagonal[j] = steps.excess[j]
        steps.couplings[j] = sums.parts.values[model.size + j] * sums.scales[j] * steps.centres
        model.gradient[j] = work.gradient[j]
        model.step[j] = 0.0
    damp_diagonal(model.strengths, model.x, work.gradient, flat, steps.diagonal)
    for j in range(model.size):
        steps.diagonal[j] *= 1.0 + PRODUCT_ROUNDING
        steps.excess[j] = steps.diagonal[j] - steps.excess[j]
    for k in range(sums.table.size):
        for i in range(0, sums.n_rows, WIDTH):
            own: Lanes = weights_at(sums.seen, i, sums.n_rows) * load(vector_of(sums.table, k), i)
            store(vector_of(steps.curvature, k), i, own)
    work.state[SERVICE] = 0.0


@kernel
def forcing_for(state: Floats, terms: Terms) -> float:
    """The share of a model's fall that its step may leave.

    It shrinks as the model gets better (Eisenstat and Walker, 1996), but no further than the ends
    of the run need. The bound on the gap goes as the root of what is left.
    """
    wanted: float = max(TIGHTEST_SHARE, LOOSEST_SHARE * sqrt(min(1.0, state[LAST_FALL])))
    need: float = min(1.0, terms.gap / state[GAP])
    return min(LOOSEST_SHARE, max(wanted, LOOSEST_SHARE * need * need))


@kernel
def solve_by_columns(rows: Rows, steps: ColumnSteps, work: Workspace, forcing: float) -> float:
    """Return the fall that the step predicts, relatively."""
    model: Quadratic = work.model
    fall: float = 0.0
    for _ in range(MOST_ALTERNATIONS):
        is_solved: bool = sweep_while_fast(rows, steps, model, fall, forcing)
        shift_classes(steps.sums, model, steps.groups)
        if is_solved:
            break
        fall = model_fall(rows, steps, work)
        extend_step(rows, steps, model, 0.5 * forcing * fall)
        fall = adopt_extension(rows, steps, work, fall)
        if not remaining_fall(steps, model) > forcing * fall:
            break
    slope: float = chord_slope(model.strengths, model.x, work.gradient, model.step)
    return -0.5 * slope / work.state[OBJECTIVE]


@entry
def column_newton(rows: Rows, steps: ColumnSteps, work: Workspace, terms: Terms) -> None:
    sums: ColumnSums = steps.sums
    state: Floats = work.state
    has_trial: bool = needs_first_loss(work)
    while True:
        while has_trial:
            loss: float = sum_columns(
                rows, sums, LOSS_JOB, work.trial, sums.scales, work.trial_gradient
            )
            has_trial = take_loss(work, loss)
        if not is_running(work, terms):
            break
        # Finding a step only to learn that it is small would cost as much as any other.
        fall: float = min(state[GAP], state[LAST_FALL] * max(state[LAST_FALL], state[FORCING]))
        if not is_near(state, terms, fall):
            if steps.products_left[0] < 0.0:
                state[STATUS] = STALLED
                break
            state[FORCING] = forcing_for(state, terms)
            measure_model(rows, steps, work, terms.flat)
            fall = solve_by_columns(rows, steps, work, state[FORCING])
        has_trial = begin_step(work, terms, fall)
    dismiss_helpers(sums.board)
