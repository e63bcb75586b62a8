"""The untrained model of a stream, from its first rows."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from fastlogit.data import labels
from fastlogit.data.parameters import check_parameters
from fastlogit.data.resources import fits_in_memory
from fastlogit.data.wording import counted
from fastlogit.model.saved import SavedEstimator
from fastlogit.sgd.spec import SGDSpec
from fastlogit.tables.features.dates import CYCLES, Cycle
from fastlogit.tables.features.encoding import Encoding
from fastlogit.tables.features.feature import Feature
from fastlogit.tables.features.hashing import Hashed
from fastlogit.tables.features.lists import Embedding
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
from fastlogit.tables.schema.target import Target
from fastlogit.tables.spec import ALLOWED

MOST_BITS = 30
ONE_PASS = SGDSpec(
    loss="log_loss", penalty="elasticnet", learning_rate="adagrad", shuffle=False, tol=None
)


class StreamOptions(NamedTuple):
    bits: int = 22
    classes: Any = None
    eta0: float = 0.01
    alpha: float = 0.0
    l1_ratio: float = 0.0
    ngrams: int = 1
    char_ngrams: int = 0

    def spec(self) -> SGDSpec:
        if not (isinstance(self.bits, int) and 1 <= self.bits <= MOST_BITS):
            raise ValueError(f"bits must be from 1 to {MOST_BITS}; got {self.bits!r}.")
        check_parameters(self, {name: ALLOWED[name] for name in Grams._fields}, "a stream")
        return dataclasses.replace(
            ONE_PASS, eta0=self.eta0, alpha=self.alpha, l1_ratio=self.l1_ratio
        )


def untrained(table: Table, roles: Roles, reading: Reading, settings: StreamOptions) -> Predictor:
    spec = settings.spec()
    schema = Schema(table, roles, reading, classifies=True, can_look_again=False)
    head, notes = schema.parse(table.head), list[str]()
    target = _target(schema, schema.sample, settings.classes, notes).with_positive(roles.positive)
    features = [
        feature for column in schema.features for feature in _features(column, head, settings)
    ]
    if not features:
        raise ValueError(f"No column is left to predict {target.name!r} from.")
    wanted = [
        column._replace(kind=HASHED) if column.kind == CATEGORY else column
        for column in schema.features
    ]
    shared = (1 << settings.bits) * any(isinstance(feature, Hashed) for feature in features)
    encoding = Encoding(wanted, features, schema.original, schema.by_name, shared, schema.delimiter)
    n_models = labels.n_models(target.classes)
    if not fits_in_memory(n_bytes := 8 * 7 * n_models * encoding.width):
        raise ValueError(
            f"{settings.bits} bits for {len(target.classes)} classes need "
            f"{n_bytes / 2**30:,.1f} GB, which is more than is free."
        )
    fitted = {
        "coef_": np.zeros((n_models, encoding.width)),
        "intercept_": np.zeros(n_models),
        "classes_": target.classes,
        "n_features_in_": encoding.width,
    }
    notes += schema.describe({column.name for column in wanted})
    if empty := [name for name, kind in schema.kinds.items() if kind == kinds.EMPTY]:
        notes.append(
            f"Taken as categories, being empty in the first {counted(head.n_rows, 'row')}: "
            f"{', '.join(empty)}. Name any numbers among them in --numeric."
        )
    saved = SavedEstimator(spec.kind, spec.params, fitted)
    return Predictor(encoding, target, saved, 0, schema.weight, reading.missing, notes)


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


def _features(column: Column, head: Batch, settings: StreamOptions) -> list[Feature]:
    """Nothing is left out for being constant, since later rows may differ."""
    name, array, bits = column.name, head.columns[column.name], settings.bits
    if column.kind == TEXT:
        return [Grams(int(settings.ngrams), int(settings.char_ngrams)).feature(name, bits)]
    if column.kind == INDEXED:
        largest = array.flatten().field("index").to_numpy().max(initial=0)
        size = max(1 << bits, min(int(largest) + 1, 1 << StreamOptions().bits))
        return [Indexed(name, size, hashes=True)]
    if column.kind == EMBEDDING:
        means, scales = np.array([Moments.of(own, None).standard() for own in array.T]).T
        return [Embedding(name, means, means, scales, True)]
    if column.kind not in (NUMBER, DATE):
        array = array.flatten() if column.kind == TAGS else array
        keeps_case = case_matters(formats.spellings(array[: formats.MOST_EXAMINED * 3], name))
        return [Hashed(name, bits, False, keeps_case, codes=column.codes)]
    known = array[~np.isnan(array)]
    low, middle, high = np.quantile(known, [0.01, 0.5, 0.99]).tolist() if len(known) else (0, 0, 0)
    scale = float(np.clip(known, low, high).std()) if low < high else 0.0
    scale = scale or float(np.abs(known - middle).max(initial=0)) or abs(middle) or 1.0
    number = Number(name, middle, middle, scale, True, DAY if column.kind == DATE else 1.0)
    cycles = [Cycle(name, cycle, [*range(len(names))]) for cycle, names in CYCLES.items()]
    return [number, *cycles] if column.kind == DATE else [number]
