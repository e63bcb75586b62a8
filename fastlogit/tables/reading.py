"""Files and data frames, as batches of Arrow columns."""

import codecs
import contextlib
import gzip
import io
import itertools
import os
import re
import sys
import zlib
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlogit.data.threads import ahead
from fastlogit.data.wording import counted, shown
from fastlogit.tables import text_files
from fastlogit.tables.batch import Batch
from fastlogit.tables.layout import find_layout, is_libsvm, lines_of

HEAD_ROWS = 10_000  # from which kinds and spellings are inferred
BATCH_CELLS = 1 << 19
MOST_COLUMNS = 100_000
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.I)


class Reading(NamedTuple):
    """What a file may not reveal. None leaves it to be inferred."""

    encoding: str = "utf-8"
    header: bool | None = None
    decimal: str | None = None
    day_first: bool | None = None
    missing: tuple[str, ...] = ()  # more marks for a gap


class Position(NamedTuple):
    """How far a table has been read."""

    n_pieces: int = 0
    n_records: int = 0
    n_rows: int = 0
    checksum: int = 0  # of the last piece


class Table:
    """Columns by position. `batches` can be run through once."""

    def __init__(
        self,
        origin: str,
        names: list[str],
        pieces: Iterator[Any],
        parse: Callable[[Any], text_files.Parsed],
        first_row: int = 1,
    ) -> None:
        if len(names) > MOST_COLUMNS:
            raise ValueError(f"has {len(names):,} columns; the limit is {MOST_COLUMNS:,}")
        self.origin, self.given_names = origin, names
        self.names = [name or f"column{j + 1}" for j, name in enumerate(names)]
        self.has_header, self.is_text = True, False
        self.notes: list[str] = []
        self.n_blank = 0
        self._pieces, self._parse, self._first_row = pieces, parse, first_row
        self._read: list[tuple[Any, Any]] = []  # the pieces that `head` took, and their parses
        self._head: Batch | None = None

    @property
    def head(self) -> Batch:
        """The first HEAD_ROWS rows."""
        if self._head is None:
            batches, pieces = [], iter(self._pieces)
            for batch, _ in self._batches(self._remembered(pieces), Position(), quietly=True):
                batches.append(batch)
                if (
                    batch.first + batch.n_rows >= HEAD_ROWS
                    or sum(b.n_bytes for b in batches) > 1 << 25
                ):
                    break
            if not batches:
                raise ValueError(f"{self.origin} has no rows of data.")
            columns = {
                j: pa.concat_arrays([batch.columns[j] for batch in batches])[:HEAD_ROWS]
                for j in batches[0].columns
            }
            rows = np.concatenate([np.asarray(batch.rows[:HEAD_ROWS]) for batch in batches])
            self._head = Batch(columns, rows[:HEAD_ROWS], self.origin)
        return self._head

    def batches(self) -> Iterator[Batch]:
        return (batch for batch, _ in self.positioned(Position()))

    def positioned(self, start: Position) -> Iterator[tuple[Batch, Callable[[], Position]]]:
        """The batches after `start`, each with a function that gives the position after it."""
        read, self._read = self._read, []
        pairs = itertools.chain(read, ((piece, None) for piece in self._pieces))
        if start.n_pieces:
            with named(self.origin):
                last = next(itertools.islice(pairs, start.n_pieces - 1, None), None)
            if last is None or _checksum(last[0]) != start.checksum:
                raise ValueError(f"{self.origin} is not the data that was being read before.")
        parsed = ahead(lambda pair: (pair[0], pair[1] or self._parse(pair[0])), pairs)
        yield from self._batches(parsed, start, quietly=False)
        if self.n_blank:
            self.notes.append(f"Skipped {counted(self.n_blank, 'blank row')}.")

    def _remembered(self, pieces: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        for piece in pieces:
            self._read.append((piece, self._parse(piece)))
            yield self._read[-1]

    def _batches(
        self, parsed: Iterator[tuple[Any, Any]], start: Position, quietly: bool
    ) -> Iterator[tuple[Batch, Callable[[], Position]]]:
        """Numbers the rows. Each batch waits for the next, because the last may end in totals."""
        n_pieces, n_records, n_rows, _ = start
        waiting: Any = None
        with named(self.origin):
            try:
                for piece, (columns, places, count) in parsed:
                    first = self._first_row + n_records
                    rows = (
                        range(first, first + count) if isinstance(places, range) else first + places
                    )
                    batch = Batch(dict(enumerate(columns)), rows, self.origin, n_rows)
                    self.n_blank += (count - batch.n_rows) * (self.is_text and not quietly)
                    n_pieces, n_records, n_rows = (
                        n_pieces + 1,
                        n_records + count,
                        n_rows + batch.n_rows,
                    )
                    if batch.n_rows:
                        yield from [waiting] if waiting else []
                        waiting = (
                            batch,
                            lambda p=piece, at=(n_pieces, n_records, n_rows): Position(
                                *at, _checksum(p)
                            ),
                        )
            except text_files.RowError as error:
                place, problem = error.args
                raise _NamedError(
                    f"{self.origin}, row {self._first_row + n_records + place}: {problem}."
                ) from None
        if waiting:
            yield (
                self._without_totals(waiting[0], quietly) if self.is_text else waiting[0],
                waiting[1],
            )

    def _without_totals(self, batch: Batch, quietly: bool) -> Batch:
        column = next(column for column in batch.columns.values() if column[-1].is_valid)
        label = column[-1].as_py()
        if (
            batch.n_rows == 1
            or not _TOTAL.fullmatch(label)
            or pc.sum(pc.equal(column, label)).as_py() > 1
        ):
            return batch
        self.notes += [] if quietly else [f"Skipped row {batch.rows[-1]}, which holds totals."]
        return batch.where(np.arange(batch.n_rows) < batch.n_rows - 1)


class _NamedError(ValueError):
    """Its message names the file already."""


@contextlib.contextmanager
def named(origin: str) -> Iterator[None]:
    """Puts the file's name in the messages of what its readers raise."""
    try:
        yield
    except _NamedError as error:
        raise ValueError(str(error)) from None
    except UnicodeError as error:
        problem = text_files.UNDECODABLE.format(getattr(error, "encoding", "such"))
        raise ValueError(f"{origin} {problem}.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException) as error:
        raise ValueError(f"{origin} is damaged or cut short: {error}") from None
    except ValueError as error:
        raise ValueError(f"{origin} {error}.") from None


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


@contextlib.contextmanager
def opened(data: Any, reading: Reading, known_names: Collection[str] = ()) -> Iterator[Table]:
    """`data` is a path, "-" for standard input, or a data frame."""
    if not is_path(data):
        yield frame_table(data)
        return
    origin = "standard input" if data == "-" else os.fspath(data)
    try:
        encoding = codecs.lookup(reading.encoding).name
    except LookupError:
        raise ValueError(f"The encoding {reading.encoding!r} is unknown.") from None
    with contextlib.ExitStack() as stack:
        stream: Any = sys.stdin.buffer if data == "-" else stack.enter_context(open(data, "rb"))
        stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
        with named(origin):
            is_plain_file = stream.seekable()
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream, is_plain_file = stack.enter_context(gzip.open(stream)), False
            if stream.peek(4).startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
                raise ValueError("is a workbook or a zip archive: save the table as CSV")
            if stream.peek(4).startswith(b"PAR1"):
                table = _parquet_table(
                    origin, stream if is_plain_file else io.BytesIO(stream.read())
                )
            else:
                if encoding != "utf-8":
                    stream = pa.transcoding_input_stream(pa.input_stream(stream), encoding, "utf-8")
                table = _text_table(origin, stream, reading, known_names)
        yield table


def _text_table(origin: str, stream: Any, reading: Reading, known_names: Collection[str]) -> Table:
    data, text = text_files.first_lines(stream)
    if is_libsvm(text):
        pieces = text_files.pieces(stream, data, 2, False)
        return Table(origin, ["label", "features"], pieces, text_files.parse_libsvm)
    layout = find_layout(text, reading.header, known_names)
    skipped = len("".join(lines_of(text)[: layout.n_lines]).encode())
    pieces = text_files.pieces(stream, data[skipped:], len(layout.names), layout.dialect.quotes)
    table = Table(
        origin,
        layout.names,
        pieces,
        lambda piece: text_files.parse_delimited(piece, layout),
        layout.n_skipped + 1,
    )
    table.has_header, table.is_text = layout.has_header, True
    table.notes += [f"Skipped {shown(title)}, above the table." for title in layout.titles]
    return table


def _parquet_table(origin: str, stream: Any) -> Table:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    return Table(origin, names, file.iter_batches(_batch_rows(names), columns=names), _parse_arrow)


def frame_table(
    frame: Any, extra: dict[str, Any] | None = None, is_one_batch: bool = False
) -> Table:
    """A pandas, polars or Arrow frame, a dict of columns, a list of dicts or an array."""
    has_names = not isinstance(frame, np.ndarray) or frame.ndim != 2
    if isinstance(frame, list) and frame and isinstance(frame[0], dict):
        frame = {
            name: [row.get(name) for row in frame] for name in {k: 0 for row in frame for k in row}
        }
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
    if len({len(array) for array in arrays}) != 1:
        raise ValueError(
            f"The columns must have one length; got {sorted({len(a) for a in arrays})}."
        )
    names = [name for name, _ in pairs]
    arrow, step = pa.table(arrays, [*map(str, range(len(names)))]), _batch_rows(names)
    step = max(step, len(arrow) * is_one_batch)
    slices = (arrow.slice(first, step) for first in range(0, len(arrow), step))
    with named("The data"):
        table = Table("The data", names, slices, _parse_arrow)
    table.has_header = has_names
    return table


def _as_arrow(column: Any) -> Any:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types, which as text can be told apart
        return pa.array([None if cell is None else str(cell) for cell in column], pa.string())


def _batch_rows(names: list[str]) -> int:
    return max(1024, min(1 << 16, BATCH_CELLS // max(1, len(names))))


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


def _checksum(piece: Any) -> int:
    return zlib.crc32(
        piece if isinstance(piece, bytes) else repr(piece.slice(0, 20).to_pydict()).encode()
    )
