"""Learns the encoding and the classes from a table's parsed rows."""

from typing import Any, NamedTuple

import numpy as np

from fastlogit.data.wording import listed, shown
from fastlogit.tables.features import learning
from fastlogit.tables.features.encoding import Encoding, unseen_notes
from fastlogit.tables.features.tallies import Counts
from fastlogit.tables.reading.batch import STRAY, Batch, Batches, Tallies
from fastlogit.tables.reading.columns import CATEGORY
from fastlogit.tables.schema import target
from fastlogit.tables.schema.recheck import recheck_kinds
from fastlogit.tables.schema.schema import Schema
from fastlogit.tables.schema.target import Target


class Learned(NamedTuple):
    encoding: Encoding
    target: Target
    n_rows: int
    n_entries: int  # of the matrix, at most
    notes: list[str]


def learn(
    batches: Batches,
    schema: Schema,
    recipe: learning.Recipe,
    held_out: Batches | None = None,
) -> Learned:
    """Learn the encoding and the classes. Held-out rows add only to the list of classes."""
    recheck_kinds(batches, schema)
    tallies = batches.sum(_tally, schema.without_sample(), recipe)
    n_rows = tallies[None]
    if not n_rows:
        raise no_rows(schema)
    learner = learning.Learner(tallies, n_rows, schema.sample, recipe)
    name, notes = schema.target.name, list[str]()
    coding = Target(name, None, unit=schema.target.unit)
    if schema.target.kind == CATEGORY:
        counts = tallies[name] + held_out.sum(_tally_target, name) if held_out else tallies[name]
        coding = Target.learn(
            schema.target, counts.as_dict(), schema.target_type, schema.has_declared_classes, notes
        ).with_positive(schema.positive)
        sizes = batches.sum(_class_sizes, coding)
        pairs = zip(coding.classes.tolist(), sizes, strict=True)
        classes = [f"{shown(label)} ({size:,})" for label, size in pairs]
        notes.insert(0, f"Target {name}: {listed(classes, 12)}.")
    by_column = {column: learner.features_of(column) for column in schema.features}
    features = [feature for group in by_column.values() for feature in group]
    used = [column for column, group in by_column.items() if group]
    notes += schema.describe({column.name for column in used}) + learner.notes
    notes += unseen_notes(tallies[STRAY, None])
    if not features:
        raise ValueError(f"No column is left to predict {name!r} from. {' '.join(notes[1:])}")
    features += learner.products(features, recipe.degree)
    encoding = Encoding(used, features, schema.original, schema.by_name, delimiter=schema.delimiter)
    return Learned(encoding, coding, n_rows, learner.n_entries, notes)


def no_rows(schema: Schema) -> ValueError:
    weight = f" and a weight in {schema.weight!r}" if schema.weight else ""
    return ValueError(f"No training row has a value for {schema.target.name!r}{weight}.")


def _tally(batch: Batch, schema: Schema, recipe: learning.Recipe) -> Tallies:
    batch = schema.binding.parse(batch)
    wanted = schema.features + [schema.target] * (schema.target.kind == CATEGORY)
    tallies = learning.tally(batch, wanted, target.weights(batch, schema.weight), recipe.grams)
    tallies[None], tallies[STRAY, None] = batch.n_rows, batch.strays()
    return tallies


def _tally_target(batch: Batch, name: str) -> Counts:
    return Counts.of(name, batch.columns[name])


def _class_sizes(batch: Batch, coding: Target) -> Any:
    return np.bincount(coding.encode(batch).astype(np.intp), minlength=len(coding.classes))
