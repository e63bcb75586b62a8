"""Fits a table model to a Dask data frame, whose partitions stay on their workers."""

from typing import Any

import pandas as pd

from fastlogit.data.cluster import Partitions, Remote
from fastlogit.data.wording import counted
from fastlogit.estimators import table_fit, table_rows
from fastlogit.estimators.logistic import LogisticRegression
from fastlogit.tables import preprocessing
from fastlogit.tables.predictor import Predictor
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.reading.sources import frame_table
from fastlogit.tables.reading.table import HEAD_ROWS, Reading
from fastlogit.tables.schema.schema import Roles, Schema


def fit_frame(
    estimator: Any, frame: Any, roles: Roles, reading: Reading, settings: Any
) -> Predictor:
    if type(estimator) is not LogisticRegression or settings.holdout:
        raise ValueError(
            "On Dask, fit logistic regression with a given C, and hold rows out with random_split."
        )
    if settings.max_memory is not None:
        raise ValueError("max_memory is for one process. On Dask, set the workers' memory_limit.")
    partitions = Partitions(frame.to_delayed()).persisted()
    sizes = partitions.map(len).gather()
    schema = Schema(frame_table(_head(partitions, sizes)), roles, reading, classifies=True)
    lean = schema.without_sample()
    batches = partitions.where(sizes).map(_parse, lean).persisted()
    del partitions
    if not any(kept := batches.map(_count).gather()):
        raise preprocessing.no_rows(schema)
    batches = batches.where(kept)
    learned = preprocessing.learn(
        batches, schema, settings.degree, table_fit.is_unpenalised(estimator)
    )
    source = Remote.of(
        batches.map(table_rows.as_block, schema.without_sample(), learned).persisted()
    )
    del batches
    notes = [
        f"Read {counted(sum(sizes), 'row')}.",
        *preprocessing.skipped_note(sum(sizes) - learned.n_rows, schema),
    ]
    return table_fit.train(estimator, source, schema, learned, notes)


def _head(partitions: Partitions, sizes: list[int]) -> Any:
    """The rows that a fit in memory would infer from: the only ones that travel."""
    heads, wanted = list[Any](), HEAD_ROWS
    for part, size in zip(partitions.parts, sizes, strict=True):
        if wanted > 0 and (size or not heads):
            heads.append(part.head(wanted))
            wanted -= size
    return pd.concat(Partitions(heads).gather())


def _parse(frame: Any, schema: Schema) -> Batch:
    return schema.parse(next(frame_table(frame, is_one_batch=True).batches()))._replace(
        origin="A partition"
    )


def _count(batch: Batch) -> int:
    return batch.n_rows
