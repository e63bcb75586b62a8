"""Learns an encoding from tallies of the training rows."""

import collections
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastlogit.data.wording import shown
from fastlogit.kernels.runtime.language import Floats
from fastlogit.tables.features import words
from fastlogit.tables.features.categories import Category
from fastlogit.tables.features.dates import CYCLES, Cycle, phases
from fastlogit.tables.features.feature import NO_COLUMN, Feature
from fastlogit.tables.features.hashing import Hashed
from fastlogit.tables.features.lists import Embedding, Tags
from fastlogit.tables.features.numeric import Indexed, Number, Product
from fastlogit.tables.features.tallies import LEVEL_BITS, Counts, Moments
from fastlogit.tables.reading import cells
from fastlogit.tables.reading.batch import Batch, Tallies
from fastlogit.tables.reading.columns import (
    CATEGORY,
    DATE,
    EMBEDDING,
    INDEXED,
    NUMBER,
    TAGS,
    TEXT,
    Column,
)
from fastlogit.tables.reading.times import DAY
from fastlogit.tables.schema import levels

FEW_LEVELS = 50  # up to which none counts as rare, so that a list such as states stays whole
FEWEST_ROWS = 5  # for one of many levels to get a column: fewer say little of its effect
MANY_LEVELS_VALUE = 0.3  # most of many levels have little effect: this multiplies their L2 by 11
MOST_PRODUCTS, MOST_DEGREE = 5000, 20  # a slip must not exhaust memory
MOST_UNUSED = 1 << 16  # LIBSVM indices that get a column, so that coefficients go by index


class Recipe(NamedTuple):
    """What the user's options and the penalty ask of the features."""

    has_reference: bool = False  # whether a level is left out and nothing is centred, as tests need
    has_curves: bool = False
    degree: int = 1
    grams: words.Grams = words.Grams()


def tally(batch: Batch, wanted: list[Column], weight: Floats | None, grams: words.Grams) -> Tallies:
    """What `Learner` needs to know of one parsed batch."""
    tallies = Tallies()
    for name, kind, *_ in wanted:
        array = batch.columns[name]
        if kind in (NUMBER, DATE):
            tallies[name] = Moments.of(array, weight)
        if kind == DATE:
            for cycle, names in CYCLES.items():
                counts = np.bincount(phases(array, cycle) + 1, minlength=len(names) + 1)
                tallies[name, cycle] = counts[1:]  # without the gaps
        elif kind == CATEGORY:
            tallies[name] = Counts.of(name, array)
        elif kind == TEXT:
            tallies[name] = words.tally(name, array, grams)
        elif kind == INDEXED:
            tallies[name] = Counts.of(name, array.flatten().field("index").dictionary_encode())
        elif kind == TAGS:
            tallies[name] = Counts.of(name, array.flatten().dictionary_encode())
        elif kind == EMBEDDING:
            places = np.ascontiguousarray(array.T)
            tallies[name] = Tallies({j: Moments.of(own, weight) for j, own in enumerate(places)})
    return tallies


