"""Scores one row in microseconds: each number is a product, and each category a look-up."""

import datetime
import math
import numbers
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fastlogit.data.wording import shown
from fastlogit.kernels.runtime.language import ABSENT
from fastlogit.tables.features.kinds import MOST_SPELLINGS, NONE, Category, Feature, Number
from fastlogit.tables.features.tallies import Tallies
from fastlogit.tables.predictor import Predictor
from fastlogit.tables.reading import cells
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.reading.columns import (
    DATE,
    INDEXED,
    LARGEST_NUMBER,
    NUMBER,
    Column,
    as_strings,
)
from fastlogit.tables.schema.binding import Finder


class RowScorer:
    """Effects are floats for one model and arrays for several, so one sum serves both."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.unseen = predictor, dict[str, int]()
        encoding, estimator = predictor.encoding, predictor.estimator
        self.coef = estimator.coef[0] if len(estimator.coef) == 1 else estimator.coef.T
        self.intercept: Any = (
            float(estimator.intercept[0]) if self.coef.ndim == 1 else estimator.intercept
        )
        self.columns = {column.name: column for column in encoding.columns}
        self.missing = {mark.strip().lower() for mark in predictor.missing}
        self.sentinels = {cells.number(mark, ".") for mark in self.missing if cells.is_number(mark)}
        self.numbers: list[tuple[str, float, Any, type | None]] = []
        self.gaps: dict[str, Any] = {}
        self.levels: list[tuple[str, dict[Any, Any]]] = []
        self.categories: dict[str, tuple[int, Category]] = {}
        self.others: list[tuple[int, Feature]] = []
        for start, feature in zip(encoding.places, encoding.features, strict=False):
            name = feature.column
            if isinstance(feature, Number):
                slope = self._effect(start) / feature.scale
                is_plain = self.columns[name].kind == NUMBER and not self.sentinels
                self.numbers.append((name, feature.centre, slope, float if is_plain else None))
                self.gaps[name] = (feature.mean - feature.centre) * slope + (
                    self._effect(start + 1) if feature.flags_gaps else 0.0
                )
            elif isinstance(feature, Category):
                self.levels.append((name, {}))
                self.categories[name] = start, feature
            else:
                self.others.append((start, feature))
        self.other_names = {
            name for _, f in self.others for name in getattr(f, "factors", [f.column])
        }
        classes = predictor.target.classes
        self.labels: Any = None if classes is None else classes.tolist()
        self.names = predictor.probability_names
        self.is_logistic = len(self.names) == 2 and estimator.loss == "log_loss"

    def predict(self, row: Mapping[Any, Any]) -> dict[str, Any]:
        score = self.intercept
        try:
            for name, centre, slope, plain in self.numbers:
                value = row[name]
                if (
                    plain
                    and (type(value) is int or type(value) is float)
                    and -LARGEST_NUMBER <= value <= LARGEST_NUMBER
                ):
                    score = score + (value - centre) * slope
                else:
                    score = score + self._odd_number(name, value, centre, slope)
            for name, effects in self.levels:
                value = row[name]
                effect = effects.get(value) if type(value) is str else None
                score = score + (
                    self._new_level(name, value, effects) if effect is None else effect
                )
            if self.others:
                score = score + self._rest(row)
        except KeyError:
            return self.predict(self._renamed(row))
        if self.is_logistic:
            odds = math.exp(-abs(score))
            likely, unlikely = 1 / (1 + odds), odds / (1 + odds)
            no, yes = self.names
            if score > 0:
                return {"prediction": self.labels[1], no: unlikely, yes: likely}
            return {"prediction": self.labels[0], no: likely, yes: unlikely}
        scores = np.array(score, float).reshape(1, -1)
        (choice,) = self.predictor.decide(scores).tolist()
        shares = self.predictor.estimator.probabilities(scores)[0].tolist() if self.names else []
        return {
            "prediction": self.labels[choice] if self.labels else choice,
            **dict(zip(self.names, shares, strict=True)),
        }

    def _effect(self, place: int) -> Any:
        return float(self.coef[place]) if self.coef.ndim == 1 else self.coef[place]

    def _renamed(self, row: Mapping[Any, Any]) -> dict[str, Any]:
        if any(column.kind == INDEXED for column in self.columns.values()):
            return {name: dict(row) for name in self.columns}
        keys = list(row.keys())
        finder = Finder(
            [
                f"column{k}"
                if isinstance(k, int) and not self.predictor.encoding.by_name
                else str(k)
                for k in keys
            ],
            "The row",
        )
        return {
            name: row[keys[place]] for name, place in finder.all_named(list(self.columns)).items()
        }

    def _text(self, value: Any) -> str:
        text = "" if value is None else str(value)
        if isinstance(value, float | np.floating | bytes | datetime.date | datetime.time):
            text = as_strings(pa.array([value], from_pandas=True), "")[0].as_py()
        return "" if self.missing and text.strip().lower() in self.missing else text

    def _value(self, column: Column, value: Any) -> float:
        """A number or a date; NaN for a gap."""
        try:
            if isinstance(value, numbers.Real) and column.kind == NUMBER:
                number = float(value)
            else:
                number = self._read(column, value)
            if abs(number) > LARGEST_NUMBER:
                raise ValueError("is infinite or too large")
        except (ValueError, OverflowError) as error:
            raise ValueError(f"Column {column.name!r}: {shown(value)} {error}.") from None
        return math.nan if number in self.sentinels else number

    def _read(self, column: Column, value: Any) -> float:
        if isinstance(value, datetime.timedelta):
            return value.total_seconds()
        if isinstance(value, bool | np.bool_) and column.kind == NUMBER:
            return float(value)
        text = self._text(value)
        if not isinstance(value, str):
            return column._replace(decimal=".").read_cell(text)
        if column.decimal == "," and "." in text and cells.is_ambiguous(text):
            raise ValueError("could have a decimal point or a thousands point: pass a number")
        return column.read_cell(text)

    def _odd_number(self, name: str, value: Any, centre: float, slope: Any) -> Any:
        number = self._value(self.columns[name], value)
        if math.isnan(number) and np.isnan(self.gaps[name]).any():
            raise ValueError(f"Column {name!r}: this model cannot fill a gap.")
        return self.gaps[name] if math.isnan(number) else (number - centre) * slope

    def _new_level(self, name: str, value: Any, effects: dict[Any, Any]) -> Any:
        (start, feature), text = self.categories[name], self._text(value)
        if (effect := effects.get(text)) is not None:
            return effect
        known = feature.place_of(text)
        place = feature.rare_place if known is None else known
        effect = 0.0 if place == NONE else feature.value * self._effect(start + place)
        if known is None:
            self._count_unseen(name, value)
        elif len(effects) < len(feature.places) + MOST_SPELLINGS:
            effects[text] = effect
        return effect

    def _count_unseen(self, name: str, value: Any) -> None:
        self.unseen[name] = self.unseen.get(name, 0) + 1
        if self.unseen[name] == 1:
            warnings.warn(
                f"{name} has a value not seen in training, {shown(value)}. unseen_ counts any "
                "more.",
                stacklevel=5,
            )

    def _rest(self, row: Mapping[Any, Any]) -> Any:
        """The features that have no shortcut, from a batch of one row."""
        parsed = {name: self._parsed(self.columns[name], row[name]) for name in self.other_names}
        batch, unseen = Batch(parsed, [1], "The data"), Tallies()
        score: Any = 0.0
        for start, feature in self.others:
            for offset, (columns, values, _) in feature.entries(batch, unseen):
                columns = np.zeros(1, int) if columns is ABSENT else columns
                used = columns >= 0
                effects = self.coef[start + offset + columns[used]]
                score = score + (
                    effects.sum(axis=0) if values is ABSENT else values[used] @ effects
                )
        for name, new in unseen.items():
            self._count_unseen(name, new.example)
        return float(score) if self.coef.ndim == 1 else score

    def _parsed(self, column: Column, value: Any) -> Any:
        if column.kind in (NUMBER, DATE):
            return np.array([self._value(column, value)])
        if column.kind == INDEXED:
            pairs = [{"index": int(index), "value": float(x)} for index, x in value.items()]
            return pa.array(
                [pairs], pa.list_(pa.struct({"index": pa.int32(), "value": pa.float64()}))
            )
        return pa.array([self._text(value)], pa.string())
