"""Refits to resamples of the rows. A resample is the same rows, with whole numbers as weights."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from fastlogit.data.blocks import Block
from fastlogit.data.labels import Labelled, with_class_weights
from fastlogit.kernels.runtime.language import Floats
from fastlogit.logistic.empty_classes import fit
from fastlogit.logistic.methods.automatic import plan_for
from fastlogit.logistic.methods.compiled import GramLoop
from fastlogit.logistic.objective import LogisticObjective
from fastlogit.logistic.solve import AIMS, stop_for
from fastlogit.logistic.spec import LogisticSpec
from fastlogit.logistic.train import prepared

DRAWS_AT_ONCE = 1 << 14


def refits(
    spec: LogisticSpec, rows: Labelled, start: Floats, count: int, generator: np.random.RandomState
) -> Floats:
    """By resample, model and column, the intercept last; NaN where a fit did not converge."""
    found = np.full((count, *start.shape), np.nan)
    # "balanced" depends on the rows, so each resample has its own class weights.
    balance = spec.class_weight if isinstance(spec.class_weight, str) else None
    fixed = None if balance else spec.class_weight
    plain = dataclasses.replace(spec, learning_rate=None, class_weight=fixed)
    with prepared(plain, rows) as (design, problem):
        if not isinstance(block := design.source, Block):
            raise ValueError("A bootstrap needs the rows in memory.")
        n_rows, penalty = block.matrix.n_rows, problem.penalty(design.size - 1, *spec.strength)
        weights = (counts * block.weights() for counts in _counts(n_rows, count, generator))
        objective = LogisticObjective(design, penalty, problem.positives[0])
        if balance or problem.n_models > 1 or plan_for(objective, True).compiled != "whole":
            for own, weight in zip(found, weights, strict=True):
                drawn = dataclasses.replace(block, weight=weight)
                resample = problem.design(with_class_weights(drawn, balance, rows.classes))
                result = fit(resample, problem, penalty, spec.settings, start)
                own[:] = result.coef if result.converged else np.nan
            return found
        # Setting up would cost ten times what a small fit does, so one loop serves them all.
        design = problem.design(
            dataclasses.replace(block, weight=np.ones(n_rows) * block.weights())
        )
        objective = LogisticObjective(design, penalty, 1)
        loop, x = GramLoop(objective), objective.from_coef(start)
        fall = min(AIMS.values()) * (spec.tol or 0) ** 2  # leaves a speck of a standard error
        stop = stop_for(objective, spec.settings)._replace(fall=fall)
        for own, weight in zip(found, weights, strict=True):
            loop.steps.sums.seen.weight[:] = weight
            loop.work.state[:] = 0  # the last Hessian may be of a resample that separates
            if (solution := loop.solve(1, x, stop, None)).converged:
                own[:] = design.to_coef(solution.x)
    return found


def _counts(n_rows: int, count: int, generator: np.random.RandomState) -> Iterator[Floats]:
    """How often each row is drawn, as if by `randint(n_rows, size=n_rows)` for each resample."""
    height = max(1, DRAWS_AT_ONCE // n_rows)
    for first in range(0, count, height):
        size = min(height, count - first)
        draws = generator.randint(n_rows, size=(size, n_rows)) + n_rows * np.arange(size)[:, None]
        yield from np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
