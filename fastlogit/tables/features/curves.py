"""A number as a line plus a piecewise-linear curve."""

import bisect
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlogit.data.caching import cached_property
from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.kernels.text.entries import Entries
from fastlogit.tables.features.feature import NO_COLUMN, Explained, unboxed
from fastlogit.tables.features.matrices import Parts
from fastlogit.tables.features.numeric import Number
from fastlogit.tables.reading.batch import Batch, Tallies
from fastlogit.tables.reading.records import Record, RecordReader


@dataclass
class Curve(Number):
    """The columns of a `Number`, and then some that are straight between knots and flat beyond.

    The number's `low` and `high` are knots, so the whole effect is straight between knots too.
    """

    knots: Any = None  # rising
    basis: Any = None  # for each knot, the value of each further column

    @property
    def width(self) -> int:
        return 1 + self.flags_gaps + self.basis.shape[1]

    @property
    def n_entries(self) -> int:
        return 1 + len(self._pieces[0])

    def terms(self) -> list[str]:
        return super().terms() + [f"{self.column} bend {k + 1}" for k in range(self.basis.shape[1])]

    @cached_property
    def _pieces(self) -> tuple[Any, Floats, Floats]:
        """By a row's entry and its segment: the column, and its value at the start and its rise."""
        start, end = self.basis[:-1], self.basis[1:]
        is_used = (start != 0) | (end != 0)
        order = np.argsort(~is_used, axis=1, kind="stable")[:, : is_used.sum(axis=1).max()]
        used, start, rise = (
            np.take_along_axis(x, order, 1).T for x in (is_used, start, end - start)
        )
        return np.where(used, order.T, NO_COLUMN).astype(np.int32), start.copy(), rise.copy()

    def encode(self, batch: Batch, unseen: Tallies) -> Parts:
        parts, values = super().encode(batch, unseen), batch.columns[self.column]
        segments, shares = located(np.where(np.isnan(values), self.mean, values), self.knots)
        for columns, start, rise in zip(*self._pieces, strict=True):
            own = start.take(segments) + shares * rise.take(segments)
            parts.append((1 + self.flags_gaps, Entries(columns.take(segments), own, ABSENT)))
        return parts

    def is_consistent(self, shared_width: int) -> bool:
        return self.basis.ndim == 2 and len(self.basis) == len(self.knots) > 1

    def heights(self, coef: Floats) -> tuple[Floats, Floats, Floats]:
        line = np.multiply.outer(self.standard(self.knots), coef[0])
        heights = line + self.basis @ coef[1 + self.flags_gaps : self.width]
        (segment,), (share,) = located(np.array([self.mean]), self.knots)
        usual = heights[segment] + share * (heights[segment + 1] - heights[segment])
        return self.knots, heights, usual + (coef[1] if self.flags_gaps else 0)

    def explained(self, coef: Floats) -> Explained:
        _, heights, gap = self.heights(coef)
        flag = coef[1 : 1 + self.flags_gaps]
        usual, names = gap - flag.sum(axis=0), self.spelled([*self.knots, self.mean])
        return Explained(
            [f"{self.column} at {name}" for name in names[:-1]] + super().terms()[1:],
            np.r_[heights - usual, flag],
            usual,
            "is straight between these values and flat beyond them. It is compared with its mean, "
            f"{names[-1]}, which also fills a gap",
        )

    def prepare(self, coef: Floats, start: int, reader: RecordReader) -> Any:
        knots, heights, gap = self.heights(coef[start : start + self.width])
        slopes = (np.diff(heights, axis=0).T / np.diff(knots)).T
        flat = np.zeros_like(heights[:1])
        pieces = zip(
            np.r_[knots[0], knots].tolist(),
            np.r_[heights[:1], heights],
            np.r_[flat, slopes, flat],
            strict=True,
        )
        pieces_by_place = [
            (knot, unboxed(height), unboxed(slope)) for knot, height, slope in pieces
        ]
        return (
            self.column,
            self,
            reader.plain_up_to(self.column),
            knots.tolist(),
            pieces_by_place,
            unboxed(gap),
        )

    @staticmethod
    def score_record(
        score: Any, record: Record, prepared: list[Any], reader: RecordReader, unseen: Any
    ) -> Any:
        for name, feature, limit, knots, pieces, gap in prepared:
            x = record[name]
            is_plain = (type(x) is float or type(x) is int) and abs(x) <= limit
            if is_plain or not math.isnan(x := feature.read(x, reader, unseen)):
                knot, height, slope = pieces[bisect.bisect(knots, x)]
                score = score + (height + (x - knot) * slope)
            else:
                score = score + gap
        return score

    def card(self, coef: Floats) -> dict[str, Any]:
        knots, heights, gap = (each.tolist() for each in self.heights(coef))
        return {
            "kind": "curve",
            "column": self.column,
            "knots": knots,
            "heights": heights,
            "gap": gap,
        }


def located(values: Floats, knots: Floats) -> tuple[Any, Floats]:
    """Each value's segment, and how far along it the value lies, from 0 to 1."""
    positions = np.interp(values, knots, np.arange(len(knots), dtype=float))
    segments = np.minimum(positions.astype(np.intp), len(knots) - 2)
    return segments, positions - segments