class Learner:
    """Makes features. `is_unpenalised` leaves out reference levels and centring, as tests need."""

    def __init__(self, tallies: Tallies, n_rows: int, sample: Batch, recipe: Recipe) -> None:
        self.tallies, self.n_rows, self.sample = tallies, n_rows, sample
        self.recipe, self.is_unpenalised = recipe, recipe.has_reference
        self.notes: list[str] = []
        self.n_entries = 0  # the most that the training rows can have

    def features_of(self, column: Column) -> list[Feature]:
        """An empty list if the column never varies."""
        name, counts = column.name, self.tallies[column.name]
        if column.kind == INDEXED:
            return self._indexed(name, *counts.merged())
        if column.kind == TEXT:
            texts = self.sample.columns[name]
            feature, count = words.learn(name, counts, self.n_rows, texts, self.recipe.grams)
            self.n_entries += count
            return [feature] if feature else []
        if column.kind == TAGS:
            self.n_entries += int(counts.merged()[1].sum())
            return self._category(column, counts)
        if column.kind == EMBEDDING:
            return self._embedding(name, list(counts.values()))
        features = (
            self._category(column, counts) if column.kind == CATEGORY else self._number(column)
        )
        self.n_entries += self.n_rows * len(features) + getattr(counts, "n_gaps", 0)
        return features

    def products(self, features: list[Feature], degree: int) -> list[Feature]:
        numbers = [f for f in features if isinstance(f, Number) and f.unit == 1]
        count = math.comb(len(numbers) + degree, degree) - 1
        if count > max(MOST_PRODUCTS, len(numbers)) or degree > MOST_DEGREE:
            raise ValueError(
                f"Degree {degree} on {len(numbers)} numbers makes {count:,} terms; the limits are "
                f"degree {MOST_DEGREE} and {MOST_PRODUCTS:,} terms."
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
                factors = [numbers[j].column for j in chosen]
                products.append(Product(name, factors, [numbers[j].mean for j in chosen], scale))
        self.n_entries += self.n_rows * len(products)
        return products

    def _indexed(self, name: str, indices: Any, counts: Floats) -> list[Feature]:
        self.n_entries += int(counts.sum())
        used = np.sort(indices.to_numpy())
        width = int(used.max(initial=0)) + 1
        is_compact = width - len(used) <= max(MOST_UNUSED, len(used))
        return [Indexed(name, width) if is_compact else Indexed(name, len(used), used)]

    def _embedding(self, name: str, places: list[Moments]) -> list[Feature]:
        if all(own.low >= own.high for own in places):
            return []
        means, scales = np.array([own.standard() for own in places]).T
        flags_gaps = min(own.n_gaps for own in places) > 0
        self.n_entries += self.n_rows * (len(places) + flags_gaps)
        return [Embedding(name, means, means * (not self.is_unpenalised), scales, flags_gaps)]

    def _number(self, column: Column) -> list[Feature]:
        name, moments = column.name, self.tallies[column.name]
        if not moments.weight or (moments.low == moments.high and not moments.n_gaps):
            return []
        mean, scale = moments.standard()
        centre, unit = mean * (not self.is_unpenalised), DAY if column.kind == DATE else 1.0
        features: list[Feature] = [Number(name, mean, centre, scale, bool(moments.n_gaps), unit)]
        for cycle in CYCLES if column.kind == DATE else ():
            if len(seen := np.flatnonzero(self.tallies[name, cycle]).tolist()) > 1:
                reference = Cycle(name, cycle, seen).terms()[0] if self.is_unpenalised else None
                features.append(Cycle(name, cycle, seen[self.is_unpenalised :], reference))
        return features

    def _category(self, column: Column, tally: Counts) -> list[Feature]:
        name, (values, counts) = column.name, tally.merged()
        has_reference = self.is_unpenalised and column.kind != TAGS
        if not pa.types.is_string(values.type):
            kept = np.sort(values.to_numpy()[counts >= FEWEST_ROWS])
            self.notes.append(f"{name} has too many levels to list, so they are hashed.")
            return [Hashed(name, LEVEL_BITS, False, kept=kept)] if len(kept) else []
        spellings = dict(zip(values.to_pylist(), counts.tolist(), strict=True))
        keeps_case = levels.case_matters(spellings)
        groups = levels.grouped(spellings, lambda text: cells.level(text, keeps_case, column.codes))
        if len(groups) < 2 - (column.kind == TAGS):
            return []
        self.notes += levels.merge_notes(name, groups)
        if column.codes == ("na",) and groups.keys() & {"na", "NA"}:
            self.notes.append(f"In {name}, NA is read as a code. --missing NA makes it a gap.")
        if keeps_case:
            self.notes.append(f"{name} looks like codes, so upper and lower case are kept apart.")
        fewest = FEWEST_ROWS if len(groups) > FEW_LEVELS else 0
        common = [level for level, group in groups.items() if group.total() >= fewest]
        common.sort(key=natural)
        if not common:
            return []
        places = dict.fromkeys(groups, len(common) - has_reference)
        places |= {level: k - has_reference for k, level in enumerate(common)}
        labels = [cells.tidy(levels.commonest(groups[k])) if k else "(missing)" for k in common]
        reference = f"{name}={labels[0]}" if has_reference else None
        if has_reference:
            self.notes.append(f"{name} is measured against {shown(labels.pop(0))}.")
        has_rare = len(common) < len(groups)
        rare_place = len(labels) if has_rare else NO_COLUMN
        labels += ["(rare)"] * has_rare
        value = MANY_LEVELS_VALUE if fewest else 1.0
        kind = Tags if column.kind == TAGS else Category
        return [kind(name, labels, places, rare_place, keeps_case, value, reference, column.codes)]


def natural(level: str) -> tuple[bool, float, str]:
    """Sorts numbers by value, then words, then the gap."""
    is_whole = level.removeprefix("-").isdecimal() and len(level) < 20
    return not level, int(level) if is_whole else math.inf, level
