"""Learns an encoding from tallies of the training rows."""

import collections
import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fastlogit.data.wording import listed, shown
from fastlogit.kernels.runtime.language import Floats
from fastlogit.tables.features import hashing
from fastlogit.tables.features.kinds import (
    CYCLES,
    DAY,
    NONE,
    Category,
    Cycle,
    Feature,
    Hashed,
    Indexed,
    Number,
    Product,
    phases,
)
from fastlogit.tables.features.tallies import (
    LEVEL_BITS,
    TABLE_BITS,
    Counts,
    Extent,
    Moments,
    Tallies,
)
from fastlogit.tables.reading import cells
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.reading.columns import CATEGORY, DATE, INDEXED, NUMBER, TEXT, Column
from fastlogit.tables.schema import kinds

FEW_LEVELS = 50  # up to which none counts as rare
FEWEST_ROWS = 5  # for a level among many to get a column of its own
MANY_LEVELS_VALUE = 0.3  # most of many levels have little effect, so they are held more firmly
FEWEST_TEXTS = 2  # that a word must be in
WORD_VALUE = 0.65  # of a typical word's entry, which sets the length of a text's vector
MOST_PRODUCTS = 5000
MOST_INDEX = 1 << 26
NAMED_TEXT = 1 << 19  # characters in which words are looked for, to name their hashes


def tally(batch: Batch, wanted: list[Column], weight: Floats | None) -> Tallies:
    tallies = Tallies()
    for name, kind, *_ in wanted:
        array = batch.columns[name]
        if kind in (NUMBER, DATE):
            tallies[name] = Moments.of(array, weight)
        if kind == DATE:
            for cycle, names in CYCLES.items():
                tallies[name, cycle] = np.bincount(
                    phases(array, cycle) + 1, minlength=len(names) + 1
                )[1:]
        elif kind == CATEGORY:
            tallies[name] = Counts.of(name, array)
        elif kind == TEXT:
            hashes = hashing.hash_words(array, name, TABLE_BITS).columns
            tallies[name] = Counts.of(name, pa.array(hashes).dictionary_encode())
        elif kind == INDEXED:
            indices = array.flatten().field("index").to_numpy()
            tallies[name] = Extent(int(indices.max(initial=0)) + 1, len(indices))
    return tallies


