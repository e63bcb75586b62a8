"""Fits along a grid of penalties, each starting from the last."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from fastlogit.data.blocks import Block
from fastlogit.data.threads import Team
from fastlogit.kernels.runtime.language import Floats, Ints
from fastlogit.logistic.design import Design
from fastlogit.logistic.fit import Fit, Problem, for_class
from fastlogit.logistic.objective import LogisticObjective
from fastlogit.logistic.solve import Settings
from fastlogit.logistic.weighted_classes import fit

# Where the penalty is negligible for nine columns in ten: an L2 penalty against their curvature,
# an L1 penalty against their gradients' standard errors. Wide data overfits long before that.
WEAKEST_L2, WEAKEST_L1 = 1e-4, 1e-2
WIDE_FACTOR = 10
STRONGEST_L2 = 10  # times the total curvature, which leaves a tenth of a degree of freedom


def grid(
    design: Design, problem: Problem, l1_ratios: Sequence[float], size: int, settings: Settings
) -> Floats:
    """Values of C, evenly spaced in log, from a model that is all but empty to one all but free."""
    d = design.shape.n_columns
    factors = problem.penalty(d, 1.0, 0.0).l2[:-1]
    slopes, curvatures = np.zeros(d), np.zeros(d)
    empty = fit(
        design, problem, problem.penalty(d, 1e-100, 1.0), settings._replace(solver="auto")
    ).coef
    for number, positive in enumerate(problem.positives):
        own = design if len(problem.positives) == 1 else for_class(design, number)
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
    tick: Callable[[], None],
) -> list[Fit]:
    """A fit for each C, in the order given, though solved from the strongest penalty up."""
    fits, start = {}, None
    for position in np.argsort(Cs):
        penalty = problem.penalty(design.shape.n_columns, Cs[position], l1_ratio)
        fits[position] = fit(design, problem, penalty, settings, start)
        start = fits[position].coef
        tick()
    return [fits[position] for position in range(len(Cs))]


def follow_folds(
    block: Block,
    problem: Problem,
    folds: list[Ints],
    Cs: Floats,
    l1_ratios: Sequence[float],
    settings: Settings,
    tick: Callable[[], None],
) -> list[list[list[Fit]]]:
    """Fits by fold, l1_ratio and C. A fold is the same matrix with other rows weighted 0."""
    jobs = [(train, ratio) for train in folds for ratio in l1_ratios]

    def run(job: tuple[Ints, float], own_team: Team) -> list[Fit]:
        weight = np.bincount(job[0], minlength=block.matrix.n_rows) * block.weights()
        if not weight.any():
            raise ValueError("A cross-validation fold has no training rows of non-zero weight.")
        design = problem.design(dataclasses.replace(block, weight=weight, team=own_team))
        return follow(design, problem, Cs, job[1], settings, tick)

    paths = block.team.share_out(run, jobs, block.matrix.work)
    return [paths[first : first + len(l1_ratios)] for first in range(0, len(jobs), len(l1_ratios))]
