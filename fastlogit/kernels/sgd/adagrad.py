"""SGD with a step for each weight, which needs no scaling. docs/sgd.md states the rule.

It is AdaGrad (Duchi, Hazan and Singer, 2011), normalised by each column's reach so far (Ross,
Mineiro and Langford, 2013). Dense columns are also centred on running means. SCALE stays 1.

No centre or reach rests on one value, which might be wild. Centres start at a median of three, and
a reach is stored with a minus sign until a second value has confirmed or replaced it.
"""

from __future__ import annotations

from math import sqrt

from fastlogit.kernels.linear.order import CACHED_WEIGHTS, row_at, rows_ahead
from fastlogit.kernels.linear.rows import dot, gather, prefetch_row, scatter, values_at
from fastlogit.kernels.runtime.language import (
    WIDTH,
    Floats,
    Lanes,
    column,
    is_sparse,
    kernel,
    lane,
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
from fastlogit.kernels.runtime.storage import Rows
from fastlogit.kernels.sgd.losses import loss_slope, loss_value
from fastlogit.kernels.sgd.step import (
    ABSOLUTES,
    EPOCH_VALUE,
    INTERCEPT,
    INTERCEPT_SUM,
    IS_WILD,
    N_ADAPTED,
    N_AVERAGED,
    N_OFF_CENTRE,
    POISON,
    RESIDUAL_HIGH,
    RESIDUAL_LOW,
    ROW_SQUARES,
    SCALE_SUM,
    SLOPE_SQUARES,
    SQUARES,
    TARGET_CENTRE,
    TARGET_REACH,
    TARGET_SPREAD,
    TARGET_SQUARES,
    Models,
    Rule,
    count_iterate,
    model_of,
)
from fastlogit.kernels.sgd.visits import Crew, Samples, sample_at, target_for

ADAGRAD_STEP = 70.0  # times eta0, so that its default suits
PRIOR_ROWS = 10.0  # of average slope that each weight starts as if it had seen
SMALLEST_REACH = 1e-300
CENTRING_ROWS = 3.0
WILD_RATIO = 1.0 + PRIOR_ROWS  # the most that a reach can grow at once
SPREADS_PER_UNIT = 4.0  # about the largest of many normal values, in mean absolute values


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
def next_low(count: float, low: Lanes, high: Lanes, value: Lanes) -> Lanes:
    """The lesser of the first two values, and then the median of three. `count` came before."""
    if count == 0.0:
        return value
    return minimum(low, value) if count == 1.0 else maximum(low, minimum(value, high))


@kernel
def next_high(count: float, low: Lanes, value: Lanes) -> Lanes:
    """The greater of the first two values. It borrows the place of a reach, which starts at 0."""
    return maximum(low, value) if count == 1.0 else splat(0.0)


@kernel
def seek_median(own: Floats, low_slot: int, high_slot: int, value: float) -> None:
    low: Lanes = splat(own[low_slot])
    own[low_slot] = lane(next_low(own[N_ADAPTED], low, splat(own[high_slot]), splat(value)), 0)
    own[high_slot] = lane(next_high(own[N_ADAPTED], low, splat(value)), 0)


@kernel
def seek_centres(model: Models, rule: Rule, row: Rows, y: float) -> float:
    """Take one of the first rows, which only place the centres and the intercept. Score it."""
    own: Floats = model.scalars
    count: float = own[N_ADAPTED]
    score: float = dot(row, model.weights) + own[INTERCEPT]
    own[ROW_SQUARES] += 1.0
    if rule.centres:
        for k in range(0, row.size, WIDTH):
            low: Lanes = load(model.centre, k)
            store(model.centre, k, next_low(count, low, load(model.reach, k), values_at(row, k)))
            store(model.reach, k, next_high(count, low, values_at(row, k)))
    if not rule.classifies:
        seek_median(own, TARGET_CENTRE, TARGET_REACH, y)
        seek_median(own, RESIDUAL_LOW, RESIDUAL_HIGH, y - score)
        if count + 1.0 == CENTRING_ROWS:  # as if the intercept had started there
            own[INTERCEPT] += own[RESIDUAL_LOW]
            own[INTERCEPT_SUM] += own[N_AVERAGED] * own[RESIDUAL_LOW]
    return score


@kernel
def next_reach(signed: Lanes, size: Lanes, squares: Lanes, unit: float) -> Lanes:
    """The more a column has taught, the less one value can stretch its reach.

    `squares` sums its lessons, and `unit` times the squared reach is one lesson.
    """
    zero: Lanes = splat(0.0)
    reach: Lanes = magnitude(signed)
    lessons: Lanes = squares / maximum(unit * reach * reach, splat(SMALLEST_REACH))
    most: Lanes = reach + PRIOR_ROWS * reach / (1.0 + lessons)
    most = where_less(WILD_RATIO * reach, size, minimum(most, 2.0 * reach), most)
    grown: Lanes = maximum(reach, minimum(size, most))
    smaller: Lanes = minimum(size, reach)  # of a column's first two values, stands if one is wild
    second: Lanes = where_less(WILD_RATIO * smaller, maximum(size, reach), smaller, grown)
    grown = where_less(signed, zero, second, grown)
    return where_less(zero, size, where_less(zero, reach, grown, -size), signed)


@kernel
def kept_share(old: Lanes, new: Lanes) -> Lanes:
    """new / old where that is under 1, else 1."""
    return where_less(new, old, new / old, splat(1.0))


@kernel
def measured_target(own: Floats, y: float) -> float:
    """A regression's target, held within its reach as a column's value is."""
    offset: float = y - own[TARGET_CENTRE]
    if abs(offset) > own[TARGET_REACH]:
        old: Lanes = splat(own[TARGET_REACH])
        new: Lanes = next_reach(old, splat(abs(offset)), splat(own[TARGET_SQUARES]), 1.0)
        own[TARGET_REACH] = lane(new, 0)
        reach: float = max(0.0, own[TARGET_REACH])  # an unconfirmed one must not set the spread
        own[IS_WILD] += abs(offset) > WILD_RATIO * reach
        offset = min(reach, max(-reach, offset))
        y = own[TARGET_CENTRE] + offset
    if offset != 0.0:
        own[TARGET_SQUARES] += offset * offset
        # Epochs repeat an outlier until the reach takes it in. It must never set the step.
        spread: float = own[TARGET_SPREAD] if own[N_OFF_CENTRE] else own[TARGET_REACH]
        own[N_OFF_CENTRE] += 1.0
        own[TARGET_SPREAD] = spread + (min(abs(offset), WILD_RATIO * spread) - spread) * (
            1.0 / own[N_OFF_CENTRE]
        )
    return y


@kernel
def measured_score(model: Models, rule: Rule, row: Rows) -> float:
    """Of the row held within each column's reach, after any weight has shrunk as its reach grew."""
    own: Floats = model.scalars
    own[IS_WILD] = 0.0
    products: Lanes = splat(0.0)
    squares: Lanes = splat(0.0)
    for k in range(0, row.size, WIDTH):
        x: Lanes = values_at(row, k) - centre_at(model, row, k)
        size: Lanes = magnitude(x)
        signed: Lanes = gather(model.reach, row, k)
        reach: Lanes = magnitude(signed)
        w: Lanes = gather(model.weights, row, k)
        if total(where_less(signed, size, size, splat(0.0))) > 0.0:
            zero: Lanes = splat(0.0)
            # Most are first values, or second ones that only confirm: they skip the arithmetic.
            moves: Lanes = where_less(WILD_RATIO * size, -signed, size, maximum(size - reach, zero))
            if total(where_less(zero, reach, moves, zero)) > 0.0:
                taught: Lanes = gather(model.gradient_squares, row, k)
                usual: float = own[SLOPE_SQUARES] / max(1.0, own[N_ADAPTED])
                signed = next_reach(signed, size, taught, usual)
                wider: Lanes = magnitude(signed)
                fall: Lanes = kept_share(reach, wider)
                scatter(model.gradient_squares, row, k, taught * fall * fall)
                shrunk: Lanes = where_less(zero, reach, w * kept_share(wider, reach), w)
                change_weights(model, rule, row, k, w, shrunk)
                own[IS_WILD] += total(where_less(WILD_RATIO * wider, size, splat(1.0), zero))
                w = shrunk
            else:
                signed = where_less(zero, size, where_less(zero, reach, reach, -size), signed)
            scatter(model.reach, row, k, signed)
            reach = magnitude(signed)
        products += 0.0 * x  # NaN and infinity must show
        x = within(x, reach)
        products += w * (x + centre_at(model, row, k))
        x /= maximum(reach, splat(SMALLEST_REACH))
        squares += x * x
    own[ROW_SQUARES] += total(squares) + rule.intercept_rate
    return total(products) + own[INTERCEPT]


@kernel
def adapt(model: Models, rule: Rule, row: Rows, slope: float) -> None:
    """One step, given the weighted slope."""
    own: Floats = model.scalars
    own[SLOPE_SQUARES] += slope * slope
    if own[SLOPE_SQUARES] == 0.0 or own[ROW_SQUARES] == 0.0:
        return
    count: float = own[N_ADAPTED]
    prior: float = PRIOR_ROWS * own[SLOPE_SQUARES] / count
    unit: float = 1.0 if rule.classifies else SPREADS_PER_UNIT * own[TARGET_SPREAD]
    step: float = ADAGRAD_STEP * rule.eta0 * unit * sqrt(count / own[ROW_SQUARES])
    own[INTERCEPT] -= rule.intercept_rate * step * slope / sqrt(own[SLOPE_SQUARES] + prior)
    for k in range(0, row.size, WIDTH):
        signed: Lanes = gather(model.reach, row, k)
        reach: Lanes = magnitude(signed)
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
            x = where_less(splat(0.0), signed, x, splat(0.0))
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
    has_centres: bool = rule.centres or (rule.intercept_rate != 0.0 and not rule.classifies)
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
            score: float = 0.0
            learns: bool = own[N_ADAPTED] >= CENTRING_ROWS or not has_centres
            if learns:
                score = measured_score(model, rule, row_of(rows, i))
                y = y if rule.classifies else measured_target(own, y)
            else:
                score = seek_centres(model, rule, row_of(rows, i), y)
            own[POISON] += score - score
            own[N_ADAPTED] += 1.0
            if present(samples.scores):
                samples.scores[i * crew.size + member] = score
            if rule.monitors:
                own[EPOCH_VALUE] += weight * loss_value(rule.loss, y, score, rule.epsilon)
                own[EPOCH_VALUE] += 0.5 * rule.l2 * own[SQUARES] + rule.l1 * own[ABSOLUTES]
            if learns:
                slope: float = loss_slope(rule.loss, y, score, rule.epsilon)
                if own[IS_WILD] != 0.0 and not rule.classifies:  # its residual means nothing
                    slope = 0.0
                adapt(model, rule, row_of(rows, i), weight * slope)
            if t >= rule.average_from:
                count_iterate(own)
        t += 1.0
    return t
