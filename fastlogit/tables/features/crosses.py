"""The effects of columns together."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlogit.data.caching import cached_property
from fastlogit.kernels.runtime.language import ABSENT, Floats, Ints
from fastlogit.kernels.text.entries import Entries
from fastlogit.tables.features.categories import Category
from fastlogit.tables.features.feature import NO_COLUMN, Explained, Feature, unboxed
from fastlogit.tables.features.matrices import Parts
from fastlogit.tables.features.numeric import Number
from fastlogit.tables.reading.batch import Batch, Tallies
from fastlogit.tables.reading.records import Record, RecordReader
from fastlogit.tables.reading.times import DAY


@dataclass
class Cross(Feature):
    """The product of the `numbers`' lines, in a column for each combination of the `categories`."""

    column: str  # its name, such as A:B
    categories: list[Any]  # Category, or Hashed with a list of hashes
    numbers: list[Number]
    kept: Any  # the `combinations` that have a column, sorted
    value: float = 1.0  # as in Category

    @property
    def width(self) -> int:
        return len(self.kept)

    @property
    def inputs(self) -> list[str]:
        return [own.column for own in (*self.categories, *self.numbers)]

    def terms(self) -> list[str]:
        names = [own.terms() for own in self.categories]
        places = np.unravel_index(self.kept, [*map(len, names)] or [1])
        levels = [[own[k] for k in chosen] for own, chosen in zip(names, places, strict=False)]
        lines = [[_distance(own)] * self.width for own in self.numbers]
        return [" × ".join(parts) for parts in zip(*levels, *lines, strict=True)]

    def combinations(self, batch: Batch) -> Ints:
        """A number for each row's levels; negative if one of them has no column."""
        numbers = np.zeros(batch.n_rows, np.int64)
        for category in self.categories:
            ((_, entries),) = category.encode(batch, Tallies())
            is_known = (entries.columns >= 0) & (numbers >= 0)
            numbers = np.where(is_known, numbers * category.width + entries.columns, NO_COLUMN)
        return numbers

    def encode(self, batch: Batch, unseen: Tallies) -> Parts:
        numbers, values = self.combinations(batch), np.full(batch.n_rows, self.value)
        places = np.searchsorted(self.kept[:-1], numbers)
        for number in self.numbers:
            own = batch.columns[number.column]
            values *= number.standard(np.where(np.isnan(own), number.mean, own))
        columns = np.where(self.kept[places] == numbers, places, NO_COLUMN).astype(np.int32)
        return [(0, Entries(columns, values, ABSENT))]

    def write_units(self, factors: Floats, zeros: Floats) -> None:
        factors[: self.width] = self.value * math.prod(own.unit / own.scale for own in self.numbers)

    def explained(self, coef: Floats) -> Explained:
        note = "adds to its columns' own effects. A combination that is not listed adds nothing"
        for own in self.numbers:
            low, high = own.spelled([own.low, own.high])
            note += f". {own.column} is held from {low} to {high}" * math.isfinite(own.low)
        return super().explained(coef)._replace(note=note)

    def is_consistent(self, shared_width: int) -> bool:
        return self.width > 0 and all(own.is_consistent(shared_width) for own in self.categories)

    @cached_property
    def _sizes(self) -> list[int]:
        return [own.width for own in self.categories]

    def prepare(self, coef: Floats, start: int, reader: RecordReader) -> Any:
        effects = map(unboxed, self.value * coef[start : start + self.width])
        return self, dict(zip(self.kept.tolist(), effects, strict=True)), coef, start

    @staticmethod
    def score_record(
        score: Any, record: Record, prepared: list[Any], reader: RecordReader, unseen: Any
    ) -> Any:
        for cross, effects, coef, start in prepared:
            if not all(isinstance(own, Category) for own in cross.categories):
                score = Feature.score_record(score, record, [(cross, coef, start)], reader, unseen)
                continue
            number, product = 0, 1.0
            for own, size in zip(cross.categories, cross._sizes, strict=True):
                value = record[own.column]
                place = own.place_of(reader.text(own.column, value))
                place = own.rare_place if place is None else place
                number = number * size + place if min(number, place) >= 0 else NO_COLUMN
            for own in cross.numbers:
                x = own.mean if math.isnan(x := own.read(record[own.column], reader, {})) else x
                product *= (min(max(x, own.low), own.high) - own.centre) / own.scale
            score = score + product * effects.get(number, 0.0)
        return score

    def card(self, coef: Floats) -> dict[str, Any]:
        def part(feature: Feature, *keys: str) -> dict[str, Any]:
            card = feature.card(np.zeros((feature.width, 1)))
            return {key: card[key] for key in ("column", *keys)}

        effects = self.value / math.prod(own.scale for own in self.numbers) * coef
        groups = np.transpose(np.unravel_index(self.kept, self._sizes or [1]))
        return {
            "kind": "product",
            "categories": [
                part(own, "exact_levels", "levels", "unseen", "labels") for own in self.categories
            ],
            "numbers": [part(own.line, "centre", "range", "fill") for own in self.numbers],
            "combinations": [
                {"groups": own[: len(self.categories)], "effect": effect}
                for own, effect in zip(groups.tolist(), effects.tolist(), strict=True)
            ],
        }


def _distance(number: Number) -> str:
    name = number.column + " (days)" * (number.unit == DAY)
    return f"({name} {-number.centre / number.unit:+.6g})" if number.centre else name
