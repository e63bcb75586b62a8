"""Chooses a number's range, its knots and how stiff its curve is, from a sample of the rows.

A curve is a sum of ramps, each rising from 0 to 1 between two neighbouring knots. Scaling them by s
makes an L2 penalty a prior under which each rise has the standard deviation s. The knots and s that
make the sample likeliest are chosen (empirical Bayes; MacKay, 1992), for each column on its own.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from fastlogit.kernels.runtime.language import Floats
from fastlogit.tables.features.curves import Curve, located
from fastlogit.tables.features.numeric import Number
from fastlogit.tables.features.tallies import Moments

FENCE = 10  # interquartile ranges of the distinct values, beyond which a value is not on the line
SEGMENTS = (16, 64)  # the resolutions that are tried
FEWEST_SEGMENTS = 4  # that are worth having, where the columns are many for the rows
USUAL_RISE, RISE_SPREAD = 0.2, 0.5  # the log-normal prior of s, at the first resolution
RISES = np.geomspace(0.03, 3, 21)
FINER_EVIDENCE = 5.0  # the log Bayes factor that is worth a longer summary and a slower fit
MANY_ROWS = 100_000  # from which the data outweighs any prior, so the sparsest basis will do


class Sample(NamedTuple):
    """Rare classes are sampled more often, which moves their log odds but bends no curve."""

    target: Floats  # class numbers; or the standard scores of a number
    n_classes: int  # 0 for a number
    weight: Floats
    chance: Floats  # with which each row was sampled


def smoothed(
    line: Number, moments: Moments, values: Floats, sample: Sample, most: float, is_monotone: bool
) -> Number:
    """`line`, flat beyond its inliers, with any curve that it needs of up to `most` segments."""
    if (gaps := np.isnan(values)).any():
        target, _, weight, chance = sample
        values, sample = (
            values[~gaps],
            Sample(target[~gaps], sample.n_classes, weight[~gaps], chance[~gaps]),
        )
    order = np.argsort(values)
    distinct = np.unique(np.r_[moments.low, values[order], moments.high])
    low, high = inliers(distinct)
    line = dataclasses.replace(line, low=low, high=high)
    if (low, high) != (moments.low, moments.high):
        mean, scale = Moments.of(values.clip(low, high), sample.weight / sample.chance).standard()
        line = dataclasses.replace(line, mean=mean, centre=mean, scale=scale)
    if len(distinct) < 3 or len(values) < 3 or most < FEWEST_SEGMENTS:
        return line
    values, sample = (
        values[order],
        sample._replace(target=sample.target[order], weight=sample.weight[order]),
    )
    best, rise, knots = 0.0, 0.0, distinct  # a line
    for count in SEGMENTS[: 1 if is_monotone else None]:
        tried = np.union1d(
            knots_of(values, sample.weight, distinct, min(count, int(most))), [low, high]
        )
        evidence, own_rise = _evidence(values, sample, tried, line.standard(tried))
        if evidence <= best:
            break
        best, rise, knots = evidence + FINER_EVIDENCE, own_rise, tried
        if count >= min(most, len(distinct) - 1):
            break
    if not rise:
        return line
    if is_monotone:  # bounds on the ramps' coefficients then keep the curve from turning
        basis = rise * _ramps(len(knots))
    elif np.sum(sample.weight / sample.chance) >= MANY_ROWS:
        basis = np.eye(len(knots))
    else:
        basis = rise * _tents(len(knots))
    return Curve(**vars(line), knots=knots, basis=basis)


def inliers(distinct: Floats) -> tuple[float, float]:
    """The least and the greatest. A code such as -999 counts once, however many rows have it."""
    last = len(distinct) - 1
    first_quartile, third = distinct[last // 4], distinct[3 * last // 4]
    reach = FENCE * (third - first_quartile) or math.inf
    inside = distinct[(distinct >= first_quartile - reach) & (distinct <= third + reach)]
    return float(inside[0]), float(inside[-1])


def knots_of(rising: Floats, weight: Floats, distinct: Floats, n_segments: int) -> Floats:
    """Half are quantiles of the rows, and half of the distinct values."""
    if len(distinct) <= n_segments + 1:
        return distinct
    shares, totals = np.linspace(0, 1, n_segments // 2 + 1), weight.cumsum()
    by_row = np.searchsorted(totals, shares[1:-1] * totals[-1] * (1 - 1e-9))
    by_value = np.maximum(0, np.ceil(shares * len(distinct)).astype(int) - 1)
    return np.unique(np.r_[rising[by_row], distinct[by_value]])


def _evidence(values: Floats, sample: Sample, knots: Floats, line: Floats) -> tuple[float, float]:
    """The log Bayes factor of the best curve over a line, and its s.

    The log-likelihood is taken as quadratic about a constant, for each class against the rest.
    """
    size, weight, n_targets = len(knots), sample.weight, max(1, sample.n_classes)
    segments, right = located(values, knots)
    left = 1 - right

    def by_knot(at_left: Floats, at_right: Floats, groups: Any = 0, n_groups: int = 1) -> Floats:
        places, length = segments * n_groups + groups, size * n_groups
        sums = np.bincount(places, at_left, length) + np.bincount(
            places + n_groups, at_right, length
        )
        return sums.reshape(size, n_groups)

    # Sums over hat functions, which are 1 at one knot and 0 at the others.
    beside = np.bincount(segments, weight * left * right, size - 1)
    gram = np.diag(by_knot(weight * left**2, weight * right**2)[:, 0])
    gram += np.diag(beside, 1) + np.diag(beside, -1)
    if sample.n_classes:
        sums = by_knot(weight * left, weight * right, sample.target.astype(np.intp), n_targets)
        sums = sums[:, int(n_targets == 2) :]
        shares = sums.sum(axis=0) / weight.sum()
        variances = shares * (1 - shares)
    else:
        sums = by_knot(weight * left * sample.target, weight * right * sample.target)
        variances = np.ones(1)
    fixed, ramps = np.c_[np.ones(size), line], _ramps(size)
    ramps -= fixed @ np.linalg.pinv(fixed.T @ gram @ fixed) @ (fixed.T @ gram @ ramps)
    eigenvalues, vectors = np.linalg.eigh(ramps.T @ gram @ ramps)
    slopes, priors = vectors.T @ (ramps.T @ sums), RISES[:, None, None] ** 2
    information = priors * np.outer(eigenvalues.clip(0), variances)
    factors = (priors * slopes**2 / (1 + information) - np.log1p(information)).sum(axis=(1, 2))
    usual = USUAL_RISE * math.sqrt(min(1, SEGMENTS[0] / (size - 1)))
    evidence = (factors - (np.log(RISES / usual) / RISE_SPREAD) ** 2) / 2
    return float(evidence.max()), float(RISES[evidence.argmax()])


def _ramps(n_knots: int) -> Any:
    return np.tril(np.ones((n_knots, n_knots - 1)), -1)


def _tents(n_knots: int) -> Floats:
    """The ramps, mixed by an orthogonal matrix of Haar wavelets (Faber, 1910).

    That leaves an L2 penalty as it is, and a row with one entry for each halving of the knots.
    """
    tents, spans = np.zeros((n_knots, n_knots - 1)), [(0, n_knots - 1)]
    tents[:, 0] = np.linspace(-0.5, 0.5, n_knots) * math.sqrt(n_knots - 1)
    for number, (first, last) in enumerate(spans, 1):  # which grows
        middle = (first + last) // 2
        peak = math.sqrt((middle - first) * (last - middle) / (last - first))
        tents[:, number] = np.interp(range(n_knots), [first, middle, last], [0, peak, 0])
        spans += [(a, b) for a, b in ((first, middle), (middle, last)) if b - a > 1]
    return tents
