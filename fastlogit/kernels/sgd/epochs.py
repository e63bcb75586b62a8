"""Epochs of SGD for several one-vs-rest models, which share each visit to a row."""

from __future__ import annotations

from fastlogit.kernels.linear.elementary import store_within
from fastlogit.kernels.linear.rows import dot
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
    present,
    row_of,
    splat,
    total,
)
from fastlogit.kernels.runtime.storage import Rows
from fastlogit.kernels.sgd.adagrad import visit_adaptively
from fastlogit.kernels.sgd.losses import loss_slope, loss_value
from fastlogit.kernels.sgd.step import (
    ADAGRAD,
    BEST_VALUE,
    DAMPING,
    EPOCH_VALUE,
    INTERCEPT,
    INTERCEPT_SUM,
    N_AVERAGED,
    N_EPOCHS,
    N_SCALARS,
    PA1,
    POISON,
    RATE,
    SCALE,
    SCALE_SUM,
    STOPPED,
    STRIKES,
    Models,
    Options,
    Rule,
    fold_scale,
    model_of,
    scheduled_step,
)
from fastlogit.kernels.sgd.tiles import visit_tiles
from fastlogit.kernels.sgd.visits import Crew, Samples, target_for, visit_rows

ADAPTIVE_DIVISOR = 5.0
SMALLEST_ADAPTIVE_STEP = 1e-6
LARGEST_FLOAT = 1.7976931348623157e308


@kernel
def judge(own: Floats, rule: Rule, value: float) -> None:
    """Apply the stopping rule to an epoch's value, of which less is better."""
    own[STRIKES] = own[STRIKES] + 1.0 if value > own[BEST_VALUE] - rule.tol else 0.0
    own[BEST_VALUE] = min(own[BEST_VALUE], value)
    if own[STRIKES] >= rule.patience:
        if rule.adaptive and rule.eta0 * own[RATE] > SMALLEST_ADAPTIVE_STEP:
            own[RATE] /= ADAPTIVE_DIVISOR
            own[STRIKES] = 0.0
        else:
            own[STOPPED] = 1.0


@entry
def judge_held_out(models: Models, rule: Rule, k: int, value: float) -> None:
    judge(at(models.scalars, k * N_SCALARS), rule, value)


@kernel
def close_epoch(samples: Samples, models: Models, rule: Rule, crew: Crew) -> int:
    """Judge the members and move on to the next order. Keep those that go on, and count them."""
    size: int = 0
    for member in range(crew.size):
        own: Floats = at(models.scalars, crew.members[member] * N_SCALARS)
        own[N_EPOCHS] += 1.0
        if own[POISON] != 0.0:
            own[STOPPED] = 1.0
        elif rule.monitors:
            judge(own, rule, own[EPOCH_VALUE] / samples.n_learned)
        own[EPOCH_VALUE] = 0.0
        if own[STOPPED] == 0.0:
            crew.members[size] = crew.members[member]
            size += 1
    if size and present(samples.successor):
        # Epoch e's order is the e-th power of one permutation, and powers commute.
        for turn in range(samples.n_turns):
            crew.order[turn] = samples.successor[crew.order[turn]]
    return size


@kernel
def visit_leanly(
    rows: Rows,
    samples: Samples,
    models: Models,
    rule: Rule,
    crew: Crew,
    first: int,
    last: int,
    t: float,
) -> float:
    """Take turns first to last of one epoch, in a loop compiled for the options of most fits."""
    if rule.schedule == ADAGRAD:
        return visit_adaptively(rows, samples, models, rule, crew, first, last, t)
    needs_norm: bool = rule.schedule >= PA1
    for member in range(crew.size):
        needs_norm = needs_norm or model_of(models, crew.members[member]).scalars[DAMPING] != 0.0
    options: Options = Options(
        crew.size, rule.l1 != 0.0, present(models.sums), rule.monitors, needs_norm
    )
    if crew.tiles and not is_sparse(rows):
        return visit_tiles(rows, samples, models, rule, crew, options, first, last, t)
    if crew.size > 1 or options.truncates or options.averages or needs_norm:
        return visit_rows(rows, samples, models, rule, crew, options, first, last, t)
    if rule.monitors:
        options = Options(1, False, False, True, False)
        return visit_rows(rows, samples, models, rule, crew, options, first, last, t)
    options = Options(1, False, False, False, False)
    return visit_rows(rows, samples, models, rule, crew, options, first, last, t)


