"""A column that is added to the score as it is."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlogit.data.caching import cached_property
from fastlogit.kernels.runtime.language import Floats
from fastlogit.tables.features.feature import Feature
from fastlogit.tables.features.matrices import Parts
from fastlogit.tables.features.numeric import Number
from fastlogit.tables.reading.batch import Batch, Tallies
from fastlogit.tables.reading.records import RecordReader

ONE = np.ones((1, 1))


@dataclass
class Offset(Feature):
    """It has no column in the matrix. It scores as a number whose coefficient is 1."""

    column: str
    n_entries = 0
    score_record = staticmethod(Number.score_record)

    @cached_property
    def _line(self) -> Number:
        return Number(self.column, math.nan, 0.0, 1.0, False)

    def terms(self) -> list[str]:
        return []

    def encode(self, batch: Batch, unseen: Tallies) -> Parts:
        return []

    def effects(self, batch: Batch, coef: Floats, unseen: Tallies) -> Floats:
        return self._line.effects(batch, ONE, unseen)

    def prepare(self, coef: Floats, start: int, reader: RecordReader) -> Any:
        return self._line.prepare(ONE[0], 0, reader)

    def card(self, coef: Floats) -> dict[str, Any]:
        return self._line.card(ONE)
