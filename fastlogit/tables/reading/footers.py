"""Leaves out what ends a text file's table: a row of totals, and the notes below."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from fastlogit.data.wording import shown
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.reading.dialect import SAMPLE_CHARACTERS, Dialect, lines_of
from fastlogit.tables.reading.notes import CAPTION, TOTAL, Row, is_blank, is_full, notes_start
from fastlogit.tables.reading.text_files import decoded


def without_notes(
    pieces: Iterator[bytes], delimiter: str, width: int, report: list[str]
) -> Iterator[bytes]:
    """The pieces, cut as they were, less any notes in the last two. Those go to `report`."""
    dialect, earlier, held = Dialect(delimiter, True), b"", list[bytes]()
    for piece in pieces:
        held.append(piece)
        last = _last_line(piece, dialect)
        n_waiting = 0 if is_full(last, width) and not CAPTION.match(last[0]) else 2
        while len(held) > n_waiting:
            earlier = held.pop(0)
            yield earlier
    lines = lines_of(decoded(b"".join(held)))
    dialect = Dialect(delimiter, dialect.quotes_pair_up(lines))
    reader: Any = dialect.records(lines)
    is_apart = earlier[-4:].replace(b"\r\n", b"\n").endswith((b"\n\n", b"\r\r"))
    rows, starts = [Row()] * is_apart, [0] * (1 + is_apart)  # the blank row that `earlier` ends in
    for row in reader:
        rows.append(row)
        starts.append(reader.line_num)
    sample = lines_of(earlier[:SAMPLE_CHARACTERS].decode(errors="ignore"))[:-1] if held else []
    start = notes_start(rows, width, list(dialect.records(sample)))
    for row in itertools.filterfalse(is_blank, rows[start:]):
        report.append(f"Skipped {shown(' '.join(filter(None, row)))}, below the table.")
    size = len("".join(lines[: starts[start]]).encode())
    for piece in held:
        if size > 0:
            yield piece[:size]
        size -= len(piece)


def _last_line(piece: bytes, dialect: Dialect) -> Row:
    end = len(piece) - piece.endswith(b"\n")  # only one, since a blank row may lead to notes
    end -= piece.endswith(b"\r", 0, end)
    start = piece.rfind(b"\n", 0, end) + 1
    line = piece[max(start, piece.rfind(b"\r", start, end) + 1) : end]
    return next(dialect.records([line.decode(errors="ignore")]), [])


def without_totals(batch: Batch, report: list[str]) -> Batch:
    """A table's last batch, less a last row that is labelled as totals."""
    column: Any = next((column for column in batch.columns.values() if column[-1].is_valid), [])
    label = column[-1].as_py() if len(column) else ""
    is_total = batch.first + batch.n_rows > 1 and TOTAL.fullmatch(label)
    if not is_total or pc.sum(pc.equal(column, label)).as_py() > 1:  # a repeat is a level
        return batch
    report.append(f"Skipped row {batch.rows[-1]}, which holds totals.")
    return batch.where(np.arange(batch.n_rows) < batch.n_rows - 1)
