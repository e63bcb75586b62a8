"""Quadratic models for L1 problems: a Gram matrix while the working set is small, else columns."""

import itertools
import math

import numpy as np

from fastlogit.data.blocks import Block
from fastlogit.kernels.language import Floats, Ints
from fastlogit.kernels.small_models import SUPPORT_JITTER, UNSEEN_FALL
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.contracts import Point
from fastlogit.solvers.lasso import lasso_step
from fastlogit.training.logistic import costs
from fastlogit.training.logistic.lasso_columns import column_step
from fastlogit.training.logistic.objective import LogisticObjective
from fastlogit.training.logistic.preconditioners import (
    FEWEST_ROWS,
    ROWS_PER_COORDINATE,
    SINGLE_PRECISION_PIVOT,
)

LARGEST_GRAM = 5000  # coordinates: 200 MB
GRAM_COPIES = 4
FEWEST_NEWCOMERS = 128
SWEEPS_PER_STEP = 8  # by columns, until a step has shown how many it takes
LONGEST_STEP = 20
FAR = 1e-3  # a fall, over the value
LEAST_JITTER = 1e-15
GOOD_FALL = 0.05  # the gap's ratio over a step, up to which the Hessian is serving well


class LassoModels:
    def __init__(self, objective: LogisticObjective) -> None:
        assert objective.l1 is not None
        self.objective, self.l1 = objective, objective.l1
        self.evaluation = costs.evaluation(objective.design.shape, objective.n_models)
        self.sweeps: float = SWEEPS_PER_STEP
        self.growth, self.jitter = 1.0, SUPPORT_JITTER
        self.is_collinear = False
        self.falls = [math.inf, math.inf]
        self.kept: tuple[Ints, Floats, Point] | None = None
        size, shape = objective.design.size, objective.design.shape
        self.always_chosen = self.l1 == 0
        self.always_chosen[size - 1 :: size] = True  # a Gram matrix needs the intercepts
        by_columns = shape.is_sparse and isinstance(objective.design.source, Block)
        self.fewest_newcomers = max(FEWEST_NEWCOMERS, by_columns * size // 4)

    def urgency(self, point: Point) -> Floats:
        return np.maximum(np.abs(point.gradient) - self.l1, 0)

    def minimise(self, point: Point, chosen: Ints, allowed: float) -> tuple[Floats, float]:
        start = point.x[chosen]
        # Where rows have saturated, the curvature would allow steps of any length.
        least_curvature = self.urgency(point)[chosen] / (LONGEST_STEP * (1 + np.abs(start)))
        if not self._columns_are_cheaper(len(chosen)):
            hessian = self._hessian(point, chosen)
            np.fill_diagonal(hessian, np.maximum(hessian.diagonal(), least_curvature))
            x, fall = lasso_step(
                hessian,
                point.gradient[chosen],
                start,
                self.l1[chosen],
                FAR * point.value,
                self.jitter,
            )
            slowness = self._record(fall, point)
            unseen = UNSEEN_FALL * self.jitter**2 * float(hessian.diagonal() @ (x - start) ** 2)
            return x - start, max(fall * slowness, unseen, key=abs)
        self.kept = None
        change, fall, sweeps = column_step(self.objective, point, chosen, least_curvature, allowed)
        slowness = self._record(fall, point)
        self.sweeps = max(SWEEPS_PER_STEP, sweeps * slowness)
        return change, fall * slowness

    def _record(self, fall: float, point: Point) -> float:
        """The gap over this fall: if falls shrink slowly, their geometric series is to come."""
        ratio = fall / self.falls[-1] if 0 < fall < FAR * point.value else 0
        self.falls.append(max(fall, 1e-300))
        return 1 / (1 - min(0.98, ratio))

    def _gram_rows(self, size: int) -> float:
        shape = self.objective.design.shape
        per_row = costs.hessian_row(shape, size, True)
        n_rows = self.growth * max(
            FEWEST_ROWS, ROWS_PER_COORDINATE * size / 2, self.evaluation / per_row
        )
        return (
            n_rows
            if n_rows < shape.n_rows * (0.7 if shape.n_rows * per_row < 4 * self.evaluation else 30)
            else math.inf
        )

    def _columns_are_cheaper(self, size: int) -> bool:
        design = self.objective.design
        if not isinstance(design.source, Block):
            if size > (
                largest := min(LARGEST_GRAM, math.sqrt(design.shape.room / 8 / GRAM_COPIES))
            ):
                raise MemoryError(
                    f"An L1 fit outside memory can weigh up {largest:,.0f} coefficients at a time "
                    f"here, and this one needs {size:,}. Lower C, or use an L2 penalty."
                )
            return False
        if size > LARGEST_GRAM or 8 * GRAM_COPIES * size**2 > design.shape.room:
            return True
        shape, share = design.shape, size / len(self.l1)
        if shape.is_sparse:  # the chosen columns are mostly the common ones
            share = math.sqrt(share)
        n_rows = min(shape.n_rows, self._gram_rows(size))
        gram = n_rows * costs.hessian_row(shape, int(share * len(self.l1)), True)
        gram += self.evaluation + 2 * costs.factorisation(size)
        sweep = costs.CALL / 2 + costs.column_sweep(shape, self.objective.n_models) * share
        return self.sweeps * sweep + (0 if shape.is_sparse else 8 * self.evaluation) < gram

    def _hessian(self, point: Point, chosen: Ints) -> Floats:
        """The last one with a BFGS update, while that serves; else a new one from more rows."""
        serves = self.falls[-1] <= GOOD_FALL * self.falls[-2]
        if self.kept and self.kept[2] is not point:
            delivered = self.kept[2].value - point.value
            if delivered < 0.1 * self.falls[-1] > 1e-11 * point.value:
                self.growth, serves = 16 * self.growth, False  # the sample missed some outliers
            elif self.falls[-1] > 0.5 * self.falls[-2]:
                self.jitter = max(LEAST_JITTER, self.jitter / 30)  # it may be holding steps back
        if self.kept and serves and len(self.falls) > 3 and np.isin(chosen, self.kept[0]).all():
            known, hessian, latest = self.kept
            moved, changed = (point.x - latest.x)[known], (point.gradient - latest.gradient)[known]
            mapped = hessian @ moved
            if moved @ changed > 1e-3 * (moved @ mapped) > 0:
                hessian += np.outer(changed, changed / (moved @ changed))
                hessian -= np.outer(mapped, mapped / (moved @ mapped))
            if hessian.diagonal().min() > 0:  # unless the update cancelled it
                self.kept = known, hessian, point
                places = np.searchsorted(known, chosen)
                return hessian[np.ix_(places, places)]
        if not serves and self.falls[-1] < 0.01 * point.value:
            self.growth *= 2  # near enough that the sample is at fault
        n_rows = self._gram_rows(len(chosen))
        is_rough = n_rows < math.inf and self.jitter == SUPPORT_JITTER and self.growth <= 4
        precise = self.is_collinear or not is_rough
        (hessian,) = self.objective.loss_hessian(point.x, chosen, n_rows, precise=precise)
        if not precise and self._is_beyond_float32(hessian, chosen):
            self.is_collinear = True
            (hessian,) = self.objective.loss_hessian(point.x, chosen, n_rows)
        if not math.isfinite(hessian.trace()):
            raise FloatingPointError("the Hessian is not finite")
        self.kept = chosen, self.objective.penalised(hessian, chosen), point
        return hessian

    def _is_beyond_float32(self, hessian: Floats, chosen: Ints) -> bool:
        """Judged class by class, since a softmax's whole Hessian is singular anyway."""
        size, n_models = self.objective.design.size, self.objective.n_models
        for first, last in itertools.pairwise(
            np.searchsorted(chosen, size * np.arange(n_models + 1))
        ):
            square = self.objective.penalised(
                hessian[first:last, first:last].copy(), chosen[first:last]
            )
            if (
                not math.isfinite(square.sum())
                or Cholesky(square).smallest_pivot() < SINGLE_PRECISION_PIVOT
            ):
                return True
        return False
