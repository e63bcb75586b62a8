"""What is known about the rows before any penalty is chosen, and the solvers' coordinates."""

from typing import Any

import numpy as np

from fastlogit.data.blocks import Block, Source, class_totals
from fastlogit.data.caching import cached_property
from fastlogit.data.matrix import Matrix
from fastlogit.kernels.linear.moments import Standard
from fastlogit.kernels.runtime.language import ABSENT, Floats, padded
from fastlogit.logistic import sampling
from fastlogit.logistic.passes import add_up

SURVEY_ROWS = 33
FLAT_CURVATURE = 1e-4  # in mean weights: what is assumed where a column shows none at all
# Scales are kept where neither their squares nor a penalty divided by them can overflow.
SMALLEST_SCALE, LARGEST_SCALE = 1e-140, 1e140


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
        self._samples: dict[float, Design | None] = {}
        self.least_chance = 1.0  # with which a row was picked, if these are a sample
        self.fit_intercept, self.centres = fit_intercept, centres and fit_intercept
        self.size = self.shape.n_columns + 1
        glances = source.sum(_glance, n_classes, 0 if standard else SURVEY_ROWS / self.shape.n_rows)
        self.class_totals: Floats = add_up([totals for totals, _ in glances])
        self.total_weight = float(self.class_totals.sum())
        self.mean_weight = self.total_weight / self.shape.n_rows
        self.flat_curvature = FLAT_CURVATURE * self.mean_weight
        self.standard = standard or self._survey([part for _, parts in glances for part in parts])
        self.centre = self.standard.centre[: self.size]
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

    def sample(self, n_rows: float) -> "Design | None":
        if n_rows not in self._samples:
            self._samples[n_rows] = self._draw(n_rows)
        return self._samples[n_rows]

    def _draw(self, n_rows: float) -> "Design | None":
        if not (drawn := sampling.draw(self.source, n_rows, self.class_totals, self.rarity)):
            return None
        block, least_chance = drawn
        smaller = Design(block, self.n_classes, self.fit_intercept, self.centres, self.standard)
        smaller.rarity, smaller.least_chance = self.rarity, least_chance
        return smaller

    def to_coef(self, x: Floats) -> Floats:
        coef = x.reshape(-1, self.size) * self.inverse_scale
        if self.centres:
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
        if self.centres:
            table -= table[:, -1:] * self.centre
        table *= self.inverse_scale
        return gradient

    def _survey(self, parts: list[Any]) -> Standard:
        """Medians, and modest distances from them, which no outlier can inflate, on a few rows."""
        centre, inverse = np.zeros(padded(self.size)), np.zeros(padded(self.size))
        inverse[: self.size] = 1
        inverse[self.size - 1] = self.fit_intercept
        columns: Any = slice(self.size - 1)
        if self.shape.is_sparse:  # any other column's median is 0
            used, counts = np.unique(
                np.concatenate([part.indices for part in parts]), return_counts=True
            )
            columns = used[2 * counts > sum(part.shape[0] for part in parts)]
            parts = [part[:, columns].toarray() for part in parts] if len(columns) else []
        if parts:
            rows = np.concatenate(parts, dtype=float)
            centre[columns] = middle = np.sort(rows, axis=0)[len(rows) // 2] * self.centres
            distances = np.sort(np.abs(rows - middle), axis=0)
            count = np.count_nonzero(distances, axis=0)
            # The lower tercile of those that are not 0. One or two alone may all be outliers.
            scale = distances[-1 - 2 * count // 3, np.arange(len(count))]
            scale = np.where(count > 2, scale, np.minimum(scale + (scale == 0), 1))
            inverse[columns] = np.ldexp(
                1.0, 1 - np.frexp(scale.clip(SMALLEST_SCALE, LARGEST_SCALE))[1]
            )
        return Standard(centre, inverse)


def _offset_totals(block: Block) -> Floats:
    return (block.offset.T * block.weights()).sum(axis=1)


def _glance(block: Block, n_classes: int, fraction: float) -> list[tuple[Floats, list[Any]]]:
    return [(class_totals(block, n_classes), _some_rows(block, fraction) if fraction else [])]


def _some_rows(block: Block, fraction: float) -> list[Any]:
    n_rows = block.matrix.n_rows
    count = max(1, round(fraction * n_rows))
    if block.weight is ABSENT or block.weight.all():
        return [block.matrix.array[:: max(1, n_rows // count)].copy()]  # a view holds the block
    kept = np.flatnonzero(block.weight)
    return [block.matrix.array[kept[:: max(1, len(kept) // count)]]] if len(kept) else []
