"""From scores to probabilities, for a block of rows held one vector per class."""

from __future__ import annotations

from fastlogit.kernels.linear.elementary import exp_nonpositive, log1p_unit
from fastlogit.kernels.linear.products import Vectors, vector_of
from fastlogit.kernels.runtime.language import (
    Lanes,
    kernel,
    load,
    maximum,
    splat,
    store,
    where_less,
)

LN2 = 0.6931471805599453


@kernel
def subtract_largest(scores: Vectors, i: int) -> None:
    largest: Lanes = load(scores.values, i)
    for k in range(1, scores.size):
        largest = maximum(largest, load(vector_of(scores, k), i))
    for k in range(scores.size):
        store(vector_of(scores, k), i, load(vector_of(scores, k), i) - largest)


@kernel
def exponentiate(scores: Vectors, i: int, in_place: bool) -> Lanes:
    """After subtract_largest: the sum of exp(score) less the largest's 1, which would swamp it."""
    rest: Lanes = splat(0.0)
    n_largest: Lanes = splat(0.0)
    for k in range(scores.size):
        z: Lanes = load(vector_of(scores, k), i)
        odds: Lanes = exp_nonpositive(z)
        rest += where_less(z, splat(0.0), odds, splat(0.0))
        n_largest += where_less(z, splat(0.0), splat(0.0), odds)
        if in_place:
            store(vector_of(scores, k), i, odds)
    return rest + (n_largest - 1.0)


@kernel
def log1p_lanes(x: Lanes) -> Lanes:
    """log(1 + x) for 0 <= x < 2³², with the powers of two taken out by bisection."""
    y: Lanes = 1.0 + x
    powers: Lanes = splat(0.0)
    for level in range(5):
        bits: int = 16 >> level
        limit: Lanes = splat(1.0 * (1 << bits))
        powers += where_less(y, limit, splat(0.0), splat(1.0 * bits))
        y = where_less(y, limit, y, y * (1.0 / (1 << bits)))
    return LN2 * powers + log1p_unit(where_less(x, splat(1.0), x, y - 1.0))


@kernel
def softmax(scores: Vectors, i: int, logarithm: bool) -> None:
    """Replace the scores of rows i, i + 1, ... by their softmax or its logarithm."""
    subtract_largest(scores, i)
    rest: Lanes = exponentiate(scores, i, not logarithm)
    norm: Lanes = log1p_lanes(rest) if logarithm else splat(1.0) / (1.0 + rest)
    for k in range(scores.size):
        z: Lanes = load(vector_of(scores, k), i)
        store(vector_of(scores, k), i, z - norm if logarithm else z * norm)
