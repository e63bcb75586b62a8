"""Fits a table model to a Dask data frame, whose partitions stay on their workers."""

import dataclasses
import itertools
from operator import itemgetter
from typing import Any

from fastlogit.data.cluster import Partitions, Remote
from fastlogit.data.wording import counted
from fastlogit.model.saved import plain_params
from fastlogit.tables import preprocessing, rows
from fastlogit.tables.holdout import Holdout, keys_of, outcome, split
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.reading.frames import frame_table
from fastlogit.tables.reading.heads import HEAD_ROWS
from fastlogit.tables.reading.joined import Joined
from fastlogit.tables.schema.schema import Schema
from fastlogit.tables.schema.target import skipped_note
from fastlogit.tables.spec import TableSpec
from fastlogit.tables.training import TableFit, train


def fit_frame(spec: TableSpec, frame: Any) -> TableFit:
    if spec.needs_memory:
        raise ValueError("On Dask, fit logistic regression with a given C.")
    if spec.max_memory is not None:
        raise ValueError("max_memory is for one process. On Dask, set the workers' memory_limit.")
    partitions = Partitions(frame.to_delayed()).persisted()
    sizes = partitions.map(len).gather()
    head = _head(partitions, sizes)
    schema = Schema(head, spec.roles, spec.reading, True, has_shares=spec.has_shares)
    holdout = Holdout(spec, head, schema)
    lean = schema.without_sample()
    batches = partitions.map(_parse, lean, holdout, beside=[_firsts(sizes)]).where(sizes)
    batches, held_out = batches.persisted(), None
    del partitions  # so that the workers free them
    batches, n_usable = _filled(batches)
    if n_usable and holdout.share:
        sides = batches.map(split, holdout.rule(batches.map(keys_of))).persisted()
        (batches, _), (held_out, n_held) = (_filled(sides.map(itemgetter(k))) for k in (0, 1))
        del sides
        holdout.require_rows(n_held)
    if not batches.parts:
        raise preprocessing.no_rows(schema)
    learned = preprocessing.learn(batches, schema, spec.recipe, held_out)
    lean = schema.without_sample()  # whose kinds may have been revised
    source = Remote.of(batches.map(rows.as_block, lean, learned._replace(sample=[])).persisted())
    del batches
    notes = [f"Read {counted(sum(sizes), 'row')}."]
    notes += skipped_note(sum(sizes) - n_usable, schema.weight)
    result = train(spec, source, schema, learned, notes)
    if held_out is None:
        return result
    # The estimator's parameters may hold callbacks, which must not go to the workers.
    saved = result.predictor.estimator
    saved = dataclasses.replace(saved, params=plain_params(saved.params))
    predictor = dataclasses.replace(result.predictor, estimator=saved)
    outcomes = held_out.map(outcome, lean, predictor).persisted()
    return holdout.measured(result, (Partitions([part]).gather()[0] for part in outcomes.parts))


def _firsts(sizes: list[int]) -> list[int]:
    return [0, *itertools.accumulate(sizes)][:-1]


def _filled(batches: Partitions) -> tuple[Partitions, int]:
    """Those that have rows, numbered in turn; and how many rows they have."""
    sizes = batches.map(lambda batch: batch.n_rows).gather()
    numbered = batches.map(lambda batch, k: batch._replace(first=k), beside=[_firsts(sizes)])
    return numbered.where(sizes).persisted(), sum(sizes)


def _head(partitions: Partitions, sizes: list[int]) -> Joined:
    """The rows that a fit in memory would infer from: the only ones sent to the client."""
    heads, wanted = list[Any](), HEAD_ROWS
    for part, size in zip(partitions.parts, sizes, strict=True):
        if wanted > 0 and (size or not heads):
            heads.append(part.head(wanted))
            wanted -= size
    return Joined(map(frame_table, Partitions(heads).gather()))


def _parse(frame: Any, first: int, schema: Schema, holdout: Holdout) -> Batch:
    batch = next(frame_table(frame, is_one_batch=True).batches())._replace(first=first)
    return holdout.parse(batch, schema)._replace(origin="A partition")
