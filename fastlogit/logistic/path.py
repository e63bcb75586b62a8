"""Fits along a grid of penalties, each starting from the last."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from fastlogit.kernels.runtime.language import Floats
from fastlogit.logistic.design import Design
from fastlogit.logistic.empty_classes import fit
from fastlogit.logistic.fit import Fit, Problem
from fastlogit.logistic.objective import LogisticObjective
from fastlogit.logistic.solve import Settings

# A grid ends where the penalty is negligible for 90% of the columns: for L2 as a share of their
# curvature, for L1 of their gradients' standard errors. Wide data overfits sooner.
WEAKEST_L2, WEAKEST_L1 = 1e-4, 1e-2
WIDE_FACTOR = 10
STRONGEST_L2 = 10  # times the total curvature, which leaves a tenth of a degree of freedom


def as_grid(
    Cs: Any, design: Design, problem: Problem, l1_ratios: Sequence[float], settings: Settings
) -> Floats:
    """The user's values of C; or for a count, that many taken from the data."""
    if isinstance(Cs, Integral) and int(Cs) > 0:
        return _grid(design, problem, l1_ratios, int(Cs), settings)
    values = np.array(Cs)
    if not (values.ndim == 1 and values.size and values.dtype.kind in "iuf" and values.min() > 0):
        raise ValueError(f"Cs must be a count, or a list of numbers > 0; got {Cs!r}.")
    return values.astype(float)


def _grid(
    design: Design, problem: Problem, l1_ratios: Sequence[float], size: int, settings: Settings
) -> Floats:
    """Values of C, evenly spaced in log, from a nearly empty model to a nearly unpenalised one."""
    d = design.shape.n_columns
    factors = problem.penalty(d, 1.0, 0.0).l2[:-1]
    slopes, curvatures = np.zeros(d), np.zeros(d)
    empty = fit(
        design, problem, problem.penalty(d, 1e-100, 1.0), settings._replace(solver="auto")
    ).coef
    for number, positive in enumerate(problem.positives):
        own = design if len(problem.positives) == 1 else design.for_class(number)
        objective = LogisticObjective(own, problem.penalty(d, np.inf, 0.0), positive)
        x = own.from_coef(empty if positive is None else empty[number : number + 1])
        point = objective.at(x)
        gradient = point.gradient.reshape(-1, d + 1)
        sums, squares, _ = point.hessian.moments()
        spread = squares - design.centres * sums**2 / max(squares[-1], 1e-300)
        inverse = design.inverse_scale[:-1]
        slopes = np.maximum(slopes, np.abs(gradient[:, :-1]).max(axis=0) / inverse)
        curvatures = np.maximum(
            curvatures, np.where(spread > 1e-12 * squares, spread, 0)[:-1] / inverse**2
        )
    used = (factors > 0) & (curvatures > 0) & (slopes > 0)
    if not used.any():
        return np.geomspace(1e-4, 1e4, size)
    factors, slopes, curvatures = factors[used], slopes[used], curvatures[used]
    wide = WIDE_FACTOR if np.count_nonzero(used) > design.shape.n_rows else 1
    ends = []
    for ratio in l1_ratios:
        strongest = (
            STRONGEST_L2 * (curvatures / factors).sum() / (1 - ratio) if ratio < 1 else np.inf
        )
        weakest = for_l2 = WEAKEST_L2 * np.quantile(curvatures / factors, 0.1)
        if ratio:
            strongest = min(strongest, (slopes / factors).max() / ratio)
            weakest = WEAKEST_L1 * np.quantile(np.sqrt(curvatures) / factors, 0.1) / ratio
            weakest = min(weakest, for_l2 / max(1 - ratio, 1e-9))
        ends += [strongest, min(weakest * wide, strongest / 100)]
    Cs = np.geomspace(1 / max(ends), 1 / min(ends), size if size > 1 else 3)
    return Cs if size > 1 else Cs[1:2]


def follow(
    design: Design,
    problem: Problem,
    Cs: Floats,
    l1_ratio: float,
    settings: Settings,
    bar: Any = None,
) -> list[Fit]:
    """A fit for each C, in the order given, though solved from the strongest penalty up."""
    fits, start = {}, None
    for position in np.argsort(Cs):
        penalty = problem.penalty(design.shape.n_columns, Cs[position], l1_ratio)
        fits[position] = fit(design, problem, penalty, settings, start)
        start = fits[position].coef
        if bar is not None:
            bar.update()
    return [fits[position] for position in range(len(Cs))]
