"""Passes over X for logistic regression. Each reads a block of rows once for all it needs.

One model is binary, for the class `positive` against the rest; several are a softmax. The
intercept is column n_columns of the coefficients.
"""

from __future__ import annotations

from math import log1p
from typing import NamedTuple

from fastlogit.kernels.blocks import (
    Coefficients,
    Layout,
    accumulate_block,
    multiply_block,
    start_scores,
)
from fastlogit.kernels.elementary import log1p_unit, logistic, small_odds
from fastlogit.kernels.language import (
    WIDTH,
    Floats,
    Lanes,
    at,
    entry,
    fetch,
    kernel,
    lane,
    load,
    magnitude,
    maximum,
    present,
    splat,
    store,
    total,
    where_less,
)
from fastlogit.kernels.links import exponentiate, log1p_lanes, softmax, subtract_largest
from fastlogit.kernels.products import Vectors, vector_of
from fastlogit.kernels.rows import first_lanes
from fastlogit.kernels.storage import Rows


class Observations(NamedTuple):
    target: Floats  # each row's class number
    weight: Floats  # absent if all are 1
    offset: Floats  # added to the scores, a row per observation; or absent
    positive: int


@kernel
def score_block(
    rows: Rows,
    layout: Layout,
    coef: Coefficients,
    offset: Floats,
    first: int,
    count: int,
    scores: Vectors,
) -> None:
    intercepts: Floats = at(coef.values, layout.n_columns * coef.column_stride)
    start_scores(scores, first, count, intercepts, coef.model_stride, offset)
    multiply_block(rows, layout, first, count, coef, scores)


@kernel
def weights_at(seen: Observations, i: int, last: int) -> Lanes:
    """The weights of rows i, i + 1, ...; 0 from `last` on."""
    if present(seen.weight):
        return fetch(seen.weight, i, last)
    return first_lanes(splat(1.0), last - i) if i + WIDTH > last else splat(1.0)


@kernel
def where_class(target: Lanes, k: int, yes: Lanes, no: Lanes) -> Lanes:
    return where_less(magnitude(target - 1.0 * k), splat(0.5), yes, no)


@kernel
def binary_residuals(
    seen: Observations, first: int, count: int, scores: Floats, odds: Floats
) -> float:
    """Replace scores by weight * (probability - y), and return the weighted loss.

    `odds` is scratch: two short loops overlap their latencies where one long one cannot.
    """
    for i in range(0, count, WIDTH):
        store(odds, i, small_odds(load(scores, i)))
    loss: Lanes = splat(0.0)
    excess: Lanes = splat(0.0)  # the product of 1 + odds, less 1, so that one log serves for all
    for i in range(0, count, WIDTH):
        weight: Lanes = weights_at(seen, first + i, first + count)
        target: Lanes = fetch(seen.target, first + i, first + count)
        sign: Lanes = where_class(target, seen.positive, splat(-1.0), splat(1.0))
        z: Lanes = sign * load(scores, i)
        own: Lanes = load(odds, i)
        loss += weight * (maximum(splat(0.0), z) + 0.0 * z)  # infinity must not pass as 0
        if present(seen.weight):
            loss += weight * log1p_unit(own)
        else:
            excess += weight * own * (1.0 + excess)
        store(scores, i, sign * weight * logistic(z, own))
    whole: float = 0.0
    for position in range(WIDTH):
        whole += lane(excess, position) * (1.0 + whole)
    return total(loss) + log1p(whole)


@kernel
def softmax_residuals(seen: Observations, first: int, count: int, scores: Vectors) -> float:
    """binary_residuals, for several classes."""
    loss: Lanes = splat(0.0)
    for i in range(0, count, WIDTH):
        weight: Lanes = weights_at(seen, first + i, first + count)
        target: Lanes = fetch(seen.target, first + i, first + count)
        subtract_largest(scores, i)
        own: Lanes = splat(0.0)
        for k in range(scores.size):
            own = where_class(target, k, load(vector_of(scores, k), i), own)
        rest: Lanes = exponentiate(scores, i, True)
        loss += weight * (log1p_lanes(rest) - own)
        share: Lanes = weight / (1.0 + rest)
        for k in range(scores.size):
            odds: Lanes = load(vector_of(scores, k), i)
            # The own class's probability - 1, arranged so that it does not cancel near 1.
            store(
                vector_of(scores, k), i, share * where_class(target, k, (odds - 1.0) - rest, odds)
            )
    return total(loss)


