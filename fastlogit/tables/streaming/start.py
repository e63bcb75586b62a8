"""The untrained model of a stream, from its first rows."""

import dataclasses
import functools
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastlogit.data import labels
from fastlogit.data import parameters as allow
from fastlogit.data.wording import counted, listed
from fastlogit.kernels.runtime.language import ABSENT, Floats, Ints
from fastlogit.model.saved import SavedEstimator
from fastlogit.sgd.online import OnlineLearner
from fastlogit.sgd.spec import SGDSpec
from fastlogit.sgd.state import SGDState
from fastlogit.tables.features import smoothing
from fastlogit.tables.features.curves import Curve
from fastlogit.tables.features.dates import CYCLES, Cycle
from fastlogit.tables.features.encoding import Encoding
from fastlogit.tables.features.feature import Feature
from fastlogit.tables.features.hashed_crosses import Bins, HashedCross
from fastlogit.tables.features.hashing import Hashed
from fastlogit.tables.features.lists import Embedding
from fastlogit.tables.features.narrowing import narrowed
from fastlogit.tables.features.numeric import Indexed, Number
from fastlogit.tables.features.tallies import Counts, Moments
from fastlogit.tables.features.words import Grams
from fastlogit.tables.predictor import Predictor
from fastlogit.tables.reading import cells
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.reading.columns import (
    CATEGORY,
    DATE,
    EMBEDDING,
    HASHED,
    INDEXED,
    NUMBER,
    TAGS,
    TEXT,
    Column,
    parse,
)
from fastlogit.tables.reading.table import Reading, Table
from fastlogit.tables.reading.times import DAY
from fastlogit.tables.schema import formats, kinds
from fastlogit.tables.schema.levels import YES_OR_NO, case_matters
from fastlogit.tables.schema.schema import Roles, Schema
from fastlogit.tables.schema.target import Target, weights
from fastlogit.tables.spec import ALLOWED
from fastlogit.tables.streaming import clock

MOST_BITS, USUAL_BITS = 30, 22
MOST_WEIGHT_BITS = 26  # of all classes' hashes together, by default
USUAL_STEP, STEP_RATIO, MOST_TRIALS = 0.01, 2, 6
OUTER_KNOTS = 4.0 ** np.arange(-1, 6)  # beyond the first rows' inliers, in their ranges
MOST_EXACT_BINS, N_BINS = 64, 12  # of a crossed number
ONE_PASS = SGDSpec(
    loss="log_loss",
    penalty="elasticnet",
    learning_rate="adagrad",
    shuffle=False,
    tol=None,
    multi_class="softmax",
)
_ALLOWED = {name: ALLOWED[name] for name in Grams._fields} | {
    "bits": allow.number(f"from 1 to {MOST_BITS}", lambda x: 1 <= x <= MOST_BITS, Integral)
    | allow.NONE,
    "passes": allow.POSITIVE_COUNT,
}


class StreamOptions(NamedTuple):
    bits: Any = None  # None suits it to the number of classes
    classes: Any = None
    eta0: float | None = None  # None takes what does best on the first rows
    alpha: float = 0.0
    l1_ratio: float = 0.0
    ngrams: int = 1
    char_ngrams: int = 0
    passes: int = 1

    def check(self) -> None:
        allow.check_parameters(self, _ALLOWED, "stream")
        self.params(USUAL_STEP if self.eta0 is None else self.eta0)

    def params(self, eta0: float) -> dict[str, Any]:
        return dataclasses.replace(
            ONE_PASS, eta0=eta0, alpha=self.alpha, l1_ratio=self.l1_ratio
        ).params


class Start(NamedTuple):
    predictor: Predictor
    # By column that the first rows leave empty or constant: its `usual` level, whether it
    # `is_numeric` by an option, and its other `cells` so far. It is hashed until it has enough.
    waiting: dict[str, Any]
    clock: str | None  # the column that shows rows of two classes to be in time order


