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

import numpy as np
import pyarrow as pa

from fastlogit.data.threads import thread_count
from fastlogit.data.wording import shown
from fastlogit.tables.reading import text_files
from fastlogit.tables.reading.dialect import is_libsvm, lines_of
from fastlogit.tables.reading.layout import Expected, find_layout
from fastlogit.tables.reading.table import Reading, Table, naming_errors

BATCH_CELLS = 1 << 19  # in a batch of a frame or a Parquet file: 4 MB of numbers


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
    if is_libsvm(text):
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
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    batches = file.iter_batches(
        _batch_rows(names), columns=names, use_threads=thread_count(None) > 1
    )
    return Table(origin, names, batches, _parse_arrow)


def frame_table(
    frame: Any, extra: dict[str, Any] | None = None, is_one_batch: bool = False
) -> Table:
    """A pandas, polars or Arrow frame, a dict of columns, a list of dicts or an array."""
    if hasattr(type(frame), "__dask_graph__"):  # columns computed apart may differ in row order
        frame = frame.compute()
    has_names = not isinstance(frame, np.ndarray) or frame.ndim != 2
    if isinstance(frame, list) and frame and isinstance(frame[0], dict):
        keys = dict.fromkeys(key for row in frame for key in row)
        frame = {key: [row.get(key) for row in frame] for key in keys}
    if not has_names:
        pairs = [("", column) for column in frame.T]
    elif hasattr(frame, "items"):  # pandas would add its index to the columns if asked for Arrow
        pairs = [(str(name), column) for name, column in frame.items()]
    elif hasattr(frame, "__arrow_c_stream__"):
        arrow = pa.table(frame)
        pairs = list(zip(arrow.column_names, arrow.columns, strict=True))
    else:
        raise TypeError(f"Expected a path or a data frame, not {type(frame).__name__}.")
    extra = extra or {}
    pairs = [*(pair for pair in pairs if pair[0] not in extra), *extra.items()]
    arrays = [_as_arrow(column) for _, column in pairs]
    if len(lengths := {len(array) for array in arrays}) != 1:
        raise ValueError(f"The columns must have one length; got {sorted(lengths)}.")
    names = [name for name, _ in pairs]
    arrow, step = pa.table(arrays, [*map(str, range(len(names)))]), _batch_rows(names)
    step = max(step, len(arrow) * is_one_batch)
    slices = (arrow.slice(first, step) for first in range(0, len(arrow), step))
    with naming_errors("The data"):
        table = Table("The data", names, slices, _parse_arrow)
    table.has_header = has_names
    table.declared = {j for j, array in enumerate(arrays) if pa.types.is_dictionary(array.type)}
    return table


def _as_arrow(column: Any) -> Any:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    is_category = str(getattr(column, "dtype", "")) == "category"
    if is_category and column.cat.categories.dtype.name.startswith(("interval", "period")):
        column = column.cat.rename_categories(str)
    try:
        array = pa.array(column, from_pandas=True)
        if isinstance(array.type, pa.BaseExtensionType):
            raise pa.ArrowTypeError
        return array
    except (pa.ArrowException, OverflowError):  # mixed or unusual types, which text can hold
        return pa.array([None if cell is None else str(cell) for cell in column], pa.string())


def _batch_rows(names: list[str]) -> int:
    return max(256, min(1 << 16, BATCH_CELLS // max(1, len(names))))


def _parse_arrow(piece: Any) -> text_files.Parsed:
    columns = []
    for column in piece.columns:
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        column = text_files.one_array(column) if isinstance(column, pa.ChunkedArray) else column
        if pa.types.is_dictionary(column.type):
            kind = pa.string() if pa.types.is_string_view(kind) else kind
            column = column.dictionary.cast(kind).take(column.indices)
        is_text = kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())
        # Copied first, because a slice of a long column holds on to all its text.
        columns.append(pa.concat_arrays([column]).cast(pa.string()) if is_text else column)
    return columns, range(len(piece)), len(piece)
