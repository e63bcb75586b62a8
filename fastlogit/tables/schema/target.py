"""The column to predict, and the rows' weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fastlogit.data.caching import cached_property
from fastlogit.data.wording import listed, shown
from fastlogit.kernels.runtime.language import Floats
from fastlogit.tables.features import learning
from fastlogit.tables.reading import cells, columns
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.schema import kinds
from fastlogit.tables.schema.binding import Binding

MOST_CLASSES = 1000


@dataclass
class Target:
    name: str
    classes: Any  # None for a number
    keeps_case: bool = False

    @classmethod
    def learn(cls, name: str, spellings: Mapping[str, float], kind: Any, notes: list[str]) -> Self:
        """`kind` is None for a file; a frame's labels keep their Arrow type and spelling."""
        advice = " To predict a number, use --estimator sgd-regressor."
        if not all(isinstance(text, str) for text in spellings):
            raise ValueError(f"The target {name!r} has over {MOST_CLASSES:,} values.{advice}")
        keeps_case = kinds.case_matters(spellings)
        groups: dict[Any, dict[str, float]] = {}
        for text, count in spellings.items():
            groups.setdefault(_key(text, keeps_case), {})[text] = count
        numbers = [key for key in groups if isinstance(key, float)]
        n_rows = sum(spellings.values())
        n_words = n_rows - sum(sum(groups[key].values()) for key in numbers)
        if len(numbers) > 1 and n_words <= max(1, 0.01 * n_rows):
            groups = {key: groups[key] for key in numbers}  # `encode` then names the stray's row
        if len(groups) > min(MOST_CLASSES, max(20, n_rows / 2)) or (
            len(groups) > 2 and any(key % 1 for key in numbers)
        ):
            raise ValueError(
                f"The target {name!r} has {len(groups):,} different values, which do not look like "
                f"classes.{advice}"
            )
        if len(groups) < 2:
            raise ValueError(
                f"The target {name!r} needs at least 2 classes, but has only "
                f"{listed([*map(shown, spellings)])}."
            )
        notes += learning.merge_notes(name, groups)
        labels = {key: learning.commonest(group) for key, group in groups.items()}
        if kind is not None and (
            pa.types.is_string(kind) or not (pa.types.is_boolean(kind) or numbers)
        ):
            classes = np.array(sorted(labels.values()), object)
        elif kind is not None:
            classes = np.sort(pa.array(labels.values()).cast(kind).to_numpy(zero_copy_only=False))
            classes = classes if classes.dtype != object else classes.astype(float)
        elif len(numbers) == len(groups):
            is_whole = not any(key % 1 or abs(key) > 2**53 for key in numbers)
            classes = np.array(sorted(numbers), np.int64 if is_whole else float)
        else:
            classes = np.array([cells.tidy(labels[key]) for key in sorted(groups, key=str)], object)
        return cls(name, classes, keeps_case)

    @property
    def column(self) -> columns.Column:
        return columns.Column(
            self.name, columns.NUMBER if self.classes is None else columns.CATEGORY
        )

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {
            _key(str(label), self.keeps_case): k for k, label in enumerate(self.classes.tolist())
        }

    def could_be(self, array: Any) -> bool:
        """Whether a column holds this target, as far as its values show."""
        if self.classes is None:
            return True
        counts = kinds.spellings(array, self.name)
        known = sum(n for text, n in counts.items() if _key(text, self.keeps_case) in self._numbers)
        return 2 * known >= sum(counts.values())

    def label_of(self, spelling: Any) -> Any:
        number = self._numbers.get(_key(str(spelling), self.keeps_case))
        if number is None:
            raise ValueError(
                f"{shown(spelling)} is not among the classes "
                f"{listed([*map(shown, self.classes.tolist())])}."
            )
        return self.classes.tolist()[number]

    def encode(self, batch: Batch, advice: str = "") -> Floats:
        """The class numbers or the values of a parsed batch's `labelled` rows."""
        array = batch.columns[self.name]
        if self.classes is None:
            return array
        texts = array.dictionary.to_pylist()
        numbers = np.array(
            [self._numbers.get(_key(text, self.keeps_case), -1) for text in texts], float
        )
        target = numbers[array.indices.to_numpy()]
        if len(target) and target.min() < 0:
            place, known = int(target.argmin()), listed([*map(shown, self.classes.tolist())])
            raise batch.error(
                place,
                self.name,
                f"{shown(array[place].as_py())} is not among the classes {known}{advice}",
            )
        return target


def _key(text: str, keeps_case: bool) -> Any:
    if len(text) < 16 or "." in text:  # longer whole numbers are codes, which floats could merge
        try:
            return (
                cells.number(text, "," if "," in text else ".")
                if cells.is_number(text)
                else cells.level(text, keeps_case)
            )
        except ValueError:
            pass
    return cells.level(text, keeps_case)


def usable(batch: Batch, binding: Binding, name: str, weight: str | None = None) -> Batch:
    """Of a batch as it was read: the rows that have a target and some weight, parsed."""
    column = next(each for each in binding.columns if each.name == name)
    batch = binding.parse(_labelled(binding.select(batch), column))
    values = weights(batch, weight)
    return batch if values is None else batch.where(values > 0)


def _labelled(batch: Batch, column: columns.Column) -> Batch:
    array = columns.parse(batch, column, batch.columns[column.name])
    if column.kind == columns.NUMBER:
        has_target = ~np.isnan(array)
    else:
        is_label = [bool(cells.level(text)) for text in array.dictionary.to_pylist()]
        has_target = np.array(is_label, bool)[array.indices.to_numpy()]
    return batch._replace(columns=batch.columns | {column.name: array}).where(has_target)


def weights(batch: Batch, name: str | None) -> Floats | None:
    """Of a parsed batch."""
    if name is None:
        return None
    values = batch.columns[name]
    if not (is_sound := values >= 0).all():
        raise batch.error(int(is_sound.argmin()), name, "a weight must be a number, 0 or more")
    return values
