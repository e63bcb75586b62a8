"""SGD with a step for each weight, which needs no scaling. docs/sgd.md states the rule.

It is AdaGrad (Duchi, Hazan and Singer, 2011), normalised by each column's reach so far (Ross,
Mineiro and Langford, 2013). Dense columns are also centred on running means. SCALE stays 1.
"""

from __future__ import annotations

from math import sqrt

from fastlogit.kernels.language import (
    WIDTH,
    Floats,
    Lanes,
    column,
    is_sparse,
    kernel,
    load,
    magnitude,
    maximum,
    minimum,
    prefetch,
    present,
    root,
    row_of,
    splat,
    store,
    total,
    where_less,
)
from fastlogit.kernels.losses import loss_slope, loss_value
from fastlogit.kernels.order import CACHED_WEIGHTS, row_at, rows_ahead
from fastlogit.kernels.rows import gather, prefetch_row, scatter, values_at
from fastlogit.kernels.sgd_step import (
    ABSOLUTES,
    EPOCH_VALUE,
    INTERCEPT,
    N_ADAPTED,
    POISON,
    ROW_SQUARES,
    SCALE_SUM,
    SLOPE_SQUARES,
    SQUARES,
    TARGET_REACH,
    Models,
    Rule,
    count_iterate,
    model_of,
)
from fastlogit.kernels.sgd_visits import Crew, Samples, sample_at, target_for
from fastlogit.kernels.storage import Rows

ADAGRAD_STEP = 70.0  # times eta0, so that its default suits
PRIOR_ROWS = 10.0  # of average slope that each weight starts as if it had seen
SMALLEST_REACH = 1e-300


@kernel
def centre_at(model: Models, row: Rows, k: int) -> Lanes:
    return load(model.centre, k) if present(model.centre) and not is_sparse(row) else splat(0.0)


@kernel
def within(x: Lanes, reach: Lanes) -> Lanes:
    return minimum(maximum(x, -reach), reach)


@kernel
def change_weights(model: Models, rule: Rule, row: Rows, k: int, old: Lanes, new: Lanes) -> None:
    """The intercept makes up for the change, so that the score at the centre stays."""
    own: Floats = model.scalars
    scatter(model.weights, row, k, new)
    if present(model.centre) and not is_sparse(row):
        own[INTERCEPT] -= total((new - old) * load(model.centre, k))
    if present(model.sums):
        scatter(model.sums, row, k, gather(model.sums, row, k) - own[SCALE_SUM] * (new - old))
    if rule.monitors:
        own[SQUARES] += total((new - old) * (new + old))
        own[ABSOLUTES] += total(magnitude(new) - magnitude(old))


@kernel
def grown(model: Models, row: Rows, k: int, reach: Lanes, size: Lanes) -> Lanes:
    """The more a column has taught, the less one value can stretch its reach."""
    own: Floats = model.scalars
    usual: Lanes = own[SLOPE_SQUARES] / max(1.0, own[N_ADAPTED]) * reach * reach
    lessons: Lanes = gather(model.gradient_squares, row, k) / maximum(usual, splat(SMALLEST_REACH))
    most: Lanes = reach + PRIOR_ROWS * reach / (1.0 + lessons)
    return where_less(splat(0.0), reach, maximum(reach, minimum(size, most)), size)


@kernel
def measured_score(model: Models, rule: Rule, row: Rows) -> float:
    """Of the row held within each column's reach, after any weight has shrunk as its reach grew."""
    products: Lanes = splat(0.0)
    squares: Lanes = splat(0.0)
    for k in range(0, row.size, WIDTH):
        if present(model.centre) and not is_sparse(row) and model.scalars[N_ADAPTED] == 0.0:
            store(model.centre, k, values_at(row, k))
        x: Lanes = values_at(row, k) - centre_at(model, row, k)
        reach: Lanes = gather(model.reach, row, k)
        w: Lanes = gather(model.weights, row, k)
        if total(maximum(magnitude(x) - reach, splat(0.0))) > 0.0:
            wider: Lanes = grown(model, row, k, reach, magnitude(x))
            shrunk: Lanes = where_less(splat(0.0), reach, w * (reach / wider), w)
            change_weights(model, rule, row, k, w, shrunk)
            scatter(model.reach, row, k, wider)
            w, reach = shrunk, wider
        products += 0.0 * x  # NaN and infinity must show
        x = within(x, reach)
        products += w * (x + centre_at(model, row, k))
        x /= maximum(reach, splat(SMALLEST_REACH))
        squares += x * x
    model.scalars[ROW_SQUARES] += total(squares) + rule.intercept_rate
    return total(products) + model.scalars[INTERCEPT]