def start(table: Table, roles: Roles, reading: Reading, settings: StreamOptions) -> Start:
    schema = Schema(table, roles, reading, classifies=True, can_look_again=False)
    notes = list[str]()
    target = _target(schema, schema.sample, settings.classes, notes).with_positive(roles.positive)
    n_models = labels.n_models(target.classes)
    bits = settings.bits or min(USUAL_BITS, MOST_WEIGHT_BITS - (n_models - 1).bit_length())
    head, settings = schema.parse(table.head), settings._replace(bits=int(bits))
    wanted, features, waiting, clocks = list[Column](), list[Feature](), {}, []
    unnamed = table.names[-1] if table.has_header and not table.given_names[-1] else None
    for column in schema.features:
        name, array = column.name, head.columns[column.name]
        if name == unnamed and schema.kinds[name] == kinds.EMPTY:  # rows end in a separator
            continue
        if (ticks := _ticks(column, array)) is not None:
            clocks.append(name)
            own: list[Feature] = [*_cycles(name, ticks)]
        else:
            usual = None if table.is_all_in_head else _only_level(column, array, schema.kinds[name])
            if usual is not None:
                waiting[name] = {"usual": usual, "is_numeric": column.is_lenient, "cells": []}
                column = Column(name, CATEGORY, codes=column.codes)
                array = head.columns[name] = parse(
                    head,
                    column,
                    pa.array(array, from_pandas=True) if isinstance(array, np.ndarray) else array,
                )
            own = features_of(column, array, settings)
        wanted.append(column._replace(kind=HASHED) if column.kind == CATEGORY else column)
        features += own
    if not features:
        raise ValueError(f"No column is left to predict {target.name!r} from.")
    features += [_cross(names, wanted, features, head, settings.bits) for names in schema.crosses]
    shared = (1 << settings.bits) * any(feature.is_shared for feature in features)
    wide = Encoding(wanted, features, schema.original, schema.by_name, shared, schema.delimiter)
    notes += schema.describe({column.name for column in wanted})
    if empty := [name for name, own in waiting.items() if not own["usual"]]:
        notes.append(f"Empty in the first {counted(head.n_rows, 'row')}: {listed(empty, 30)}.")
    if clocks:
        notes.append(f"The rows are in order of {listed(clocks)}, which gets cycles but no trend.")

    encoding, columns = narrowed(wide, np.empty(0, int))
    state = SGDState.starting_at(np.zeros((n_models, len(columns))), 0.0)
    state.arrays["reach"] = _first_bounds(encoding, state)
    fitted: dict[str, Any] = {
        "coef_": np.zeros((n_models, len(columns))),
        "intercept_": np.zeros(n_models),
    }
    fitted |= {"classes_": target.classes, "_state_": state.as_dict()}
    saved = SavedEstimator(ONE_PASS.kind, settings.params(settings.eta0 or USUAL_STEP), fitted)
    if settings.eta0 is None and head.n_rows:
        X, y = wide.encode(head)[0], target.encode(head, ". List every class in --classes")

        def loss_with(eta0: float) -> float:
            learner = OnlineLearner(settings.params(eta0), state, columns, wide.width, 1.0)
            own = X if isinstance(X, np.ndarray) else X._replace(indices=X.indices.copy())
            weight: Any = weights(head, schema.weight)
            return summed_log_loss(saved, learner.learn(own, y, weight), y.astype(np.intp), weight)

        saved.params = settings.params(_best_step(functools.cache(loss_with)))
    predictor = Predictor(encoding, target, saved, 0, schema.weight, reading.missing, notes)
    return Start(predictor, waiting, clocks[0] if clocks and n_models == 1 else None)


def summed_log_loss(saved: SavedEstimator, scores: Floats, numbers: Ints, weight: Floats) -> float:
    losses = -saved.probabilities(scores, logarithm=True)[np.arange(len(numbers)), numbers]
    return float((losses if weight is ABSENT else losses * weight).sum())


def _best_step(loss_with: Callable[[float], float]) -> float:
    """Walks from the usual one, up or down, for as long as the loss falls."""
    step = USUAL_STEP
    ratio = STEP_RATIO if loss_with(step * STEP_RATIO) < loss_with(step) else 1 / STEP_RATIO
    for _ in range(MOST_TRIALS):
        if not loss_with(step * ratio) < loss_with(step):
            break
        step *= ratio
    return step


def _first_bounds(encoding: Encoding, state: SGDState) -> Floats:
    """Adagrad scales a column by its bound. A curve's columns have theirs from the start."""
    bounds = np.zeros_like(state.models.weights)
    for start, own in encoding.placed:
        if isinstance(own, Number):
            bounds[:, start : start + own.width] = 1
    return bounds


def _ticks(column: Column, array: Any) -> int | None:
    """In a second, if the column is the rows' time."""
    if column.kind not in (NUMBER, DATE) or not len(known := array[~np.isnan(array)]):
        return None
    if column.kind == NUMBER:
        return None if column.is_lenient else clock.ticks_per_second(known)
    return 1 if clock.is_in_time_order(known) else None


def _only_level(column: Column, array: Any, kind: str) -> str | None:
    """Empty for a column of gaps, and None for one that varies."""
    if column.kind == NUMBER:
        values = np.unique(array[~np.isnan(array)])
        return None if len(values) > 1 else cells.level(f"{values[0]:.15g}") if len(values) else ""
    return "" if kind == kinds.EMPTY else None


