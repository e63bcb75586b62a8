"""Features of numbers: standard scores, their products, and LIBSVM's sparse rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.kernels.text.entries import Entries
from fastlogit.tables.features.feature import NO_COLUMN, Feature, unboxed
from fastlogit.tables.features.matrices import Parts
from fastlogit.tables.reading.batch import Batch, Tallies, Unseen
from fastlogit.tables.reading.columns import LARGEST_NUMBER
from fastlogit.tables.reading.records import Record, RecordReader
from fastlogit.tables.reading.times import DAY


@dataclass
class Number(Feature):
    """(x - centre) / scale, a gap counting as the mean; then, if training had gaps, their flag."""

    column: str
    mean: float  # NaN if gaps are refused
    centre: float
    scale: float
    flags_gaps: bool
    unit: float = 1.0  # in which the coefficient is reported

    def terms(self) -> list[str]:
        name = self.column + " (days)" * (self.unit == DAY)
        return [name] + [f"{self.column} is missing"] * self.flags_gaps

    def encode(self, batch: Batch, unseen: Tallies) -> Parts:
        values = batch.columns[self.column]
        gaps = np.isnan(values)
        if has_gaps := gaps.any():
            if math.isnan(self.mean):
                raise batch.error(int(gaps.argmax()), self.column, "this model cannot fill a gap")
            values = np.where(gaps, self.mean, values)
        parts = [(0, Entries(ABSENT, (values - self.centre) / self.scale, ABSENT))]
        if self.flags_gaps and has_gaps:
            parts.append((1, Entries(gaps.astype(np.int32) - 1, ABSENT, ABSENT)))
        return parts

    def write_units(self, factors: Floats, zeros: Floats) -> None:
        factors[0], zeros[0] = self.unit / self.scale, -self.centre / self.scale

    def prepare(self, coef: Floats, start: int, reader: RecordReader) -> Any:
        slope = unboxed(coef[start]) / self.scale
        flag = unboxed(coef[start + 1]) if self.flags_gaps else 0.0
        gap = None if math.isnan(self.mean) else (self.mean - self.centre) * slope + flag
        limit = LARGEST_NUMBER if reader.is_plain(self.column) else -1.0  # beyond it, ask `reader`
        return self.column, self.centre, slope, limit, gap

    @staticmethod
    def score_record(
        score: Any, record: Record, prepared: list[Any], reader: RecordReader, unseen: Any
    ) -> Any:
        for name, centre, slope, limit, gap in prepared:
            x = record[name]
            is_plain = (type(x) is float or type(x) is int) and abs(x) <= limit
            if is_plain or not math.isnan(x := reader.number(name, x, unseen)):
                score = score + (x - centre) * slope
            elif gap is None:
                raise ValueError(f"Column {name!r}: this model cannot fill a gap.")
            else:
                score = score + gap
        return score


@dataclass
class Product(Feature):
    """A product of numbers' distances from their means, over `scale`. A gap makes it 0."""

    column: str  # the term's name
    factors: list[str]  # a column is listed once for each power of it
    means: list[float]
    scale: float

    @property
    def inputs(self) -> list[str]:
        return self.factors

    def terms(self) -> list[str]:
        return [self.column]

    def encode(self, batch: Batch, unseen: Tallies) -> Parts:
        values = np.full(batch.n_rows, 1 / self.scale)
        for name, mean in zip(self.factors, self.means, strict=True):
            values *= np.nan_to_num(batch.columns[name] - mean)
        return [(0, Entries(ABSENT, values, ABSENT))]

    def write_units(self, factors: Floats, zeros: Floats) -> None:
        factors[0] = 1 / self.scale


@dataclass
class Indexed(Feature):
    """A LIBSVM file's own columns, as they are: those in `kept`, or else all below `size`."""

    column: str
    size: int
    kept: Any = None  # sorted
    can_be_dense = False

    @property
    def width(self) -> int:
        return self.size

    def terms(self) -> list[str]:
        return [*map(str, range(self.size) if self.kept is None else self.kept.tolist())]

    def encode(self, batch: Batch, unseen: Tallies) -> Parts:
        lists = batch.columns[self.column]
        starts = lists.offsets.to_numpy().astype(np.int64)
        starts -= starts[0]
        columns, values = (field.to_numpy() for field in lists.flatten().flatten())
        if not (is_finite := np.isfinite(values)).all():
            first = is_finite.argmin()
            row = int(np.searchsorted(starts, first, "right")) - 1
            raise batch.error(row, self.column, f"{values[first]} is not a finite number")
        indices, is_new = columns, (columns >= self.size) | (columns < 0)
        if self.kept is not None:
            columns = np.searchsorted(self.kept[:-1], indices).astype(np.int32)
            is_new = self.kept[columns] != indices
        if is_new.any():
            unseen[self.column] = Unseen(int(is_new.sum()), f"index {indices[is_new.argmax()]}")
            columns = np.where(is_new, np.int32(NO_COLUMN), columns)
        return [(0, Entries(columns, values, starts))]

    def is_consistent(self, shared_width: int) -> bool:
        return self.size > 0 and (self.kept is None or self.kept.shape == (self.size,))