@kernel
def add_gradient(
    rows: Rows,
    layout: Layout,
    seen: Observations,
    coef: Coefficients,
    out: Coefficients,
    scratch: Floats,
    first: int,
    last: int,
) -> float:
    """Add the gradient of the weighted loss of these rows to `out`, and return that loss."""
    scores: Vectors = Vectors(scratch, coef.n_models, layout.block)
    loss: float = 0.0
    lost: float = 0.0
    for start in range(first, last, layout.block):
        count: int = min(layout.block, last - start)
        score_block(rows, layout, coef, seen.offset, start, count, scores)
        part: float = lost
        if coef.n_models == 1:
            part += binary_residuals(seen, start, count, scratch, at(scratch, layout.block))
        else:
            part += softmax_residuals(seen, start, count, scores)
        loss, lost = loss + part, part - ((loss + part) - loss)  # Kahan's summation
        accumulate_block(rows, layout, start, count, scores, out)
    return loss


@entry
def gradient_pass(
    rows: Rows,
    layout: Layout,
    seen: Observations,
    coef: Coefficients,
    out: Coefficients,
    scratch: Floats,
    first: int,
    last: int,
) -> float:
    return add_gradient(rows, layout, seen, coef, out, scratch, first, last)


@kernel
def fill_curvature(
    rows: Rows,
    layout: Layout,
    seen: Observations,
    coef: Coefficients,
    out: Vectors,
    first: int,
    last: int,
) -> None:
    """Fill the padded out[k][: last - first] with p (1 - p) if binary, else with probabilities."""
    for start in range(first, last, layout.block):
        count: int = min(layout.block, last - start)
        scores: Vectors = Vectors(at(out.values, start - first), out.size, out.stride)
        score_block(rows, layout, coef, seen.offset, start, count, scores)
        for i in range(0, count, WIDTH):
            if out.size == 1:
                odds: Lanes = small_odds(load(scores.values, i))
                store(scores.values, i, odds / ((1.0 + odds) * (1.0 + odds)))
            else:
                softmax(scores, i, False)


@entry
def curvature_pass(
    rows: Rows,
    layout: Layout,
    seen: Observations,
    coef: Coefficients,
    out: Vectors,
    first: int,
    last: int,
) -> None:
    fill_curvature(rows, layout, seen, coef, out, first, last)


@entry
def hessian_product_pass(
    rows: Rows,
    layout: Layout,
    seen: Observations,
    curvature: Vectors,
    direction: Coefficients,
    out: Coefficients,
    scratch: Floats,
    first: int,
    last: int,
) -> float:
    """Add the loss's Hessian times `direction` to `out`, given curvature_pass for all rows."""
    changes: Vectors = Vectors(scratch, direction.n_models, layout.block)
    for start in range(first, last, layout.block):
        count: int = min(layout.block, last - start)
        score_block(rows, layout, direction, seen.offset, start, count, changes)
        for i in range(0, count, WIDTH):
            weight: Lanes = weights_at(seen, start + i, last)
            mean: Lanes = splat(0.0)
            for k in range(changes.size if changes.size > 1 else 0):
                mean += load(vector_of(curvature, k), start + i) * load(vector_of(changes, k), i)
            for k in range(changes.size):
                change: Lanes = load(vector_of(changes, k), i) - mean
                store(
                    vector_of(changes, k),
                    i,
                    weight * load(vector_of(curvature, k), start + i) * change,
                )
        accumulate_block(rows, layout, start, count, changes, out)
    return 0.0
