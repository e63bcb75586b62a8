"""What every kind of feature provides. Model files hold each kind's fields by name."""

from typing import Any, NamedTuple

import numpy as np

from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.tables.features.matrices import Parts
from fastlogit.tables.reading.batch import Batch, Tallies
from fastlogit.tables.reading.records import Record, RecordReader

NO_COLUMN = -1  # in place of a column, for a value that adds nothing to the score


class Explained(NamedTuple):
    """A feature's effect as a summary states it. The last axis of each array is by model."""

    terms: list[str]
    values: Floats  # for each term
    constant: Floats  # that the intercept gains
    note: str = ""  # what else a score needs; it continues a sentence that the column's name begins


class Feature:
    """Some adjacent columns of the matrix. A kind must define `terms` and `encode`."""

    column: str  # of the table
    reference: str | None = None  # the name of a level that was left without a column
    is_shared = False  # True if its columns are the first, which such features share
    can_be_dense = True  # False if `encode` may give a row several entries in one part

    @property
    def width(self) -> int:
        return len(self.terms())

    @property
    def group(self) -> str:
        """The name under which its effect is explained."""
        return self.column

    @property
    def n_entries(self) -> int:
        """That a row has as a rule, if it can be dense."""
        return 1

    @property
    def inputs(self) -> list[str]:
        """The table's columns that it reads."""
        return [self.column]

    def terms(self) -> list[str]:
        """A name for each of its columns."""
        raise NotImplementedError

    def encode(self, batch: Batch, unseen: Tallies) -> Parts:
        """Its entries for a parsed batch. Values that training did not meet go in `unseen`."""
        raise NotImplementedError

    def write_units(self, factors: Floats, zeros: Floats) -> None:
        """Fill in its share of `Encoding.units`, if that is not ones and zeros."""

    def explained(self, coef: Floats) -> Explained:
        """Of its own coefficients, which have a column for each model."""
        factors, zeros = np.ones(self.width), np.zeros(self.width)
        self.write_units(factors, zeros)
        return Explained(self.terms(), factors[:, None] * coef, zeros @ coef)

    def effects(self, batch: Batch, coef: Floats, unseen: Tallies) -> Floats:
        """What it adds to each row's scores. Its own coefficients are the first of `coef`."""
        sums = np.zeros((batch.n_rows, *coef.shape[1:]))
        for offset, (columns, values, starts) in self.encode(batch, unseen):
            columns = np.zeros(batch.n_rows, np.intp) if columns is ABSENT else columns
            factors = (columns >= 0) * (1.0 if values is ABSENT else values)
            own = (coef[offset + columns.clip(0)].T * factors).T
            if starts is ABSENT:
                sums += own
            else:
                np.add.at(sums, np.repeat(np.arange(batch.n_rows), np.diff(starts)), own)
        return sums

    def is_consistent(self, shared_width: int) -> bool:
        """Whether fields that came from a file keep `encode` inside the matrix."""
        return True

    def prepare(self, coef: Floats, start: int, reader: RecordReader) -> Any:
        """What `score_record` needs of this feature, whose first coefficient is coef[start]."""
        return self, coef, start

    @staticmethod
    def score_record(
        score: Any, record: Record, prepared: list[Any], reader: RecordReader, unseen: Any
    ) -> Any:
        """`score` plus the effects of the `prepared` features: a float, or one for each class.

        One call serves all features of a kind, because a call costs as much as scoring a field.
        This default encodes a batch of one row, which needs no more code, but is slow.
        """
        batch = reader.batch(record, {name for feature, *_ in prepared for name in feature.inputs})
        for feature, coef, start in prepared:
            score = score + unboxed(feature.effects(batch, coef[start:], unseen)[0])
        return score

    def card(self, coef: Floats) -> dict[str, Any]:
        """Its term of a scorecard (docs/export.md). `coef` has a column for each model."""
        raise ValueError(
            f"Column {self.column!r} cannot be exported, because it holds text, tags, hashed "
            "levels or LIBSVM features. Fit again with that column in --drop."
        )


def unboxed(effect: Any) -> Any:
    """A NumPy scalar as a Python float, which adds faster. An array stays as it is."""
    return effect if effect.ndim else float(effect)
