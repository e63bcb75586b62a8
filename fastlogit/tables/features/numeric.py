"""Features of numbers: standard scores, their products, and LIBSVM's sparse rows."""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.kernels.text.entries import Entries
from fastlogit.tables.features.feature import NO_COLUMN, Explained, Feature, unboxed
from fastlogit.tables.features.matrices import Parts
from fastlogit.tables.reading.batch import NEW_GAP, Batch, Tallies, Unseen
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
    low: float = -math.inf  # x is held from here
    high: float = math.inf  # to here

    def terms(self) -> list[str]:
        name = self.column + " (days)" * (self.unit == DAY)
        return [name] + [f"{self.column} is missing"] * self.flags_gaps

    @property
    def line(self) -> "Number":
        """Without any curve."""
        return Number(*(getattr(self, field.name) for field in fields(Number)))

    def standard(self, values: Floats) -> Floats:
        values = values.clip(self.low, self.high) if self.high < math.inf else values
        return (values - self.centre) / self.scale

    def encode(self, batch: Batch, unseen: Tallies) -> Parts:
        values = batch.columns[self.column]
        gaps = np.isnan(values)
        if has_gaps := gaps.any():
            if math.isnan(self.mean):
                raise batch.error(int(gaps.argmax()), self.column, "this model cannot fill a gap")
            values = np.where(gaps, self.mean, values)
            if not self.flags_gaps:
                unseen.setdefault(self.column, Unseen(int(gaps.sum()), None, NEW_GAP))
        parts = [(0, Entries(ABSENT, self.standard(values), ABSENT))]
        if self.flags_gaps and has_gaps:
            parts.append((1, Entries(gaps.astype(np.int32) - 1, ABSENT, ABSENT)))
        return parts

    def write_units(self, factors: Floats, zeros: Floats) -> None:
        factors[0], zeros[0] = self.unit / self.scale, -self.centre / self.scale

    def heights(self, coef: Floats) -> tuple[Floats, Floats, Floats]:
        """Of a number with a range: its knots, its effects there, and the effect of a gap."""
        points = np.array([self.low, self.high, self.mean])
        effects = np.multiply.outer(self.standard(points), coef[0])
        return points[:2], effects[:2], effects[2] + (coef[1] if self.flags_gaps else 0)

    def spelled(self, values: list[float]) -> list[str]:
        if self.unit == DAY:
            moments = (np.datetime64(round(x), "s") if math.isfinite(x) else x for x in values)
            return [str(each).replace("T", " ").removesuffix(" 00:00:00") for each in moments]
        return [f"{x:.{_digits(values)}g}" for x in values]

    def explained(self, coef: Floats) -> Explained:
        low, high, mean = self.spelled([self.low, self.high, self.mean])
        facts = ["counts days from 1970"] * (self.unit == DAY)
        facts += [f"is held from {low} to {high}"] * (self.high < math.inf)
        facts += [f"is taken as {mean} in a gap"] * (not math.isnan(self.mean))
        return super().explained(coef)._replace(note=", and ".join(facts))

    def read(self, value: Any, reader: RecordReader, unseen: Any) -> float:
        """A record's value; NaN for a gap."""
        if math.isnan(number := reader.number(self.column, value, unseen)):
            if math.isnan(self.mean):
                raise ValueError(f"Column {self.column!r}: this model cannot fill a gap.")
            if not self.flags_gaps:
                unseen.setdefault(self.column, Unseen(1, None, NEW_GAP))
        return number

    def prepare(self, coef: Floats, start: int, reader: RecordReader) -> Any:
        slope = unboxed(coef[start]) / self.scale
        flag = unboxed(coef[start + 1]) if self.flags_gaps else 0.0
        gap, limit = (self.mean - self.centre) * slope + flag, reader.plain_up_to(self.column)
        return (
            self.column,
            self,
            max(self.low, -limit),
            min(self.high, limit),
            self.centre,
            slope,
            gap,
        )

    @staticmethod
    def score_record(
        score: Any, record: Record, prepared: list[Any], reader: RecordReader, unseen: Any
    ) -> Any:
        for name, feature, low, high, centre, slope, gap in prepared:
            x = record[name]
            if (type(x) is float or type(x) is int) and low <= x <= high:
                score = score + (x - centre) * slope
            elif math.isnan(x := feature.read(x, reader, unseen)):
                score = score + gap
            else:
                score = score + (min(max(x, feature.low), feature.high) - centre) * slope
        return score

    def card(self, coef: Floats) -> dict[str, Any]:
        slope, can_fill = coef[0] / self.scale, not math.isnan(self.mean)
        gap = self.standard(np.array(self.mean)) * coef[0] + (coef[1] if self.flags_gaps else 0)
        return {
            "kind": "line",
            "column": self.column,
            "centre": self.centre,
            "range": [self.low, self.high] if self.high < math.inf else None,
            "fill": self.mean if can_fill else None,
            "slope": slope.tolist(),
            "gap": gap.tolist() if can_fill else None,
        }


def _digits(values: list[float]) -> int:
    """Enough to give the distance between any two of the values to a thousandth."""
    finite = [x for x in values if math.isfinite(x)]
    nearest = np.diff(np.unique(finite)).min(initial=math.inf)
    largest = max(map(abs, finite), default=0)
    return int(min(17, max(7, 4 + math.log10(1 + largest / nearest))))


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

    @property
    def group(self) -> str:
        return ":".join(dict.fromkeys(self.factors))

    def terms(self) -> list[str]:
        return [self.column]

    def encode(self, batch: Batch, unseen: Tallies) -> Parts:
        values = np.full(batch.n_rows, 1 / self.scale)
        for name, mean in zip(self.factors, self.means, strict=True):
            values *= np.nan_to_num(batch.columns[name] - mean)
        return [(0, Entries(ABSENT, values, ABSENT))]

    def write_units(self, factors: Floats, zeros: Floats) -> None:
        factors[0] = 1 / self.scale

    def card(self, coef: Floats) -> dict[str, Any]:
        numbers = [
            {"column": name, "centre": mean, "range": None, "fill": mean}
            for name, mean in zip(self.factors, self.means, strict=True)
        ]
        only = {"groups": [], "effect": (coef[0] / self.scale).tolist()}
        return {"kind": "product", "categories": [], "numbers": numbers, "combinations": [only]}


@dataclass
class Indexed(Feature):
    """A LIBSVM file's own columns, as they are: those in `kept`, or else all below `size`."""

    column: str
    size: int
    kept: Any = None  # sorted
    hashes: bool = False  # whether an index from `size` up is hashed to one below
    span: int = 0  # the size that it had, if `kept` are the indices that a stream has used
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
        if self.hashes and columns.max(initial=0) >= (span := self.span or self.size):
            mixed = columns.astype(np.uint32) * np.uint32(2654435769)  # 2^32 / the golden ratio
            hashed = mixed.astype(np.int64) * span >> 32
            columns = np.where(columns < span, columns, hashed.astype(np.int32))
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
