"""Parses a table's rows, and holds some of them out."""

from typing import Any

import numpy as np

from fastlogit.data.store import Store
from fastlogit.data.threads import ahead
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.reading.table import Table
from fastlogit.tables.schema.schema import Schema

GOLDEN = (5**0.5 - 1) / 2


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

    n_read, counts = 0, [0, 0]  # each store's rows are numbered in turn, for samples of them
    for count, parts in ahead(lambda batch: (batch.n_rows, split(batch)), table.batches()):
        for store, part in zip((training, held_out), parts, strict=False):
            if part.n_rows:
                store.add(part._replace(first=counts[store is held_out]), part.n_bytes)
                counts[store is held_out] += part.n_rows
        n_read += count
        if bar is not None:
            bar.update(count)
    return n_read
