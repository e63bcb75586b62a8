"""Opens files and data frames as Tables."""

import codecs
import contextlib
import functools
import gzip
import io
import os
import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from fastlogit.data.threads import thread_count
from fastlogit.data.wording import shown
from fastlogit.tables.reading import text_files
from fastlogit.tables.reading.dialect import is_libsvm, lines_of
from fastlogit.tables.reading.frames import arrow_table, batch_rows, frame_table
from fastlogit.tables.reading.layout import Expected, find_layout
from fastlogit.tables.reading.table import Reading, Table, naming_errors


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def source_name(data: Any) -> str | None:
    """An absolute path, "-" for standard input, or None for a frame."""
    return None if not is_path(data) else "-" if data == "-" else os.path.abspath(data)


@contextlib.contextmanager
def opened(data: Any, reading: Reading, expected: Expected) -> Iterator[Table]:
    """`data` is a path, "-" for standard input, or a data frame."""
    if not is_path(data):
        yield frame_table(data)
        return
    if data == "-" and sys.stdin is None:
        raise ValueError("Standard input is closed.")
    origin = "standard input" if data == "-" else os.fspath(data)
    try:
        encoding = codecs.lookup(reading.encoding).name
    except LookupError:
        raise ValueError(f"The encoding {reading.encoding!r} is unknown.") from None
    with contextlib.ExitStack() as stack:
        stream: Any = sys.stdin.buffer if data == "-" else stack.enter_context(open(data, "rb"))
        stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
        with naming_errors(origin):
            is_plain_file = stream.seekable()
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream, is_plain_file = stack.enter_context(gzip.open(stream)), False
            if stream.peek(4).startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
                raise ValueError("is a workbook or a zip archive: save the table as CSV")
            if stream.peek(4).startswith(b"PAR1"):
                seekable = stream if is_plain_file else io.BytesIO(stream.read())
                table = _parquet_table(origin, seekable)
            else:
                if encoding != "utf-8":
                    stream = pa.transcoding_input_stream(pa.input_stream(stream), encoding, "utf-8")
                table = _text_table(origin, stream, reading, expected)
        table.head_bytes = 2 * reading.largest_piece
        yield table


def _text_table(origin: str, stream: Any, reading: Reading, expected: Expected) -> Table:
    data, text = text_files.first_lines(stream)
    if is_libsvm(text, expected.libsvm):
        pieces = text_files.pieces(stream, data, 2, False, 0)
        return Table(origin, ["label", "features"], pieces, text_files.parse_libsvm)
    lines = lines_of(text)
    layout = find_layout(lines, reading.header, expected)
    skipped = len("".join(lines[: layout.n_lines]).encode())
    stretch, quotes = len(layout.names) * reading.piece_stretch, layout.dialect.quotes is not False
    pieces = text_files.pieces(stream, data[skipped:], stretch, quotes, reading.largest_piece)
    parse = functools.partial(
        text_files.parse_delimited, layout=layout, keeps_gap_rows=expected.gap_rows
    )
    table = Table(origin, layout.names, pieces, parse, layout.n_skipped + 1)
    table.has_header, table.is_text = layout.has_header, True
    table.may_have_totals, table.delimiter = expected.totals, layout.dialect.delimiter
    if layout.has_header and reading.header is None and not expected.header:
        table.notes.append(f"Took {shown(' '.join(layout.names))} for a header.")
    table.notes += [f"Skipped {shown(title)}, above the table." for title in layout.titles]
    return table


def _parquet_table(origin: str, stream: Any) -> Table:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)
    size = batch_rows(file.schema_arrow.names)
    batches = file.iter_batches(size, use_threads=thread_count(None) > 1)
    return arrow_table(origin, file.schema_arrow, batches)