def _cycles(name: str, per_second: int = 1) -> list[Cycle]:
    return [
        Cycle(name, cycle, [*range(len(own))], None, per_second) for cycle, own in CYCLES.items()
    ]


def _cross(
    names: list[str], wanted: list[Column], features: list[Feature], head: Batch, bits: int
) -> HashedCross:
    kind_of, parts = {column.name: column.kind for column in wanted}, list[Any]()
    for name in names:
        own = [feature for feature in features if feature.column == name]
        if kind_of.get(name) not in (HASHED, NUMBER, DATE):
            raise ValueError(
                f"{':'.join(names)} cannot be crossed: the model uses {name} as no category, "
                "number or date. For pairs of words, use --ngrams 2."
            )
        if isinstance(own[0], Number):
            parts.append(bins_of(name, head.columns[name]))
        else:  # a category, or a clock's hour
            parts.append(dataclasses.replace(own[-1]))  # type: ignore[type-var]
    return HashedCross(":".join(names), parts, bits)


def bins_of(name: str, values: Floats) -> Bins:
    values = values[~np.isnan(values)]
    if len(edges := np.unique(values)) > MOST_EXACT_BINS:
        edges = np.unique(np.quantile(values, np.arange(1, N_BINS) / N_BINS))
    return Bins(name, edges.tolist())


def _target(schema: Schema, head: Batch, classes: Any, notes: list[str]) -> Target:
    name = schema.target.name
    if classes is not None:
        given = classes.split(",") if isinstance(classes, str) else classes
        return Target.learn(
            schema.target, {str(label): 1e9 for label in given}, schema.target_type, True, notes
        )
    spellings = Counts.of(name, parse(head, schema.target, head.columns[name])).as_dict()
    spellings = {
        text: count
        for text, count in spellings.items()
        if cells.level(text, codes=schema.target.codes)
    }
    levels = {cells.level(text, codes=schema.target.codes) for text in spellings}
    if len(levels) < 2:
        pairs = [pair for pair in [*YES_OR_NO, ("-1", "1")] if levels <= set(pair)]
        if len(pairs) != 1:
            raise ValueError(
                f"The first {counted(head.n_rows, 'row')} show only one class of {name!r}: list "
                "them all in --classes."
            )
        spellings |= dict.fromkeys(set(pairs[0]) - levels, 1)
    return Target.learn(
        schema.target, spellings, schema.target_type, schema.has_declared_classes, notes
    )


def features_of(column: Column, array: Any, settings: StreamOptions) -> list[Feature]:
    """Nothing is left out for being constant, since later rows may differ."""
    name, bits = column.name, settings.bits
    if column.kind == TEXT:
        grams = Grams(int(settings.ngrams), int(settings.char_ngrams))
        return [dataclasses.replace(grams.feature(name, bits), length=1.0)]
    if column.kind == INDEXED:
        largest = array.flatten().field("index").to_numpy().max(initial=0)
        size = max(1 << bits, min(int(largest) + 1, 1 << USUAL_BITS))
        return [Indexed(name, size, hashes=True)]
    if column.kind == EMBEDDING:
        means, scales = np.array([Moments.of(own, None).standard() for own in array.T]).T
        return [Embedding(name, means, means, scales, True)]
    if column.kind not in (NUMBER, DATE):
        array = array.flatten() if column.kind == TAGS else array
        keeps_case = case_matters(formats.spellings(array[: formats.MOST_EXAMINED * 3], name))
        return [Hashed(name, bits, False, keeps_case, codes=column.codes)]
    curve = _curve(name, array[~np.isnan(array)], DAY if column.kind == DATE else 1.0)
    return [curve, *_cycles(name)] if column.kind == DATE else [curve]


def _curve(name: str, values: Floats, unit: float) -> Curve:
    """With knots at the values' quantiles, and ever wider apart beyond them."""
    values = np.sort(values) if len(values) else np.zeros(1)
    distinct = np.unique(values)
    low, high = smoothing.inliers(distinct)
    mean, scale = Moments.of(values.clip(low, high), None).standard()
    inner = smoothing.knots_of(values, np.ones(len(values)), distinct, smoothing.SEGMENTS[0])
    inner = np.union1d(inner[(low < inner) & (inner < high)], [low, high])
    reach = OUTER_KNOTS * (high - low or abs(high) or 1)
    knots = np.unique(np.r_[low - reach, inner, high + reach])
    ranks = np.searchsorted(values, knots, "left") + np.searchsorted(values, knots, "right")
    basis = np.c_[ranks / len(values) - 1, np.eye(len(knots))]
    return Curve(name, mean, mean, scale, True, unit, low, high, knots, basis)
