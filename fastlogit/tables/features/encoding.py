"""From a batch of parsed columns to rows of the matrix."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlogit.data.caching import cached_property
from fastlogit.data.terms import Factor, Terms
from fastlogit.data.wording import counted, shown
from fastlogit.kernels.runtime.language import Floats
from fastlogit.tables.features import matrices
from fastlogit.tables.features.kinds import (
    Category,
    Cycle,
    Feature,
    Hashed,
    Indexed,
    Number,
    Product,
)
from fastlogit.tables.features.tallies import Tallies
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.reading.columns import Column

DENSE_RATIO = 3  # columns for each entry in a row, up to which a dense matrix is the faster


@dataclass
class Encoding:
    columns: list[Column]  # that the features read
    features: list[Feature]
    original: list[str]  # every column of the training table, for matching by position
    by_name: bool  # whether that table had a header
    shared_width: int = 0  # the first columns, for features that hash into a shared space

    @cached_property
    def places(self) -> list[int]:
        """Each feature's first column; and then the width."""
        widths = [feature.width for feature in self.features]
        starts = list(itertools.accumulate(widths, initial=self.shared_width))
        return [
            start if width else 0 for start, width in zip(starts, widths, strict=False)
        ] + starts[-1:]

    @property
    def width(self) -> int:
        return self.places[-1]

    @cached_property
    def is_dense(self) -> bool:
        is_simple = all(isinstance(f, Number | Product | Cycle | Category) for f in self.features)
        return is_simple and self.width <= DENSE_RATIO * len(self.features)

    def encode(self, batch: Batch) -> tuple[Any, Tallies]:
        """An array or a Csr; and by column, the values that training did not meet."""
        unseen = Tallies()
        parts = [
            (start + offset, part)
            for start, feature in zip(self.places, self.features, strict=False)
            for offset, part in feature.entries(batch, unseen)
        ]
        build = matrices.dense if self.is_dense else matrices.sparse
        return build(parts, batch.n_rows, self.width), unseen

    def places_of(self, kind: type) -> list[int]:
        return [
            start
            for start, f in zip(self.places, self.features, strict=False)
            if isinstance(f, kind)
        ]

    def terms(self) -> Terms:
        """The names of the columns after the shared ones."""
        names, factors = list[str](), []
        for feature in self.features:
            start = len(names)
            names += feature.terms()
            if feature.reference is not None:
                factors.append(Factor(feature.reference, range(start, len(names))))
        return Terms(names, factors)

    def units(self) -> tuple[Floats, Floats]:
        """For each term: the factor that gives its coefficient in own units, and its value at 0."""
        factors, zeros = np.ones(self.width), np.zeros(self.width)
        for start, feature in zip(self.places, self.features, strict=False):
            if isinstance(feature, Number):
                factors[start] = feature.unit / feature.scale
                zeros[start] = -feature.centre / feature.scale
            elif isinstance(feature, Category):
                factors[start : start + feature.width] = feature.value
            elif isinstance(feature, Product):
                factors[start] = 1 / feature.scale
        return factors[self.shared_width :], zeros[self.shared_width :]

    def check(self) -> None:
        """Kernels trust the columns that features give them, so a loaded encoding is checked."""
        for feature in self.features:
            if isinstance(feature, Hashed):
                room = 1 << 30 if feature.kept is not None else self.shared_width
                is_sound = 0 < feature.bits <= 30 and 1 << feature.bits <= room
            elif isinstance(feature, Category):
                places = [feature.rare_place, *feature.places.values()]
                is_sound = -1 <= min(places) <= max(places) < feature.width
            else:
                is_sound = not isinstance(feature, Indexed) or feature.size > 0
            if not is_sound:
                raise ValueError(f"the encoding of {feature.column!r} is inconsistent")


def unseen_notes(unseen: Tallies) -> list[str]:
    return [
        f"{name} has {counted(new.count, 'value')} not seen in training, such as "
        f"{shown(new.example)}."
        for name, new in unseen.items()
    ]