@entry
def take_turns(
    rows: Rows,
    samples: Samples,
    models: Models,
    rule: Rule,
    crew: Crew,
    start: int,
    stop: int,
    t: float,
) -> float:
    """Take turns start to stop, counted across epochs, or until all have stopped. Return t."""
    size: int = crew.size
    while start < stop and size:
        first: int = start % samples.n_turns
        last: int = min(samples.n_turns, first + stop - start)
        epoch: int = crew.epoch + start // samples.n_turns
        now: Crew = Crew(
            crew.members, size, crew.first_class, crew.order, crew.tiles, crew.by_turn, epoch
        )
        t = visit_leanly(rows, samples, models, rule, now, first, last, t)
        start += last - first
        if last == samples.n_turns:
            size = close_epoch(samples, models, rule, now)
    return t


@entry
def arrange_next(samples: Samples, order: Ints, out: Samples, first: int, last: int) -> None:
    """What close_epoch would do, while this epoch runs. The next order goes in out.successor."""
    for turn in range(first, last):
        out.successor[turn] = samples.successor[order[turn]]
    for turn in range(first, last):
        out.target[turn] = samples.target[out.successor[turn]]
        if present(samples.weight):
            out.weight[turn] = samples.weight[out.successor[turn]]


@entry
def begin_run(models: Models, n_models: int) -> None:
    for k in range(n_models):
        model: Models = model_of(models, k)
        own: Floats = model.scalars
        for slot in range(EPOCH_VALUE, POISON + 1):
            own[slot] = 0.0
        own[BEST_VALUE] = LARGEST_FLOAT
        own[RATE] = own[DAMPING] if own[DAMPING] != 0.0 else 1.0
        fold_scale(model)


@entry
def read_models(models: Models, n_models: int, size: int, coef: Floats, intercept: Floats) -> bool:
    """Write out the models that training would now return. Return whether all is finite."""
    poison: Lanes = splat(0.0)
    for k in range(n_models):
        model: Models = model_of(models, k)
        own: Floats = model.scalars
        count: float = own[N_AVERAGED] if present(model.sums) else 0.0
        intercept[k] = own[INTERCEPT_SUM] / count if count else own[INTERCEPT]
        poison += own[POISON] + 0.0 * intercept[k]
        for j in range(0, size, WIDTH):
            w: Lanes = load(model.weights, j)
            w = (
                (load(model.sums, j) + own[SCALE_SUM] * w) / splat(count)
                if count
                else own[SCALE] * w
            )
            store_within(at(coef, k * size), j, size, w)
            poison += 0.0 * w
    return total(poison) == 0.0


@entry
def step_at(rule: Rule, t: float) -> float:
    return scheduled_step(rule, t, 0)


@entry
def slope_at(rule: Rule, y: float, score: float) -> float:
    return loss_slope(rule.loss, y, score, rule.epsilon)


@entry
def summed_loss(
    rows: Rows,
    samples: Samples,
    rule: Rule,
    positive_class: int,
    coef: Floats,
    intercept: float,
    first: int,
    last: int,
) -> float:
    """The weighted loss of one fixed model. `coef` is padded, or absent for zeros."""
    value: float = 0.0
    for i in range(first, last):
        weight: float = samples.weight[i] if present(samples.weight) else 1.0
        if weight != 0.0:
            score: float = intercept + (dot(row_of(rows, i), coef) if present(coef) else 0.0)
            y: float = target_for(rule, samples.target[i], positive_class)
            value += weight * loss_value(rule.loss, y, score, rule.epsilon)
    return value
