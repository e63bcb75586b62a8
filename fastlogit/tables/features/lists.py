"""Features of columns whose cells are lists."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.kernels.text.entries import Entries
from fastlogit.tables.features.categories import Category
from fastlogit.tables.features.feature import Feature, unboxed
from fastlogit.tables.features.matrices import Parts
from fastlogit.tables.reading import lists
from fastlogit.tables.reading.batch import NEW_GAP, Batch, Tallies, Unseen
from fastlogit.tables.reading.records import Record, RecordReader


@dataclass
class Embedding(Feature):
    """As a `Number` for each place in the lists, with one flag for a list that is missing."""

    column: str
    means: Floats
    centres: Floats
    scales: Floats
    flags_gaps: bool

    @property
    def n_entries(self) -> int:
        return len(self.means)

    def terms(self) -> list[str]:
        names = [f"{self.column}[{j}]" for j in range(len(self.means))]
        return names + [f"{self.column} is missing"] * self.flags_gaps

    def _scores(self, values: Floats) -> Floats:
        gaps = np.isnan(values)
        scores = (np.where(gaps, self.means, values) - self.centres) / self.scales
        return np.c_[scores, gaps.all(axis=1)] if self.flags_gaps else scores

    def encode(self, batch: Batch, unseen: Tallies) -> Parts:
        scores = self._scores(values := batch.columns[self.column])
        if not self.flags_gaps and (count := int(np.isnan(values).all(axis=1).sum())):
            unseen[self.column] = Unseen(count, None, NEW_GAP)
        return [(j, Entries(ABSENT, own, ABSENT)) for j, own in enumerate(scores.T)]

    def write_units(self, factors: Floats, zeros: Floats) -> None:
        size = len(self.means)
        factors[:size], zeros[:size] = 1 / self.scales, -self.centres / self.scales

    def is_consistent(self, shared_width: int) -> bool:
        return self.means.shape == self.centres.shape == self.scales.shape == (len(self.means),)

    def prepare(self, coef: Floats, start: int, reader: RecordReader) -> Any:
        return self, coef[start : start + self.width]

    @staticmethod
    def score_record(
        score: Any, record: Record, prepared: list[Any], reader: RecordReader, unseen: Any
    ) -> Any:
        for feature, coef in prepared:
            values = reader.batch(record, feature.inputs).columns[feature.column]
            score = score + unboxed(feature._scores(values)[0] @ coef)
        return score

    def card(self, coef: Floats) -> dict[str, Any]:
        size = len(self.means)
        return {
            "kind": "embedding",
            "column": self.column,
            "centres": self.centres.tolist(),
            "fills": self.means.tolist(),
            "slopes": (coef[:size] / self.scales[:, None]).tolist(),
            "empty": coef[size:].sum(axis=0).tolist(),
        }


@dataclass
class Tags(Category):
    """As a category, of which a row may have any number of levels."""

    can_be_dense = False
    explained = Feature.explained
    prepare = Feature.prepare
    score_record = staticmethod(Feature.score_record)

    def encode(self, batch: Batch, unseen: Tallies) -> Parts:
        tags = batch.columns[self.column]
        entries = self._entries(tags.flatten().dictionary_encode(), unseen)
        return [(0, entries._replace(starts=lists.starts(tags)))]

    card = Feature.card
