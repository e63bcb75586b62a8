"""Works out where in a text file the table starts, and whether with a header."""

import collections
import itertools
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from fastlogit.tables.reading import cells, times
from fastlogit.tables.reading.dialect import Dialect, find_dialect, sample_of, usual_width

MOST_TITLE_ROWS = 40
_YEAR = re.compile(r"(19|20)\d\d")

Row = list[str]


class Expected(NamedTuple):
    """What the user's options or a model tell of a file."""

    names: Collection[str] = ()  # a row that holds some is likely the header
    header: bool = True  # the guess, where nothing shows whether there is one
    only_name: str | None = None  # of a model's only column
    is_only_text: bool = False  # whether that column holds anything but numbers
    totals: bool = True  # False if "Total" is a level
    gap_rows: bool = False  # whether a row of a few empty cells is to be kept


class Layout(NamedTuple):
    dialect: Dialect
    names: list[str]
    has_header: bool
    n_skipped: int  # records before the data, the header included
    n_lines: int  # that those take
    titles: list[str]


def find_layout(lines: list[str], header: bool | None, expected: Expected) -> Layout:
    dialect = find_dialect(lines, expected.only_name, expected.is_only_text)
    reader: Any = dialect.records(lines)
    rows, ends = list[Row](), [0]
    for record in itertools.islice(reader, len(sample_of(lines)) + MOST_TITLE_ROWS):
        rows.append([cells.tidy(cell) for cell in record])
        ends.append(reader.line_num)
    if not any(map(any, rows)):
        raise ValueError("is empty")
    grid = _Grid(rows)
    top = None
    if header is not False:
        top = grid.named_row(expected.names)
        top = grid.header_row(header, expected.header) if top is None else top
    names = [""] * grid.width if top is None else grid.names_in(top)
    start = grid.first_data_row() if top is None else top
    titles = [" ".join(filter(None, row)) for row in rows[:start] if any(row)]
    n_skipped = start + (top is not None)
    return Layout(dialect, names, top is not None, n_skipped, ends[n_skipped], titles)


class _Grid:
    """A file's first rows."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows, self.width = rows, usual_width(rows)[0]
        # Rows of the usual width; and as candidates for the header, those that are mostly filled.
        self.whole = [k for k, row in enumerate(rows) if len(row) == self.width and any(row)]
        self.n_used = sum(map(any, zip(*(rows[k] for k in self.whole), strict=True)))
        fewest = max(min(2, self.n_used), 0.6 * self.n_used)
        self.candidates = [
            k
            for k, row in enumerate(rows[:MOST_TITLE_ROWS])
            if any(row) and sum(map(bool, row)) + (not row[0]) >= fewest
        ]

    def below(self, k: int) -> list[Row]:
        return [self.rows[later] for later in self.whole if later > k][:40]

    def named_row(self, names: Collection[str]) -> int | None:
        known = {cells.name_key(name) for name in names if not name.isdigit()}
        matches = {k: len(known & {*map(cells.name_key, self.rows[k])}) for k in self.candidates}
        if not any(matches.values()):
            return None
        best = max(matches, key=matches.__getitem__)
        for_header, for_data = self.votes(best)
        return best if best <= self.whole[0] or for_header >= max(1, for_data) else None

    def header_row(self, is_certain: bool | None, is_usual: bool) -> int | None:
        for k in self.candidates:
            row = self.rows[k]
            is_short = len(row) == self.width - 1
            if is_short and (k + 1 not in self.whole or self.looks_like_header(k + 1)):
                continue
            if len(row) < self.width - 1 or any(row[self.width :]):
                continue
            if is_certain or self.is_numbered(k):
                return k
            for_header, for_data = self.votes(k, trusts_levels=is_usual)
            is_unknown = not (for_header or for_data or is_short or all(map(cells.is_gap, row)))
            if for_header >= max(1, for_data) or (is_unknown and is_usual):
                return k
            if not is_short:
                break
        return None

    def looks_like_header(self, k: int) -> bool:
        for_header, for_data = self.votes(k)
        return for_header > for_data

    def is_numbered(self, k: int) -> bool:
        """0, 1, 2 and so on are how pandas names columns that have no names."""
        names = self.rows[k][not self.rows[k][0] :]
        is_unlike = len(names) > 4 or any("." in cell for row in self.below(k) for cell in row)
        return len(names) > 1 and is_unlike and names == [*map(str, range(len(names)))]

    def names_in(self, k: int) -> list[str]:
        names, below = self.rows[k], self.below(k)
        if len(names) == self.width - 1 and below:
            if not any(row[-1] for row in below):  # the rows end in a delimiter
                return [*names, ""]
            if len({row[0] for row in below}) == len(below) > 2:  # R leaves its row names unnamed
                return ["row.names", *names]
        return names if any(names[self.width :]) else names[: self.width]

    def first_data_row(self) -> int:
        """A title that a spreadsheet padded with delimiters is one cell of words."""
        firsts = collections.Counter(self.rows[k][0] for k in self.whole)
        for k in self.whole:
            first, *rest = self.rows[k]
            if self.n_used < 2 or any(rest) or _is_value(first) or firsts[first] > 1:
                return k
        return self.whole[0]

    def votes(self, k: int, trusts_levels: bool = True) -> tuple[int, int]:
        """How many cells look like the names of their columns, and how many like their values."""
        row = [""] * (self.width - len(self.rows[k])) + self.rows[k]
        if not (below := self.below(k)):
            return 0, sum(map(_is_value, row))
        pairs = zip(row[:60], zip(*below, strict=True), strict=False)
        votes = [_vote(cell, column, trusts_levels) for cell, column in pairs]
        return sum(vote for vote in votes if vote > 0), -sum(vote for vote in votes if vote < 0)


def _vote(cell: str, column: tuple[str, ...], trusts_levels: bool) -> int:
    """Positive if the cell looks like the column's name, negative if like one of its values."""
    values = [value for value in column if not cells.is_gap(value)]
    if cells.is_gap(cell) or not values:
        return 0
    if 2 * sum(map(_is_value, values[:12])) > len(values[:12]):
        is_year_above_others = _YEAR.fullmatch(cell) and not any(map(_YEAR.fullmatch, values))
        return 0 if is_year_above_others else -1 if _is_value(cell) else 1
    if len(cell) > 60 and 4 * max(map(len, values)) > len(cell):
        return -2
    if cell.casefold() in map(str.casefold, values):
        return -1
    return int(trusts_levels and 1 < len(set(values)) <= len(values) / 8)


def _is_value(cell: str) -> bool:
    return cells.is_number(cell) or times.is_day(cell)
