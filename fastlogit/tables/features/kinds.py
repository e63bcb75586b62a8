"""How each kind of column becomes columns of the matrix. Model files hold these by field name."""

import calendar
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fastlogit.data.caching import cached_property
from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.kernels.text.entries import Entries
from fastlogit.tables.features import hashing
from fastlogit.tables.features.matrices import Placed, compacted
from fastlogit.tables.features.tallies import Tallies
from fastlogit.tables.reading import cells
from fastlogit.tables.reading.batch import Batch

DAY = 86_400
MOST_SPELLINGS = 10_000  # to remember, beyond two for each level
YES_OR_NO = [("0", "1"), ("false", "true"), ("no", "yes")]
NONE = -1  # the column of what adds nothing to the score
# Each cycle's names. The calendar module's would follow the locale.
CYCLES = {
    "month": [f"{month:02}" for month in range(1, 13)],
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
    "hour": [f"{hour:02}" for hour in range(24)],
}


class Feature:
    column: str
    reference: str | None = None  # the term of a level that was left without a column

    @property
    def width(self) -> int:
        return len(self.terms())

    def terms(self) -> list[str]:
        raise NotImplementedError

    def entries(self, batch: Batch, unseen: Tallies) -> Placed:
        """Also adds to `unseen` the values that training did not meet."""
        raise NotImplementedError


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

    def entries(self, batch: Batch, unseen: Tallies) -> Placed:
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


@dataclass
class Product(Feature):
    """Of powers of numbers' distances from their means."""

    column: str  # the term's name
    factors: list[str]  # a column for each power of it
    means: list[float]
    scale: float

    def terms(self) -> list[str]:
        return [self.column]

    def entries(self, batch: Batch, unseen: Tallies) -> Placed:
        values = np.full(batch.n_rows, 1 / self.scale)
        for name, mean in zip(self.factors, self.means, strict=True):
            values *= np.nan_to_num(batch.columns[name] - mean)
        return [(0, Entries(ABSENT, values, ABSENT))]


@dataclass
class Cycle(Feature):
    """A date's month, weekday or hour."""

    column: str
    cycle: str
    kept: list[int]
    reference: str | None = None

    def terms(self) -> list[str]:
        return [f"{self.column} {self.cycle}={CYCLES[self.cycle][k]}" for k in self.kept]

    @cached_property
    def _columns(self) -> Any:
        table = np.full(len(CYCLES[self.cycle]) + 1, NONE, np.int32)
        table[self.kept] = range(len(self.kept))
        return table

    def entries(self, batch: Batch, unseen: Tallies) -> Placed:
        return [
            (
                0,
                Entries(
                    self._columns[phases(batch.columns[self.column], self.cycle)], ABSENT, ABSENT
                ),
            )
        ]


def phases(seconds: Floats, cycle: str) -> Any:
    """Positions in the cycle, from 0; -1 for a gap."""
    gaps = np.isnan(seconds)
    whole = np.where(gaps, 0, seconds).astype(np.int64)
    if cycle == "month":
        steps = whole.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    else:
        steps = whole // 3600 if cycle == "hour" else whole // DAY + calendar.THURSDAY  # 1970-01-01
    return np.where(gaps, -1, steps % len(CYCLES[cycle]))


@dataclass
class Category(Feature):
    """A column for each common level, and one for all rare and unseen ones if any were rare."""

    column: str
    labels: list[str]
    places: dict[str, int]  # by cells.level, for every level of the training rows
    rare_place: int
    keeps_case: bool
    value: float = 1.0  # of an entry; the smaller, the more firmly a penalty holds the levels
    reference: str | None = None

    def terms(self) -> list[str]:
        return [f"{self.column}={label}" for label in self.labels]

    @cached_property
    def _known(self) -> dict[str, int]:
        """`places`, and other spellings: of yes and no, and any case of a twinless level."""
        for pair in YES_OR_NO:
            if self.places.keys() - {""} == set(pair):
                return {
                    word: self.places[own]
                    for words in YES_OR_NO
                    for word, own in zip(words, pair, strict=True)
                } | self.places
        if not self.keeps_case:
            return self.places
        groups: dict[str, list[int]] = {}
        for level, place in self.places.items():
            groups.setdefault(level.casefold(), []).append(place)
        return {key: group[0] for key, group in groups.items() if len(group) == 1} | self.places

    def place_of(self, text: str) -> int | None:
        if (place := self._spellings.get(text)) is not None:
            return place
        level = cells.level(text, self.keeps_case)
        if level not in self.places and self.keeps_case and level.casefold() not in self.places:
            level = level.casefold()
        place = self._known.get(level)
        if place is not None and len(self._spellings) < 2 * len(self.places) + MOST_SPELLINGS:
            self._spellings[text] = place
        return place

    @cached_property
    def _spellings(self) -> dict[str, int]:
        return dict(self.places)

    def entries(self, batch: Batch, unseen: Tallies) -> Placed:
        coded = batch.columns[self.column]
        texts, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        places = [*map(self.place_of, texts)]
        if None in places:
            is_new = np.array([place is None for place in places])[codes]
            if is_new.any():
                unseen[self.column] = Unseen(int(is_new.sum()), texts[codes[is_new.argmax()]])
            places = [self.rare_place if place is None else place for place in places]
        values = ABSENT if self.value == 1 else np.full(len(codes), self.value)
        return [(0, Entries(np.array(places, np.int32)[codes], values, ABSENT))]


