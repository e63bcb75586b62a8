"""SGD row by row, for one-vs-rest models that share each visit."""

from __future__ import annotations

from typing import NamedTuple

from fastlogit.kernels.linear.order import row_at, rows_ahead
from fastlogit.kernels.linear.rows import dot, prefetch_end, prefetch_row, squared_norm
from fastlogit.kernels.runtime.language import (
    Floats,
    Ints,
    is_sparse,
    kernel,
    per_line,
    prefetch,
    present,
    row_of,
)
from fastlogit.kernels.runtime.storage import Rows
from fastlogit.kernels.sgd.step import (
    PA1,
    PRODUCT,
    Models,
    Options,
    Rule,
    choose_factor,
    count_iterate,
    model_of,
    scheduled_step,
    update_weights,
)


class Samples(NamedTuple):
    target: Floats  # the class's number, or the value to regress on
    weight: Floats  # absent if all are 1; a row of weight 0 takes its turn but is not learned
    successor: Ints  # the row that takes each row's turn in the next epoch; absent if unshuffled
    n_rows: int
    n_turns: int  # in an epoch
    n_learned: int  # the turns with a positive weight
    scores: Floats  # if present, adagrad writes each row's here before it learns the row


class Crew(NamedTuple):
    """What one thread works on."""

    members: Ints  # the models' numbers
    size: int
    first_class: int  # the class that model 0 takes as positive
    order: Ints  # this epoch's rows, replaced in place by the next epoch's; absent for 0, 1, ...
    tiles: bool  # whether to visit dense rows four at a time
    by_turn: bool  # whether the samples' targets and weights are in that order already
    epoch: int  # the number of the one in progress; from Python, of the run's first


@kernel
def target_for(rule: Rule, target: float, positive_class: int) -> float:
    if rule.classifies:
        return 2.0 * (target == positive_class) - 1.0
    return target


@kernel
def sample_at(crew: Crew, turn: int, last: int) -> int:
    """Where to find the target and the weight of a turn."""
    return min(turn, last - 1) if crew.by_turn else row_at(crew.order, turn, last)


@kernel
def is_skipped(rule: Rule, options: Options, weight: float, norm: float) -> bool:
    """Whether a row leaves everything as it is, t included. PA-I would divide by its norm."""
    return weight == 0.0 or (options.needs_norm and rule.schedule == PA1 and norm == 0.0)


@kernel
def visit_rows(
    rows: Rows,
    samples: Samples,
    models: Models,
    rule: Rule,
    crew: Crew,
    options: Options,
    first: int,
    last: int,
    t: float,
) -> float:
    """Take turns first to last of one epoch, and return t."""
    ahead: int = rows_ahead(rows, samples.n_rows)
    first_member: int = crew.members[0]
    i: int = row_at(crew.order, first, last)
    row: Rows = row_of(rows, i)
    for member in range(crew.size):
        model: Models = model_of(models, crew.members[member])
        model.scalars[PRODUCT] = dot(row, model.weights)

    for turn in range(first, last):
        if is_sparse(rows):  # where a row starts must arrive before the row can be asked for
            prefetch(rows.starts, row_at(crew.order, turn + 2 * ahead, last))
        later: int = row_at(crew.order, turn + ahead, last)
        prefetch(samples.target, sample_at(crew, turn + ahead, last))
        weight: float = 1.0
        if present(samples.weight):
            prefetch(samples.weight, sample_at(crew, turn + ahead, last))
            weight = samples.weight[sample_at(crew, turn, last)]
        target: float = samples.target[sample_at(crew, turn, last)]
        i = row_at(crew.order, turn + 1, last)
        following: Rows = row_of(rows, i)
        upcoming: Rows = row_of(rows, later)
        prefetches: bool = not is_sparse(rows) and upcoming.size > 4 * per_line(rows)
        if prefetches:
            prefetch_end(upcoming)
        else:
            prefetch_row(upcoming)
        norm: float = squared_norm(row) if options.needs_norm else 0.0
        skips: bool = is_skipped(rule, options, weight, norm)
        eta: float = scheduled_step(rule, t, crew.epoch + turn)
        for member in range(options.n_members):
            k: int = crew.members[member] if options.n_members > 1 else first_member
            model = model_of(models, k)
            own: Floats = model.scalars
            factor: float = 0.0
            if not skips:
                y: float = target_for(rule, target, crew.first_class + k)
                factor = choose_factor(model, rule, options, norm, y, weight, eta)
            if factor != 0.0 or (options.truncates and not skips):
                own[PRODUCT] = update_weights(
                    model, options, row, factor, following, upcoming, prefetches
                )
                prefetches = False
            else:
                own[PRODUCT] = dot(following, model.weights)
            if options.averages and t >= rule.average_from and not skips:
                count_iterate(own)
        if prefetches:
            prefetch_row(upcoming)
        t += 0.0 if skips else 1.0
        row = following
    return t
