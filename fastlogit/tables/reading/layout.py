"""Works out where in a text file the table starts, and whether with a header."""

import collections
import itertools
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from fastlogit.tables.reading import cells
from fastlogit.tables.reading.dialect import (
    Dialect,
    above_notes,
    find_dialect,
    sample_of,
    usual_width,
)
from fastlogit.tables.reading.notes import Row, is_value

MOST_TITLE_ROWS = 40
_YEAR = re.compile(r"(19|20)\d\d")


class Expected(NamedTuple):
    """What the user's options or a model tell of a file."""

    names: Collection[str] = ()  # a row that holds some is likely the header
    header: bool = True  # the guess, where nothing shows whether there is one
    only_name: str | None = None  # of a model's only column
    is_only_text: bool = False  # whether that column holds anything but numbers
    totals: bool = True  # False if "Total" is a level
    gap_rows: bool = False  # whether a row of a few empty cells is to be kept
    libsvm: bool = False  # whether the model was fitted on LIBSVM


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
    grid = _Grid(above_notes(rows))
    top = None
    if header is not False:
        top = grid.named_row(expected.names, grid.candidates)
        top = grid.partly_named_row(header, expected) if top is None else top
        top = grid.header_row(header, expected.header) if top is None else top
        top = grid.first_data_row() if top is None and header else top
    names = [""] * grid.width if top is None else grid.names_in(top)
    start = grid.first_data_row() if top is None else top
    titles = [" ".join(filter(None, row)) for row in rows[:start] if any(row)]
    n_skipped = start + (top is not None)
    if top is not None and grid.holds_units(n_skipped):
        titles.append(" ".join(filter(None, rows[n_skipped])))
        n_skipped += 1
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

    def named_row(self, names: Collection[str], among: list[int]) -> int | None:
        known = {cells.name_key(name) for name in names if not name.isdigit()}
        matches = {k: len(known & {*map(cells.name_key, self.rows[k])}) for k in among}
        if not any(matches.values()):
            return None
        best = max(matches, key=matches.__getitem__)
        for_header, for_data = self.votes(best)
        return best if best <= self.whole[0] or for_header >= max(1, for_data) else None

    def partly_named_row(self, is_certain: bool | None, expected: Expected) -> int | None:
        """A header that leaves many columns unnamed. Unlike a title, it has data right below."""
        end = self.candidates[0] if self.candidates else MOST_TITLE_ROWS
        if self.candidates and (self.looks_like_header(end) or self.is_numbered(end)):
            return None
        filled = [k for k, row in enumerate(self.rows[: end + 1]) if any(row)]
        for k, after in itertools.pairwise(filled):
            row, is_whole = self.rows[k], k in self.whole
            is_named = is_whole and self.named_row(expected.names, [k]) is not None
            if sum(map(bool, row)) > 1:
                for_header, for_data = self.votes(after)
                is_above_data = for_data > for_header or (is_named and not for_header)
                is_likely = is_whole and expected.header and self.looks_like_header(k)
            else:  # one word is more often a title, so its own column must show otherwise
                column = tuple(later[0] for later in self.below(after))
                is_above_data = is_whole and _vote(self.rows[after][0], column, True) < 0
                is_likely = False
            if is_above_data and after in self.whole and (is_certain or is_named or is_likely):
                return k
        return None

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

    def holds_units(self, k: int) -> bool:
        """Words above numbers or dates, and above other columns nothing, or words in brackets."""
        if k not in self.whole or len(below := self.below(k)) < 2:
            return False
        row, n_units = self.rows[k], 0
        for cell, column in zip(row, zip(*below, strict=True), strict=True):
            if cells.is_gap(cell):
                continue
            if is_value(cell) or cell in column:
                return False
            if all(is_value(value) or cells.is_gap(value) for value in column) and any(column):
                n_units += 1
            elif cell[0] + cell[-1] not in ("()", "[]"):
                return False
        return n_units > 0 and len(set(row)) > 1  # one word throughout is a mark for a gap

    def first_data_row(self) -> int:
        """A title that a spreadsheet padded with delimiters is one cell of words."""
        firsts = collections.Counter(self.rows[k][0] for k in self.whole)
        for k in self.whole:
            first, *rest = self.rows[k]
            if self.n_used < 2 or any(rest) or is_value(first) or firsts[first] > 1:
                return k
        return self.whole[0]

    def votes(self, k: int, trusts_levels: bool = True) -> tuple[int, int]:
        """How many cells look like the names of their columns, and how many like their values."""
        row = [""] * (self.width - len(self.rows[k])) + self.rows[k]
        if not (below := self.below(k)):
            return 0, sum(map(is_value, row))
        pairs = zip(row[:60], zip(*below, strict=True), strict=False)
        votes = [_vote(cell, column, trusts_levels) for cell, column in pairs]
        return sum(vote for vote in votes if vote > 0), -sum(vote for vote in votes if vote < 0)


def _vote(cell: str, column: tuple[str, ...], trusts_levels: bool) -> int:
    """Positive if the cell looks like the column's name, negative if like one of its values."""
    values = [value for value in column if not cells.is_gap(value)]
    if cells.is_gap(cell) or not values:
        return 0
    if 2 * sum(map(is_value, values[:12])) > len(values[:12]):
        is_year_above_others = _YEAR.fullmatch(cell) and not any(map(_YEAR.fullmatch, values))
        return 0 if is_year_above_others else -1 if is_value(cell) else 1
    if len(cell) > 60 and 4 * max(map(len, values)) > len(cell):
        return -2
    if cell.casefold() in map(str.casefold, values):
        return -1
    return int(trusts_levels and 1 < len(set(values)) <= len(values) / 8)
