"""A table that is read once, as numbered batches of Arrow columns."""

import contextlib
import functools
import gzip
import itertools
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from fastlogit.data.caching import cached_property
from fastlogit.data.threads import ahead
from fastlogit.data.wording import counted
from fastlogit.tables.reading import footers, text_files
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.reading.heads import HEAD_ROWS, head_of

MOST_COLUMNS = 100_000


class Reading(NamedTuple):
    """The user's options for reading a file. None leaves one to be inferred."""

    encoding: str = "utf-8"
    header: bool | None = None
    decimal: str | None = None
    day_first: bool | None = None
    missing: tuple[str, ...] = ()  # more marks for a gap
    default_missing: bool = True  # whether the usual marks, such as NA, count too
    largest_piece: int = 1 << 23  # bytes, which only wide tables reach
    piece_stretch: int = 1  # longer pieces cost fewer calls, and more memory


class Position(NamedTuple):
    """How far a table has been read."""

    n_pieces: int = 0
    n_records: int = 0
    n_rows: int = 0
    checksum: int = 0  # of the last piece


class Table:
    """An open table. Its `pieces`, chunks of whole rows, are parsed into `batches`, only once."""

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
        self.may_have_totals, self.delimiter = False, ""
        self.declared: set[int] = set()  # the columns that a frame holds as categories
        self.orders: dict[int, list[Any]] = {}  # the levels of those whose order is declared
        self.index: set[int] = set()  # those that are a frame's index
        self.notes: list[str] = []
        self.n_blank = 0
        self._pieces, self._parse, self._first_row = self._trimmed(pieces), parse, first_row
        self._read: list[tuple[Any, Any]] = []  # the pieces that `head` took, and their parses
        self.head_bytes, self.is_all_in_head = 1 << 24, True

    @cached_property
    def _first_batches(self) -> list[Batch]:
        batches = []
        for batch, _ in self._batches(self._remembered(self._pieces), Position(), quietly=True):
            batches.append(batch)
            n_bytes = sum(each.n_bytes for each in batches)
            if batch.first + batch.n_rows >= HEAD_ROWS or n_bytes > self.head_bytes:
                self.is_all_in_head = False
                break
        return batches

    @property
    def is_empty(self) -> bool:
        return "head" not in vars(self) and not self._first_batches

    @cached_property
    def head(self) -> Batch:
        """The first HEAD_ROWS rows, or fewer of a very wide table."""
        if self.is_empty:
            raise ValueError(f"{self.origin} has no rows of data.")
        return head_of(vars(self).pop("_first_batches"))

    def batches(self) -> Iterator[Batch]:
        return (batch for batch, _ in self.positioned(Position()))

    def positioned(self, start: Position) -> Iterator[tuple[Batch, Callable[[], Position]]]:
        """The batches after `start`, each with a function that gives the position after it."""
        read, self._read = self._read, []
        pairs = itertools.chain(read, ((piece, None) for piece in self._pieces))
        if start.n_pieces:
            with naming_errors(self.origin):
                last = next(itertools.islice(pairs, start.n_pieces - 1, None), None)
            if last is None or _checksum(last[0]) != start.checksum:
                raise ValueError(f"{self.origin} is not the data that was being read before.")
        parsed = ahead(lambda pair: (pair[0], pair[1] or self._parse(pair[0])), pairs)
        yield from self._batches(parsed, start, quietly=False)
        if self.n_blank:
            self.notes.append(f"Skipped {counted(self.n_blank, 'blank row')}.")

    def _trimmed(self, pieces: Iterator[Any]) -> Iterator[Any]:
        """Being a generator, it looks at `delimiter` only when reading begins."""
        if self.delimiter and len(self.names) > 1:
            pieces = footers.without_notes(pieces, self.delimiter, len(self.names), self.notes)
        yield from pieces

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
        with naming_errors(self.origin):
            try:
                for piece, (columns, places, count) in parsed:
                    first = self._first_row + n_records
                    is_whole = isinstance(places, range)
                    rows = range(first, first + count) if is_whole else first + places
                    batch = Batch(dict(enumerate(columns)), rows, self.origin, n_rows)
                    self.n_blank += (count - batch.n_rows) * (self.is_text and not quietly)
                    n_pieces, n_records = n_pieces + 1, n_records + count
                    n_rows += batch.n_rows
                    if batch.n_rows:
                        yield from [waiting] if waiting else []
                        after = functools.partial(_position, piece, n_pieces, n_records, n_rows)
                        waiting = batch, after
            except text_files.RowError as error:
                place, problem = error.args
                row = self._first_row + n_records + place
                raise _NamedError(f"{self.origin}, row {row}: {problem}.") from None
        if waiting:
            batch, after = waiting
            if self.may_have_totals:
                batch = footers.without_totals(batch, [] if quietly else self.notes)
            yield from [(batch, after)] if batch.n_rows else []


class _NamedError(ValueError):
    """Its message names the file already."""


@contextlib.contextmanager
def naming_errors(origin: str) -> Iterator[None]:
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


def _position(piece: Any, n_pieces: int, n_records: int, n_rows: int) -> Position:
    return Position(n_pieces, n_records, n_rows, _checksum(piece))


def _checksum(piece: Any) -> int:
    """Checkpoints hold it, so that it must stay the same from one version to the next."""
    if isinstance(piece, bytes):
        return zlib.crc32(piece)
    rows = piece.slice(0, 20)
    try:
        values = rows.to_pydict()
    except (ValueError, OverflowError):  # Python's times have no nanoseconds, and end in 9999
        values = [column.to_string(window=20) for column in rows.columns]
    return zlib.crc32(repr(values).encode())