@kernel
def adapt(model: Models, rule: Rule, row: Rows, slope: float) -> None:
    """One step, given the weighted slope."""
    own: Floats = model.scalars
    own[SLOPE_SQUARES] += slope * slope
    if own[SLOPE_SQUARES] == 0.0 or own[ROW_SQUARES] == 0.0:
        return
    count: float = own[N_ADAPTED]
    prior: float = PRIOR_ROWS * own[SLOPE_SQUARES] / count
    step: float = ADAGRAD_STEP * rule.eta0 * own[TARGET_REACH] * sqrt(count / own[ROW_SQUARES])
    own[INTERCEPT] -= rule.intercept_rate * step * slope / sqrt(own[SLOPE_SQUARES] + prior)
    for k in range(0, row.size, WIDTH):
        reach: Lanes = gather(model.reach, row, k)
        x: Lanes = within(values_at(row, k) - centre_at(model, row, k), reach)
        is_set: Lanes = magnitude(x)
        reach = where_less(splat(0.0), is_set, reach, splat(1.0))
        squares: Lanes = gather(model.gradient_squares, row, k) + (slope * x) * (slope * x)
        scatter(model.gradient_squares, row, k, squares)
        rate: Lanes = splat(step) / (reach * root(squares + prior * reach * reach))
        old: Lanes = gather(model.weights, row, k)
        new: Lanes = old - rate * slope * x
        if present(model.last_penalised):  # a proximal step, for every row since the last
            last: Lanes = gather(model.last_penalised, row, k)
            now: Lanes = where_less(splat(0.0), is_set, splat(count), last)
            scatter(model.last_penalised, row, k, now)
            rate *= now - last
            new = (new - within(new, rule.l1 * rate)) / (1.0 + rule.l2 * rate)
        change_weights(model, rule, row, k, old, where_less(splat(0.0), is_set, new, old))
        if present(model.centre) and not is_sparse(row):
            store(model.centre, k, load(model.centre, k) + x * (1.0 / count))


@kernel
def visit_adaptively(
    rows: Rows,
    samples: Samples,
    models: Models,
    rule: Rule,
    crew: Crew,
    first: int,
    last: int,
    t: float,
) -> float:
    """Take turns first to last of one epoch, and return t."""
    ahead: int = rows_ahead(rows, samples.n_rows)
    for turn in range(first, last):
        if present(crew.order):
            prefetch(samples.target, sample_at(crew, turn + ahead, last))
            prefetch_row(row_of(rows, row_at(crew.order, turn + ahead, last)))
        i: int = row_at(crew.order, turn, last)
        weight: float = (
            samples.weight[sample_at(crew, turn, last)] if present(samples.weight) else 1.0
        )
        if weight == 0.0:
            continue
        for member in range(crew.size):
            k: int = crew.members[member]
            model: Models = model_of(models, k)
            own: Floats = model.scalars
            if is_sparse(rows) and rows.size > CACHED_WEIGHTS:
                following: Rows = row_of(rows, row_at(crew.order, turn + 1, last))
                for m in range(following.size):
                    prefetch(model.weights, column(following, m))
                    prefetch(model.reach, column(following, m))
                    prefetch(model.gradient_squares, column(following, m))
            y: float = target_for(
                rule, samples.target[sample_at(crew, turn, last)], crew.first_class + k
            )
            score: float = measured_score(model, rule, row_of(rows, i))
            own[POISON] += score - score
            own[N_ADAPTED] += 1.0
            own[TARGET_REACH] = max(own[TARGET_REACH], abs(y))
            if present(samples.scores):
                samples.scores[i * crew.size + member] = score
            if rule.monitors:
                own[EPOCH_VALUE] += weight * loss_value(rule.loss, y, score, rule.epsilon)
                own[EPOCH_VALUE] += 0.5 * rule.l2 * own[SQUARES] + rule.l1 * own[ABSOLUTES]
            adapt(
                model, rule, row_of(rows, i), weight * loss_slope(rule.loss, y, score, rule.epsilon)
            )
            if t >= rule.average_from:
                count_iterate(own)
        t += 1.0
    return t
