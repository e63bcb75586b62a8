"""exp, log1p, sigmoid and softplus on whole registers, each within a few ulp."""

from __future__ import annotations

from fastlogit.kernels.runtime.language import (
    WIDTH,
    Floats,
    Lanes,
    entry,
    fetch,
    kernel,
    lane,
    low_bits_as_exponent,
    magnitude,
    maximum,
    splat,
    store,
    where_less,
)

LOG2_E = 1.4426950408889634
LN2_HIGH = 0.6931471803691238  # 32 significant bits, so that its product with k is exact
LN2_LOW = 1.9082149292705877e-10
# Adding 1.5 * 2^52 rounds to an integer k and leaves it in the low bits, here with the exponent's
# bias and 64 more, so that 2^(k + 64) is a normal number even where exp is subnormal.
ROUNDER = 1.5 * 2.0**52 + 1023 + 64
TWO_TO_MINUS_64 = 2.0**-64
EXP_UNDERFLOW = -746.0


@kernel
def exp_nonpositive(x: Lanes) -> Lanes:
    """exp(x) for x <= 0, as 2^k exp(r) with |r| <= ln(2)/2 (Cody and Waite)."""
    x = maximum(splat(EXP_UNDERFLOW), x)
    rounded: Lanes = x * LOG2_E + ROUNDER
    k: Lanes = rounded - ROUNDER
    r: Lanes = (x - k * LN2_HIGH) - k * LN2_LOW
    # (exp(r) - 1 - r) / r², a Chebyshev fit with error 1.3e-17, by Estrin's scheme for latency.
    r2: Lanes = r * r
    r4: Lanes = r2 * r2
    low: Lanes = (0.5000000000000001 + r * 0.16666666666666669) + r2 * (
        0.04166666666662413 + r * 0.008333333333330062
    )
    middle: Lanes = (0.0013888888917213717 + r * 0.00019841269863053618) + r2 * (
        2.4801521295954376e-05 + r * 2.7557268459997064e-06
    )
    high: Lanes = 2.7620088445409746e-07 + r * 2.510038549551032e-08
    near_one: Lanes = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
    return near_one * low_bits_as_exponent(rounded) * TWO_TO_MINUS_64


@kernel
def log1p_unit(x: Lanes) -> Lanes:
    """log(1 + x) for 0 <= x <= 1, as 2 atanh(s / 2) with s = x / (1 + x / 2)."""
    s: Lanes = x / (1.0 + 0.5 * x)
    # (2 atanh(s / 2) / s - 1) / s² in u = s², a Chebyshev fit with error 5e-18.
    u: Lanes = s * s
    u2: Lanes = u * u
    u4: Lanes = u2 * u2
    low: Lanes = (0.08333333333333333 + u * 0.012500000000004558) + u2 * (
        0.0022321428568053718 + u * 0.00043402778744976297
    )
    middle: Lanes = (8.877826873111747e-05 + u * 1.8781213458201444e-05) + u2 * (
        4.063154360856609e-06 + u * 9.156091926262446e-07
    )
    high: Lanes = 1.6786076519288395e-07 + u * 7.707617574664846e-08
    return s + s * u * (low + u4 * (middle + u4 * high))


@kernel
def small_odds(z: Lanes) -> Lanes:
    """exp(-|z|): the odds of the less likely class, from which the rest follow without overflow."""
    return exp_nonpositive(-magnitude(z))


@kernel
def logistic(z: Lanes, odds: Lanes) -> Lanes:
    """1 / (1 + exp(-z)), given small_odds(z)."""
    return where_less(z, splat(0.0), odds, splat(1.0)) / (1.0 + odds)


@kernel
def softplus(z: Lanes, odds: Lanes) -> Lanes:
    """log(1 + exp(z)), given small_odds(z)."""
    return maximum(splat(0.0), z) + log1p_unit(odds)


@kernel
def store_within(p: Floats, k: int, size: int, v: Lanes) -> None:
    """The counterpart of fetch: writes nothing from p[size] on."""
    if k + WIDTH <= size:
        store(p, k, v)
    else:
        for position in range(size - k):
            p[k + position] = lane(v, position)


@entry
def sigmoid_values(scores: Floats, out: Floats, first: int, last: int) -> None:
    for k in range(first, last, WIDTH):
        z: Lanes = fetch(scores, k, last)
        store_within(out, k, last, logistic(z, small_odds(z)))


@entry
def log_loss_values(y: Floats, scores: Floats, out: Floats, first: int, last: int) -> None:
    for k in range(first, last, WIDTH):
        z: Lanes = fetch(scores, k, last)
        z = where_less(splat(0.0), fetch(y, k, last), -z, z)
        store_within(out, k, last, softplus(z, small_odds(z)))
