"""Opens files and data frames as Tables."""

import codecs
import contextlib
import functools
import io
import os
import re
import sys
from collections.abc import Collection, Generator, Iterable, Iterator
from typing import Any

import pyarrow as pa

from fastlogit.data.threads import thread_count
from fastlogit.data.wording import shown
from fastlogit.tables.reading import formats, paths, text_files
from fastlogit.tables.reading.cells import name_key
from fastlogit.tables.reading.dialect import is_libsvm, lines_of
from fastlogit.tables.reading.frames import arrow_table, batch_rows, frame_table
from fastlogit.tables.reading.joined import Joined, Partitioned
from fastlogit.tables.reading.layout import Expected, find_layout
from fastlogit.tables.reading.table import Reading, Table, naming_errors

_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*("[^\n]*"\s*:|\})')


@contextlib.contextmanager
def opened(data: Any, reading: Reading, expected: Expected) -> Iterator[Table]:
    """`data` is a data frame; or a path, a pattern, a folder, "-" or a list of those."""
    if not (given := paths.paths_in(data)):
        yield frame_table(data)
        return
    files = paths.expanded(given)
    keys = paths.partition_keys(given, files) | {*expected.names}
    for file in files[1:]:
        if file != "-":
            os.stat(file)  # now, and not after reading the files before it
    with contextlib.closing(each_opened(files, reading, expected, keys, len(files) > 1)) as tables:
        yield Joined(tables, _is_for_model(expected)) if len(files) > 1 else next(tables)


def each_opened(
    parts: Iterable[Any], reading: Reading, expected: Expected, keys: Collection[str], many: bool
) -> Generator[Table, None, None]:
    """A table for each file or frame, open until the next is asked for.

    Folders named after one of the `keys` give columns. One of `many` files may be empty.
    """
    is_first = True
    for number, part in enumerate(parts, 1):
        with contextlib.ExitStack() as stack:
            if paths.is_path(part):
                table = stack.enter_context(_file_table(part, reading, expected, many))
                table = table if part == "-" else _with_partition(table, part, keys)
            else:
                table = frame_table(part)
                table.origin = f"Frame {number}" if many else table.origin
            if many and is_first and not table.is_empty:
                is_first = False
                expected = expected._replace(names=table.names, header=table.has_header)
            yield table


def _is_for_model(expected: Expected) -> bool:
    """Whether the columns to use are settled, so that others do not matter."""
    return expected.gap_rows


def _with_partition(table: Table, path: Any, keys: Collection[str]) -> Table:
    values = {key: value for key, value in paths.partition_of(path).items() if key in keys}
    own = {*map(name_key, table.names)} if values else set()
    values = {key: value for key, value in values.items() if name_key(key) not in own}
    is_libsvm_file = table.names == ["label", "features"] and not table.is_text
    return (
        Partitioned(table, values) if values and not (is_libsvm_file or table.is_empty) else table
    )


@contextlib.contextmanager
def _file_table(
    path: Any, reading: Reading, expected: Expected, may_be_empty: bool
) -> Iterator[Table]:
    if path == "-" and sys.stdin is None:
        raise ValueError("Standard input is closed.")
    origin = "standard input" if path == "-" else os.fspath(path)
    try:
        encoding = codecs.lookup(reading.encoding).name
    except LookupError:
        raise ValueError(f"The encoding {reading.encoding!r} is unknown.") from None
    with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        with naming_errors(origin), formats.as_damage():
            start, stream = formats.decompressed(file)
            if may_be_empty and len(start) < formats.START_BYTES and not start.strip():
                table = arrow_table(origin, pa.schema([]), [])
            elif start.startswith(b"PAR1"):
                table = _parquet_table(origin, _seekable(stream))
            elif start.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
                table = _ipc_table(origin, stream, start.startswith(b"ARROW1"))
            else:
                formats.refuse_binary(start, encoding)
                if encoding != "utf-8":
                    stream = pa.transcoding_input_stream(pa.input_stream(stream), encoding, "utf-8")
                    start, stream = formats.started(stream)
                if _JSON_OBJECT.match(start):
                    from fastlogit.tables.reading.json_lines import json_table

                    table = json_table(origin, stream, _is_for_model(expected))
                else:
                    table = _text_table(origin, stream, reading, expected)
        table.head_bytes = 2 * reading.largest_piece
        yield table


def _seekable(stream: Any) -> Any:
    return stream if stream.seekable() else io.BytesIO(stream.read())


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


def _ipc_table(origin: str, stream: Any, has_footer: bool) -> Table:
    """An Arrow IPC file, also known as Feather, or an IPC stream."""
    reader = pa.ipc.open_file(_seekable(stream)) if has_footer else pa.ipc.open_stream(stream)
    batches = map(reader.get_batch, range(reader.num_record_batches)) if has_footer else reader
    size = batch_rows(reader.schema.names)

    def slices() -> Iterator[Any]:
        with formats.as_damage():
            for batch in batches:
                yield from (batch.slice(first, size) for first in range(0, len(batch), size))

    return arrow_table(origin, reader.schema, slices())