@dataclass
class Hashed(Feature):
    """Levels or words by their hashes: those in `kept`, or without it all, in a shared space."""

    column: str
    bits: int
    is_text: bool
    keeps_case: bool = False
    kept: Any = None  # sorted
    weights: Any = None  # of each kept word
    length: float = 0.0  # to which a cell's vector of words is brought; if 0, each word is 1
    words: Any = None  # by position in `kept`, for those that are known

    @property
    def width(self) -> int:
        return 0 if self.kept is None else len(self.kept)

    def terms(self) -> list[str]:
        words = self.words or {}
        hashes = [] if self.kept is None else self.kept.tolist()
        return [
            f"{self.column}: {words[k]}" if k in words else f"{self.column} #{h}"
            for k, h in enumerate(hashes)
        ]

    @cached_property
    def _columns(self) -> Any:
        """By hash, 1 more than its column: zeros take no memory until they are touched."""
        table = np.zeros(1 << self.bits, np.int32)
        table[self.kept] = np.arange(1, len(self.kept) + 1)
        return table

    def entries(self, batch: Batch, unseen: Tallies) -> Placed:
        array = batch.columns[self.column]
        if self.is_text:
            return [(0, self._words(array))]
        is_coded = pa.types.is_dictionary(array.type)
        hashes = hashing.hash_levels(
            array.dictionary if is_coded else array, self.column, self.bits, self.keeps_case
        )
        hashes = hashes if self.kept is None else self._columns[hashes] - 1
        return [
            (0, Entries(hashes[array.indices.to_numpy()] if is_coded else hashes, ABSENT, ABSENT))
        ]

    def _words(self, strings: Any) -> Entries:
        entries = hashing.hash_words(strings, self.column, self.bits)
        if self.kept is not None:
            entries = compacted(entries._replace(columns=self._columns[entries.columns] - 1))
        if not self.length:
            return entries._replace(values=ABSENT)
        values = 1 + np.log(entries.values)
        if self.weights is not None:
            values *= self.weights[entries.columns]
        rows = np.repeat(np.arange(len(strings)), np.diff(entries.starts))
        values *= self.length / np.sqrt(np.bincount(rows, values**2))[rows]
        return entries._replace(values=values)


@dataclass
class Indexed(Feature):
    """A LIBSVM file's own columns, as they are."""

    column: str
    size: int

    @property
    def width(self) -> int:
        return self.size

    def terms(self) -> list[str]:
        return [*map(str, range(self.size))]

    def entries(self, batch: Batch, unseen: Tallies) -> Placed:
        lists = batch.columns[self.column]
        starts = lists.offsets.to_numpy().astype(np.int64)
        starts -= starts[0]
        columns, values = (field.to_numpy() for field in lists.flatten().flatten())
        if not (is_finite := np.isfinite(values)).all():
            row = int(np.searchsorted(starts, is_finite.argmin(), "right")) - 1
            raise batch.error(
                row, self.column, f"{values[is_finite.argmin()]} is not a finite number"
            )
        if (is_new := (columns >= self.size) | (columns < 0)).any():
            unseen[self.column] = Unseen(int(is_new.sum()), f"index {columns[is_new.argmax()]}")
            columns = np.where(is_new, np.int32(NONE), columns)
        return [(0, Entries(columns, values, starts))]


@dataclass
class Unseen:
    count: int
    example: str

    def __add__(self, other: "Unseen") -> "Unseen":
        return Unseen(self.count + other.count, self.example)
