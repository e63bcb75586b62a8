"""Learns an encoding from tallies of the training rows."""

import collections
import itertools
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastlogit.data.wording import listed
from fastlogit.kernels.runtime.language import Floats
from fastlogit.tables.features import coding, words
from fastlogit.tables.features.crosses import Cross
from fastlogit.tables.features.curves import Curve
from fastlogit.tables.features.dates import CYCLES, Cycle, phases
from fastlogit.tables.features.feature import Feature
from fastlogit.tables.features.hashing import count_empty
from fastlogit.tables.features.lists import Embedding
from fastlogit.tables.features.numeric import Indexed, Number, Product
from fastlogit.tables.features.pilot import Sample
from fastlogit.tables.features.smoothing import smoothed
from fastlogit.tables.features.tallies import Counts, Moments
from fastlogit.tables.reading.batch import NEW_GAP, Batch, Batches, Tallies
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
from fastlogit.tables.schema.schema import Schema

MOST_PRODUCTS, MOST_DEGREE = 5000, 20  # a slip must not exhaust memory
MOST_UNUSED = 1 << 16  # LIBSVM indices that get a column, so that coefficients go by index


class Recipe(NamedTuple):
    """What the user's options and the penalty ask of the features."""

    has_reference: bool = False  # whether a level is left out and nothing is centred, as tests need
    has_curves: bool = False
    degree: int = 1
    grams: words.Grams = words.Grams()
    alpha: float | None = None  # of SGD, whose penalty is that of C = 1 / (alpha * rows)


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
            tallies[name, NEW_GAP] = count_empty(array)
        elif kind == INDEXED:
            tallies[name] = Counts.of(name, array.flatten().field("index").dictionary_encode())
        elif kind == TAGS:
            tallies[name] = Counts.of(name, array.flatten().dictionary_encode())
        elif kind == EMBEDDING:
            places = np.ascontiguousarray(array.T)
            tallies[name] = Tallies({j: Moments.of(own, weight) for j, own in enumerate(places)})
    return tallies


class Learner:
    """Makes the features of a table's columns."""

    def __init__(self, tallies: Tallies, n_rows: int, schema: Schema, recipe: Recipe) -> None:
        self.tallies, self.n_rows, self.schema = tallies, n_rows, schema
        self.recipe, self.is_unpenalised = recipe, recipe.has_reference
        self.notes: list[str] = []
        self.n_entries = 0  # the most that the training rows can have

    def features_of(self, column: Column) -> list[Feature]:
        """An empty list if the column never varies."""
        name, counts = column.name, self.tallies[column.name]
        if column.kind == INDEXED:
            return self._indexed(name, *counts.merged())
        if column.kind == TEXT:
            texts = self.schema.sample.columns[name]
            feature, count = words.learn(name, counts, self.n_rows, texts, self.recipe.grams)
            self.n_entries += count
            return [replace(feature, had_gaps=self.tallies[name, NEW_GAP] > 0)] if feature else []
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

    def with_curves(
        self, features: list[Feature], values: dict[str, Floats], sample: Sample
    ) -> list[Feature]:
        """`values` is the sample of each number."""
        places = [k for k, f in enumerate(features) if isinstance(f, Number) and f.column in values]
        lines: list[Any] = [features[k] for k in places]
        curves = smoothed(lines, self.tallies, values, sample, self.schema.signs)
        if self.recipe.alpha:  # smaller columns make up for a weaker penalty
            scale = min(1, math.sqrt(self.recipe.alpha * self.n_rows))
            curves = [
                replace(f, basis=f.basis * scale) if isinstance(f, Curve) else f for f in curves
            ]
        self.n_entries += self.n_rows * sum(own.n_entries - 1 for own in curves)
        chosen = dict(zip(places, curves, strict=True))
        return [chosen.get(k, own) for k, own in enumerate(features)]

    def cross(self, names: list[str], features: list[Feature], batches: Batches) -> Cross:
        """Of the columns' own features. It takes a pass to count the combinations."""
        name, own = ":".join(names), {each.column: each for each in reversed(features)}
        kinds = {column.name: column.kind for column in self.schema.features}
        if others := [n for n in names if n not in own or kinds[n] not in (CATEGORY, NUMBER, DATE)]:
            raise ValueError(
                f"{name} cannot be crossed: the model uses {listed(others)} as no category, number "
                "or date. For pairs of words, use --ngrams 2."
            )
        lines = [each.line for n in names if isinstance(each := own[n], Number)]
        cross = Cross(name, [own[n] for n in names if kinds[n] == CATEGORY], lines, None)
        found, counts = batches.sum(_combinations, self.schema.without_sample(), cross).merged()
        is_many = len(found) > coding.FEW_LEVELS
        cross.kept = np.sort(found.to_numpy()[counts >= coding.FEWEST_ROWS * is_many])
        cross.value = coding.MANY_LEVELS_VALUE if is_many else 1.0
        if not len(cross.kept):
            raise ValueError(f"{name} cannot be crossed: no combination of levels has enough rows.")
        self.n_entries += self.n_rows
        return cross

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
        order, reference = (
            self.schema.orders.get(column.name, ()),
            self.schema.references.get(column.name),
        )
        return coding.learn(column, tally, order, reference, self.is_unpenalised, self.notes)


def _combinations(batch: Batch, schema: Schema, cross: Cross) -> Counts:
    numbers = cross.combinations(schema.binding.parse(batch))
    return Counts.of(cross.column, pa.array(numbers[numbers >= 0]).dictionary_encode())