class Learner:
    """For tests of coefficients, `is_unpenalised` leaves a reference level out, and no centring."""

    def __init__(self, tallies: Tallies, n_rows: int, sample: Batch, is_unpenalised: bool) -> None:
        self.tallies, self.n_rows, self.sample = tallies, n_rows, sample
        self.is_unpenalised = is_unpenalised
        self.notes: list[str] = []
        self.n_entries = 0  # the most that the training rows can have

    def features_of(self, column: Column) -> list[Feature]:
        """None if the column never varies."""
        name, counts = column.name, self.tallies[column.name]
        if column.kind == INDEXED:
            if counts.width > MOST_INDEX:
                raise ValueError(
                    f"The data has the index {counts.width - 1:,}; the limit is {MOST_INDEX - 1:,}."
                )
            self.n_entries += counts.n_entries
            return [Indexed(name, counts.width)]
        if column.kind == TEXT:
            return self._text(name, *counts.merged())
        features = self._category(name, counts) if column.kind == CATEGORY else self._number(column)
        self.n_entries += self.n_rows * len(features) + getattr(counts, "n_gaps", 0)
        return features

    def products(self, features: list[Feature], degree: int) -> list[Feature]:
        numbers = [f for f in features if isinstance(f, Number) and f.unit == 1]
        if (count := math.comb(len(numbers) + degree, degree) - 1) > max(
            MOST_PRODUCTS, len(numbers)
        ) or degree > 20:
            raise ValueError(
                f"Degree {degree} on {len(numbers)} numbers makes {count:,} terms; the limits are "
                f"degree 20 and {MOST_PRODUCTS:,} terms."
            )
        products: list[Feature] = []
        for order in range(2, degree + 1):
            for chosen in itertools.combinations_with_replacement(range(len(numbers)), order):
                powers = [(numbers[j], power) for j, power in collections.Counter(chosen).items()]
                name = " ".join(
                    f"({f.column} {-f.mean:+.6g})" + f"^{k}" * (k > 1) for f, k in powers
                )
                # The root mean square, for independent normal numbers: E z^2k = (2k - 1)!!.
                scale = math.prod(
                    f.scale**k * math.prod(range(1, 2 * k, 2)) ** 0.5 for f, k in powers
                )
                factors = [numbers[j] for j in chosen]
                products.append(
                    Product(name, [f.column for f in factors], [f.mean for f in factors], scale)
                )
        self.n_entries += self.n_rows * len(products)
        return products

    def _number(self, column: Column) -> list[Feature]:
        name, moments = column.name, self.tallies[column.name]
        if not moments.weight or (moments.low == moments.high and not moments.n_gaps):
            return []
        varies = moments.low < moments.high
        mean = moments.mean if varies else moments.low
        scale = varies * math.sqrt(moments.squares / moments.weight) or 1.0
        centre, unit = mean * (not self.is_unpenalised), DAY if column.kind == DATE else 1.0
        features: list[Feature] = [Number(name, mean, centre, scale, bool(moments.n_gaps), unit)]
        for cycle in CYCLES if column.kind == DATE else ():
            if len(seen := np.flatnonzero(self.tallies[name, cycle]).tolist()) > 1:
                reference = Cycle(name, cycle, seen).terms()[0] if self.is_unpenalised else None
                features.append(Cycle(name, cycle, seen[self.is_unpenalised :], reference))
        return features

    def _category(self, name: str, tally: Counts) -> list[Feature]:
        values, counts = tally.merged()
        if not pa.types.is_string(values.type):
            kept = np.sort(values.to_numpy()[counts >= FEWEST_ROWS])
            self.notes.append(f"{name} has too many levels to list, so they are hashed.")
            return [Hashed(name, LEVEL_BITS, False, kept=kept)] if len(kept) else []
        spellings = dict(zip(values.to_pylist(), counts.tolist(), strict=True))
        keeps_case = kinds.case_matters(spellings)
        groups = grouped(spellings, keeps_case)
        if len(groups) < 2:
            return []
        self.notes += merge_notes(name, groups)
        if keeps_case:
            self.notes.append(f"{name} looks like codes, so upper and lower case are kept apart.")
        fewest = FEWEST_ROWS if len(groups) > FEW_LEVELS else 0
        common = sorted(
            (level for level, group in groups.items() if group.total() >= fewest), key=natural
        )
        if not common:
            return []
        places = dict.fromkeys(groups, len(common) - self.is_unpenalised)
        places |= {level: k - self.is_unpenalised for k, level in enumerate(common)}
        labels = [
            cells.tidy(commonest(groups[level])) if level else "(missing)" for level in common
        ]
        reference = f"{name}={labels[0]}" if self.is_unpenalised else None
        if self.is_unpenalised:
            self.notes.append(f"{name} is measured against {shown(labels.pop(0))}.")
        has_rare = len(common) < len(groups)
        return [
            Category(
                name,
                labels + ["(rare)"] * has_rare,
                places,
                len(labels) if has_rare else NONE,
                keeps_case,
                MANY_LEVELS_VALUE if fewest else 1.0,
                reference,
            )
        ]

    def _text(self, name: str, hashes: Any, counts: Floats) -> list[Feature]:
        is_kept = counts >= (FEWEST_TEXTS if self.n_rows > FEW_LEVELS else 1)
        if not is_kept.any():
            return []
        order = np.argsort(hashes.to_numpy()[is_kept])
        kept, counts = hashes.to_numpy()[is_kept][order], counts[is_kept][order]
        self.n_entries += int(counts.sum())
        length = WORD_VALUE * math.sqrt(max(1, counts.sum() / self.n_rows))
        weights = 1 + np.log((1 + self.n_rows) / (1 + counts))  # inverse document frequencies
        return [
            Hashed(name, TABLE_BITS, True, False, kept, weights, length, self._words(name, kept))
        ]

    def _words(self, name: str, kept: Any) -> dict[int, str]:
        strings = self.sample.columns[name]
        strings = strings[: 1 + NAMED_TEXT * len(strings) // max(NAMED_TEXT, strings.nbytes)]
        words = sorted(
            set(hashing.WORD.findall(hashing.spaced(" ".join(map(str, strings.to_pylist())))))
        )
        entries = hashing.hash_words(pa.array(words, pa.string()), name, TABLE_BITS)
        hashes = np.append(entries.columns, -1)[entries.starts[:-1]]
        places = np.searchsorted(kept[:-1], hashes)
        return {int(places[k]): words[k] for k in np.flatnonzero(kept[places] == hashes)}


def grouped(
    spellings: Mapping[str, float], keeps_case: bool
) -> dict[str, collections.Counter[str]]:
    """The spellings of each level, with their counts."""
    groups = collections.defaultdict[str, Any](collections.Counter)
    for text, count in spellings.items():
        groups[cells.level(text, keeps_case)][text] = count
    return groups


def commonest(group: Mapping[str, float]) -> str:
    return min(group, key=lambda text: (-group[text], text))


def natural(level: str) -> tuple[bool, float, str]:
    """Sorts numbers by value, then words, then the gap."""
    is_whole = level.removeprefix("-").isdecimal() and len(level) < 20
    return not level, int(level) if is_whole else math.inf, level


def merge_notes(name: str, groups: Mapping[str, Mapping[str, float]]) -> list[str]:
    merged = [
        " = ".join(map(shown, spellings[:4]))
        for group in groups.values()
        if len(spellings := sorted({text.strip() for text in group})) > 1
    ]
    return [f"In {name}, merged {listed(merged, 5)}."] if merged else []
