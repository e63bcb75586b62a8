"""The one objective: Σ weight × log loss + l2·coef²/2 + l1·|coef|, in a Design's coordinates."""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastlogit.kernels.coordinates import NO_CURVATURE
from fastlogit.kernels.language import Floats, Ints
from fastlogit.solvers.contracts import Point
from fastlogit.training.logistic import gram, passes
from fastlogit.training.logistic.design import Design

# Curvature, in mean weights, that is assumed where a column shows none at all.
FLAT_CURVATURE = 1e-4


class Penalty(NamedTuple):
    """Strengths for each column, and then the intercept."""

    l2: Floats
    l1: Floats


class LogisticObjective:
    """A softmax over all classes, or given `positive`, that class against the rest."""

    def __init__(self, design: Design, penalty: Penalty, positive: int | None) -> None:
        self.design, self.penalty, self.positive = design, penalty, positive
        self.n_models = design.n_classes if positive is None else 1
        self.l2 = self._for_each_model(penalty.l2 * design.inverse_scale**2)
        self.l1 = (
            self._for_each_model(penalty.l1 * design.inverse_scale) if penalty.l1.any() else None
        )
        self.flat_curvature = FLAT_CURVATURE * design.mean_weight
        self._latest: tuple[Floats, passes.Model] | None = None

    def on(self, design: Design) -> "LogisticObjective":
        return LogisticObjective(design, self.penalty, self.positive)

    def model(self, x: Floats) -> passes.Model:
        """The same object for the same x, by which blocks know that their curvature still holds."""
        if not self._latest or self._latest[0] is not x:
            self._latest = x, passes.Model(self.design.to_coef(x), self.positive or 0)
        return self._latest[1]

    def at(self, x: Floats) -> Point:
        sums = self.design.source.sum(passes.loss_and_gradient, self.model(x))
        pull = self.l2 * x
        value = float(sums[-1]) + float(pull.dot(x)) / 2
        if self.l1 is not None:
            value += float(self.l1 @ np.abs(x))
        pull += self.design.from_gradient(sums[:-1])
        return Point(x, value, pull)

    def hessian_product(self, x: Floats, v: Floats) -> Floats:
        product = self.design.source.sum(
            passes.hessian_product, self.model(x), self.design.to_coef(v)
        )
        product = self.design.from_gradient(product)
        product += self.l2 * v
        return product

    def hessian_moments(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """The loss's Hessian, summed over the models: its intercept's row, and its diagonal.

        Last comes each model's share of the curvature.
        """
        design = self.design
        flat = design.source.sum(passes.hessian_moments, self.model(x), design.standard)
        sums, squares, totals = np.split(flat, [design.size, 2 * design.size])
        return sums, squares, totals / max(totals.sum(), 1e-300)

    def loss_hessian(
        self,
        x: Floats,
        chosen: Ints | None = None,
        n_rows: float = math.inf,
        couples: bool = True,
        precise: bool = True,
    ) -> list[Floats]:
        """On sorted coordinates that include each intercept, from about n_rows rows.

        The result is one matrix if it `couples` the models, else one for each.
        """
        design = self.design
        if chosen is None:
            columns = [np.arange(design.size)] * self.n_models
        else:
            owners, places = np.divmod(chosen, design.size)
            columns = [places[owners == k] for k in range(self.n_models)]
        fraction = n_rows / design.shape.n_rows
        rarity = design.rarity if fraction < math.inf else None
        request = gram.Request(
            self.model(x), design.standard, columns, couples, precise, fraction, rarity
        )
        flat = design.source.sum(gram.gram, request)
        return (
            [flat.reshape(math.isqrt(flat.size), -1)]
            if couples
            else list(gram.squares(flat, columns))
        )

    def penalised(self, hessian: Floats, coordinates: Ints | slice) -> Floats:
        """Add the L2 penalty to a loss_hessian in place, and make its diagonal positive."""
        diagonal = hessian.reshape(-1)[:: len(hessian) + 1]
        diagonal += self.l2[coordinates]
        is_flat = diagonal <= 0
        l1 = 0.0 if self.l1 is None else self.l1[coordinates][is_flat]
        diagonal[is_flat] = self.assumed_curvature(l1)
        return hessian

    def assumed_curvature(self, l1: Floats | float) -> Floats:
        """For coordinates that show none, given their L1 penalties."""
        return np.where(l1 > 0, NO_CURVATURE * l1, self.flat_curvature)

    def gap_bound(self, gradient: Floats) -> float:
        """By strong convexity, taking the intercept to be held a tenth as firmly as any weight."""
        return math.inf if self._compliance is None else float(gradient**2 @ self._compliance) / 2

    @functools.cached_property
    def _compliance(self) -> Floats | None:
        l2 = self.l2[: self.design.size - 1]
        weakest = min(l2.min(), self.penalty.l2[:-1].min())
        return self._for_each_model(1 / np.append(l2, weakest / 10)) if weakest > 1e-290 else None

    def balanced(self, x: Floats) -> Floats:
        """Adding one vector to every class changes no softmax, and this choice has least norm."""
        if self.n_models == 1:
            return x
        table = x.reshape(self.n_models, -1)
        return (table - table.sum(axis=0) / self.n_models).ravel()

    def intercepts_alone(self) -> Floats:
        """The best x without features, were offsets constant; a weightless class counts as rare."""
        design = self.design
        x = np.zeros((self.n_models, design.size))
        if design.centres:
            totals = np.maximum(design.class_totals, 1e-9 * design.class_totals.sum())
            if self.positive is None:
                x[:, -1] = np.log(totals)
            else:
                x[0, -1] = math.log(totals[self.positive] / (totals.sum() - totals[self.positive]))
            x[:, -1] -= design.offset_totals / design.class_totals.sum()
        return self.balanced(x.ravel())

    def _for_each_model(self, values: Floats) -> Floats:
        return values if self.n_models == 1 else np.tile(values, self.n_models)
