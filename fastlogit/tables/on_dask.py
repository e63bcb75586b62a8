"""Fits a table model to a Dask data frame, whose partitions stay on their workers."""

import itertools
from typing import Any

from fastlogit.data.cluster import Partitions, Remote
from fastlogit.data.wording import counted
from fastlogit.tables import preprocessing, rows
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.reading.frames import frame_table
from fastlogit.tables.reading.heads import HEAD_ROWS
from fastlogit.tables.reading.joined import Joined
from fastlogit.tables.schema.schema import Schema
from fastlogit.tables.spec import TableSpec
from fastlogit.tables.training import TableFit, train


def fit_frame(spec: TableSpec, frame: Any) -> TableFit:
    if spec.needs_memory or spec.holdout:
        raise ValueError(
            "On Dask, fit logistic regression with a given C, and hold rows out with random_split."
        )
    if spec.max_memory is not None:
        raise ValueError("max_memory is for one process. On Dask, set the workers' memory_limit.")
    partitions = Partitions(frame.to_delayed()).persisted()
    sizes = partitions.map(len).gather()
    schema = Schema(_head(partitions, sizes), spec.roles, spec.reading, True)
    batches = partitions.where(sizes).map(_parse, schema.without_sample()).persisted()
    del partitions  # so that the workers free them
    if not any(kept := batches.map(lambda batch: batch.n_rows).gather()):
        raise preprocessing.no_rows(schema)
    firsts = list(itertools.accumulate(filter(None, kept), initial=0))[:-1]
    batches = batches.where(kept).map(_numbered, beside=[firsts]).persisted()
    learned = preprocessing.learn(batches, schema, spec.recipe)
    source = Remote.of(
        batches.map(rows.as_block, schema.without_sample(), learned._replace(sample=[])).persisted()
    )
    del batches
    notes = [f"Read {counted(sum(sizes), 'row')}."]
    notes += preprocessing.skipped_note(sum(sizes) - learned.n_rows, schema)
    return train(spec, source, schema, learned, notes)


def _head(partitions: Partitions, sizes: list[int]) -> Joined:
    """The rows that a fit in memory would infer from: the only ones sent to the client."""
    heads, wanted = list[Any](), HEAD_ROWS
    for part, size in zip(partitions.parts, sizes, strict=True):
        if wanted > 0 and (size or not heads):
            heads.append(part.head(wanted))
            wanted -= size
    return Joined(map(frame_table, Partitions(heads).gather()))


def _numbered(batch: Batch, first: int) -> Batch:
    return batch._replace(first=first)


def _parse(frame: Any, schema: Schema) -> Batch:
    return schema.parse(next(frame_table(frame, is_one_batch=True).batches()))._replace(
        origin="A partition"
    )
