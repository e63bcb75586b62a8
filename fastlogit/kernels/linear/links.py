"""From scores to probabilities, for a block of rows held one vector per class."""

from __future__ import annotations

from math import log1p

from fastlogit.kernels.linear.elementary import exp_nonpositive
from fastlogit.kernels.linear.products import Vectors, vector_of
from fastlogit.kernels.runtime.language import (
    WIDTH,
    Lanes,
    kernel,
    lane,
    load,
    maximum,
    splat,
    store,
    where_less,
    with_lane,
)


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
    for position in range(WIDTH):
        x = with_lane(x, position, log1p(lane(x, position)))
    return x


@kernel
def softmax(scores: Vectors, i: int, logarithm: bool) -> None:
    """Replace the scores of rows i, i + 1, ... by their softmax or its logarithm."""
    subtract_largest(scores, i)
    rest: Lanes = exponentiate(scores, i, not logarithm)
    norm: Lanes = log1p_lanes(rest) if logarithm else splat(1.0) / (1.0 + rest)
    for k in range(scores.size):
        z: Lanes = load(vector_of(scores, k), i)
        store(vector_of(scores, k), i, z - norm if logarithm else z * norm)
