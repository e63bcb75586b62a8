"""What is known about the rows before any penalty is chosen, and the solvers' coordinates."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastlogit.data.blocks import Block, Source, class_totals
from fastlogit.data.caching import cached_property
from fastlogit.data.matrix import Matrix
from fastlogit.data.threads import Team
from fastlogit.kernels.linear.moments import Standard
from fastlogit.kernels.runtime.language import Floats
from fastlogit.logistic import sampling, scaling
from fastlogit.logistic.hessians.gram import FAR_CENTRE
from fastlogit.logistic.passes import add_up

Key = TypeVar("Key")
Made = TypeVar("Made")

FLAT_CURVATURE = 1e-4  # in mean weights: what is assumed where a column shows none at all


class Design:
    """Solvers see x, where coef = x * inverse_scale and the intercept absorbs the centres.

    That changes no objective. It keeps sums of squares well within float32's range and digits, and
    gives the certificate a unit of length, so a rough centre and scale will do. Scales are powers
    of two, which round nothing. An intercept that is not fitted has inverse_scale 0.
    """

    def __init__(
        self,
        source: Source,
        n_classes: int,
        fit_intercept: bool,
        centres: bool,
        standard: Standard | None = None,
    ) -> None:
        self.source, self.shape, self.n_classes = source, source.shape, n_classes
        self.block = source if isinstance(source, Block) else None  # if the rows are in memory
        self.team = self.block.team if self.block else Team(1)
        self.arithmetic: Any = np.float64
        self._kept: dict[Any, Any] = {}
        self.least_chance = 1.0  # with which a row was picked, if these are a sample
        self.fit_intercept, self.centres = fit_intercept, centres and fit_intercept
        self.size = self.shape.n_columns + 1
        glances = source.sum(_glance, n_classes, 0 if standard else self.shape.n_rows)
        self.class_totals: Floats = add_up([totals for totals, _ in glances])
        self.total_weight = float(self.class_totals.sum())
        self.mean_weight = self.total_weight / self.shape.n_rows
        self.flat_curvature = FLAT_CURVATURE * self.mean_weight
        self.standard = standard or scaling.standard_for(
            [part for _, parts in glances for part in parts], self.size, fit_intercept, self.centres
        )
        self.centre = self.standard.centre[: self.size]
        self.is_shifted = self.centres and bool(np.count_nonzero(self.centre))
        self.inverse_scale = self.standard.inverse_scale[: self.size]

    @cached_property
    def standardised_columns(self) -> Matrix:
        """A dense copy of the rows in memory, transposed, with the intercept's column."""
        assert self.block
        matrix, lines = self.block.matrix, np.empty((self.size, self.shape.n_rows))
        X = matrix.array.toarray() if matrix.is_sparse else matrix.array
        np.subtract(X.T, self.centre[:-1, None], lines[:-1])
        lines[-1] = 1
        lines *= self.inverse_scale[:, None]
        return Matrix(lines)

    @cached_property
    def offset_totals(self) -> Floats | float:
        return self.source.sum(_offset_totals) if self.shape.has_offset else 0.0

    @cached_property
    def rarity(self) -> sampling.Rarity | None:
        if self.shape.latency:  # the pilot sample would have to travel
            return None
        return sampling.find_rarity(self.source, self.standard)

    @property
    def is_far_from_zero(self) -> bool:
        """Whether some column would lose digits if it were multiplied before it is centred."""
        return bool(np.abs(self.centre * self.inverse_scale).max() > FAR_CENTRE)

    @cached_property
    def in_float32(self) -> "Design":
        """The same coordinates, on rounded rows with rounded arithmetic."""
        assert self.block
        standard, shift = self.standard, None
        if self.is_far_from_zero:
            standard, shift = standard._replace(centre=0 * standard.centre), self.centre[:-1]
        matrix = self.block.matrix.in_float32(self.team, shift)
        block = dataclasses.replace(self.block, matrix=matrix)
        rounded = Design(block, self.n_classes, self.fit_intercept, self.centres, standard)
        rounded.arithmetic = np.float32
        return rounded

    def kept(self, make: Callable[["Design", Key], Made], key: Key) -> Made:
        """make(self, key), made once for all the fits of a path."""
        if key not in self._kept:
            self._kept[key] = make(self, key)
        return self._kept[key]

    def sample(self, n_rows: float) -> "Design | None":
        if not (drawn := sampling.draw(self.source, n_rows, self.class_totals, self.rarity)):
            return None
        block, least_chance = drawn
        smaller = Design(block, self.n_classes, self.fit_intercept, self.centres, self.standard)
        smaller.rarity, smaller.least_chance = self.rarity, least_chance
        return smaller

    def to_coef(self, x: Floats) -> Floats:
        coef = x.reshape(-1, self.size) * self.inverse_scale
        if self.is_shifted:
            intercepts = coef[:, -1]
            intercepts -= coef.dot(self.centre)
        return coef

    def from_coef(self, coef: Floats) -> Floats:
        x = coef / np.where(self.inverse_scale, self.inverse_scale, np.inf)
        x[:, -1] += coef @ self.centre
        return x.ravel()

    def from_gradient(self, gradient: Floats) -> Floats:
        """The gradient in x, from the flattened one in coef, which is overwritten."""
        table = gradient.reshape(-1, self.size)
        if self.is_shifted:
            table -= table[:, -1:] * self.centre
        table *= self.inverse_scale
        return gradient


def _offset_totals(block: Block) -> Floats:
    return (block.offset.T * block.weights()).sum(axis=1)


def _glance(block: Block, n_classes: int, n_rows: int) -> list[tuple[Floats, list[Any]]]:
    return [(class_totals(block, n_classes), scaling.glance(block, n_rows) if n_rows else [])]
