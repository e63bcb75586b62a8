"""Quadratic models under L1 or bounds, by Gram matrices, for any source of rows."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastlogit.kernels.logistic.active_set import GRAM_ROUNDING
from fastlogit.kernels.runtime.language import Floats, Ints
from fastlogit.logistic import costs
from fastlogit.logistic.objective import LogisticObjective
from fastlogit.logistic.sampling import NEARLY_ALL, hessian_rows
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.contracts import Operator, Point, Preconditioner, Step
from fastlogit.solvers.lasso import lasso_step

LARGEST_BLOCKWISE_GRAM = 5000  # coordinates: 200 MB
GRAM_COPIES = 4
GOOD_FALL = 0.05  # the fall's ratio over a step, up to which the Hessian is serving well
SINGLE_ROUNDING = 3e-7  # GRAM_ROUNDING, in float32


class Gram(NamedTuple):
    chosen: Ints
    matrix: Floats
    point: Point
    is_exact: bool


class LassoModels:
    def __init__(self, objective: LogisticObjective) -> None:
        self.objective, self.penalty = objective, objective.penalty
        self.evaluation = costs.evaluation(objective.design.shape, objective.n_models)
        self.growth = 1.0  # of the sample that a Gram matrix is made from
        self.falls = [math.inf, math.inf]
        self.kept: Gram | None = None
        size = objective.design.size
        self.always_chosen = np.zeros(objective.size, bool)
        self.always_chosen[size - 1 :: size] = True  # a Gram matrix needs the intercepts

    def minimise(self, point: Point, chosen: Ints, allowed: float) -> Step:
        self._require_room(len(chosen))
        hessian, forcing = self._hessian(point, chosen), min(1e-3, self.falls[-1] / point.value)
        direction = np.zeros_like(point.x)
        direction[chosen] = lasso_step(
            hessian, point.gradient[chosen], point.x[chosen], self.penalty[chosen], forcing
        )
        fall = -self.penalty.chord_slope(point.x, point.gradient, direction) / 2
        self.falls.append(max(fall, 1e-300))

        @functools.cache
        def solver() -> Operator:
            free = self.penalty.free(self.penalty.along(point.x, direction, 1))
            return _on_support(hessian, chosen, free[chosen])

        assert self.kept
        return Step(
            direction, fall, Preconditioner(lambda r: solver()(r), True), self.kept.is_exact
        )

    def improve(self) -> bool:
        if self.kept.is_exact if self.kept else self.growth == math.inf:
            return False
        self.growth, self.kept = math.inf, None
        return True

    def _gram_rows(self, size: int) -> float:
        shape = self.objective.design.shape
        per_row = costs.hessian_row(shape, size, True)
        n_rows = self.growth * hessian_rows(size // 2, 2 * self.evaluation / per_row)
        return math.inf if n_rows >= NEARLY_ALL * shape.n_rows else n_rows

    def _require_room(self, size: int) -> None:
        room = self.objective.design.shape.room
        largest = min(LARGEST_BLOCKWISE_GRAM, math.sqrt(room / 8 / GRAM_COPIES))
        if size > largest:
            raise MemoryError(
                f"Outside memory, a fit under L1 or bounds can weigh up {largest:,.0f} "
                f"coefficients at a time here, and this one needs {size:,}. Lower C, or use an L2 "
                "penalty without bounds."
            )

    def _hessian(self, point: Point, chosen: Ints) -> Floats:
        """The last one with a BFGS update, while that serves; else a new one from more rows."""
        kept, serves = self.kept, self.falls[-1] <= GOOD_FALL * self.falls[-2]
        if kept and kept.point.value - point.value < 0.1 * self.falls[-1] > 1e-11 * point.value:
            self.growth, serves = 16 * self.growth, False  # the sample missed some outliers
        serves = serves and len(self.falls) > 3
        if not (kept and serves and np.isin(chosen, kept.chosen).all() and _update(kept, point)):
            if not serves and self.falls[-1] < 0.01 * point.value:
                self.growth *= 2  # near enough that the sample is at fault
            n_rows = self._gram_rows(len(chosen))
            is_single = n_rows < math.inf and self.growth <= 4
            (matrix,) = point.hessian.matrices(chosen, n_rows, precise=not is_single)
            if not math.isfinite(matrix.trace()) and is_single:
                (matrix,) = point.hessian.matrices(chosen, n_rows)
            if not math.isfinite(matrix.trace()):
                raise FloatingPointError("the Hessian is not finite")
            jitter = (SINGLE_ROUNDING if is_single else GRAM_ROUNDING) * len(chosen) ** 0.5
            point.hessian.damp(matrix, chosen).reshape(-1)[:: len(chosen) + 1] *= 1 + jitter
            self.kept = Gram(chosen, matrix, point, n_rows == math.inf)
            return matrix
        self.kept = kept._replace(point=point, is_exact=False)
        places = np.searchsorted(kept.chosen, chosen)
        return kept.matrix[np.ix_(places, places)]


def _update(gram: Gram, point: Point) -> bool:
    """By BFGS, in place. False if the matrix is no longer fit for use."""
    moved = (point.x - gram.point.x)[gram.chosen]
    changed = (point.gradient - gram.point.gradient)[gram.chosen]
    mapped = gram.matrix @ moved
    if moved @ changed > 1e-3 * (moved @ mapped) > 0:
        gram.matrix[...] += np.outer(changed, changed / (moved @ changed))
        gram.matrix[...] -= np.outer(mapped, mapped / (moved @ mapped))
    return gram.matrix.diagonal().min() > 0


def _on_support(hessian: Floats, chosen: Ints, is_free: Any) -> Operator:
    factor, support = Cholesky(hessian[np.ix_(is_free, is_free)]), chosen[is_free]

    def solve(residual: Floats) -> Floats:
        solved = np.zeros_like(residual)
        solved[support] = factor.solve(residual[support])
        return solved

    return solve
