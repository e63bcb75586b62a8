"""What comes before a fit: parse the table's rows, hold some out, and learn the encoding."""

from typing import Any, NamedTuple

import numpy as np

from fastlogit.data.store import Store
from fastlogit.data.threads import ahead
from fastlogit.data.wording import counted, listed, shown
from fastlogit.tables.features import learning
from fastlogit.tables.features.encoding import Encoding, unseen_notes
from fastlogit.tables.features.tallies import Counts
from fastlogit.tables.reading.batch import STRAY, Batch, Batches, Tallies
from fastlogit.tables.reading.columns import CATEGORY
from fastlogit.tables.reading.table import Table
from fastlogit.tables.schema import target
from fastlogit.tables.schema.recheck import recheck_kinds
from fastlogit.tables.schema.schema import Schema
from fastlogit.tables.schema.target import Target

GOLDEN = (5**0.5 - 1) / 2


class Learned(NamedTuple):
    encoding: Encoding
    target: Target
    n_rows: int
    n_entries: int  # of the matrix, at most
    notes: list[str]


def read_into(
    training: Store,
    held_out: Store,
    table: Table,
    schema: Schema,
    share: float,
    seed: int,
    bar: Any,
) -> int:
    """Parse every row once, holding `share` of them out. Return how many there were."""

    def split(batch: Batch) -> tuple[Batch, ...]:
        if not share:
            return (schema.parse(batch),)
        # Multiples of the golden ratio spread evenly over sorted rows, and over periodic ones.
        draws = (np.arange(batch.first, batch.first + batch.n_rows) * GOLDEN + seed * 2**0.5) % 1
        return schema.parse(batch.where(draws >= share)), schema.parse(batch.where(draws < share))

    n_read = 0
    for count, parts in ahead(lambda batch: (batch.n_rows, split(batch)), table.batches()):
        for store, part in zip((training, held_out), parts, strict=False):
            if part.n_rows:
                store.add(part, part.n_bytes)
        n_read += count
        if bar is not None:
            bar.update(count)
    return n_read


def learn(
    batches: Batches,
    schema: Schema,
    degree: int,
    is_unpenalised: bool,
    held_out: Batches | None = None,
) -> Learned:
    """Learn the encoding and the classes. Held-out rows add only to the list of classes."""
    recheck_kinds(batches, schema)
    tallies = batches.sum(_tally, schema.without_sample())
    n_rows = tallies[None]
    if not n_rows:
        raise no_rows(schema)
    learner = learning.Learner(tallies, n_rows, schema.sample, is_unpenalised)
    name, notes = schema.target.name, list[str]()
    coding = Target(name, None, unit=schema.target.unit)
    if schema.target.kind == CATEGORY:
        counts = tallies[name] + held_out.sum(_tally_target, name) if held_out else tallies[name]
        coding = Target.learn(
            schema.target, counts.as_dict(), schema.target_type, schema.has_declared_classes, notes
        )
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
    features += learner.products(features, degree)
    encoding = Encoding(used, features, schema.original, schema.by_name, delimiter=schema.delimiter)
    return Learned(encoding, coding, n_rows, learner.n_entries, notes)


def no_rows(schema: Schema) -> ValueError:
    weight = f" and a weight in {schema.weight!r}" if schema.weight else ""
    return ValueError(f"No training row has a value for {schema.target.name!r}{weight}.")


def skipped_note(count: int, schema: Schema) -> list[str]:
    lack = "without a target" + " or a weight" * bool(schema.weight)
    return [f"Skipped {counted(count, 'row')} {lack}."] if count else []


def _tally(batch: Batch, schema: Schema) -> Tallies:
    batch = schema.binding.parse(batch)
    wanted = schema.features + [schema.target] * (schema.target.kind == CATEGORY)
    tallies = learning.tally(batch, wanted, target.weights(batch, schema.weight))
    tallies[None], tallies[STRAY, None] = batch.n_rows, batch.strays()
    return tallies


def _tally_target(batch: Batch, name: str) -> Counts:
    return Counts.of(name, batch.columns[name])


def _class_sizes(batch: Batch, coding: Target) -> Any:
    return np.bincount(coding.encode(batch).astype(np.intp), minlength=len(coding.classes))
