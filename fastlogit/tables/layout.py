"""Works out from its first lines how a text file is laid out."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from fastlogit.tables import cells

DELIMITERS = "\t;|, "  # of two that split as evenly, the earlier is less likely to be in a cell
SAMPLE_ROWS = 200
SAMPLE_CHARACTERS = 1 << 16
MOST_TITLE_ROWS = 40
_LIBSVM_LINE = re.compile(r"[-+.\deE]+(\s+qid:\d+)?(\s+\d+:[-+.\deE]+)*")


class Dialect(NamedTuple):
    delimiter: str
    quotes: bool
    is_padded: bool = False  # by runs of spaces, or spaces before quotes

    def records(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        if self.delimiter == " ":
            lines = (line.strip(" \t\r\n").replace("\t", " ") + "\n" for line in lines)
        quoting = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.delimiter, quoting=quoting, skipinitialspace=True, strict=strict
        )


class Layout(NamedTuple):
    dialect: Dialect
    names: list[str]
    has_header: bool
    n_skipped: int  # records before the data, the header included
    n_lines: int  # that those take
    titles: list[str]


def lines_of(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def is_libsvm(text: str) -> bool:
    lines = [line.partition("#")[0].strip() for line in text[:SAMPLE_CHARACTERS].splitlines()]
    lines = [line for line in lines[: -1 if len(text) > SAMPLE_CHARACTERS else None] if line]
    lines = lines[:20] or [" ".join(text[:SAMPLE_CHARACTERS].split()[:20])]
    return ":" in "".join(lines) and all(map(_LIBSVM_LINE.fullmatch, lines))


def find_layout(text: str, header: bool | None, known_names: Collection[str]) -> Layout:
    """`text` is whole lines. A row that holds one of `known_names` is likely the header."""
    lines = lines_of(text)
    n_long = sum(
        total < SAMPLE_CHARACTERS for total in itertools.accumulate(map(len, lines[:SAMPLE_ROWS]))
    )
    n_sampled = max(n_long, 12)
    dialect = _dialect(lines[:n_sampled], lines, text)
    counter = iter(lines)
    rows, ends = [], [0]
    for record in itertools.islice(dialect.records(counter), n_sampled + MOST_TITLE_ROWS):
        rows.append([cells.tidy(cell) for cell in record])
        ends.append(len(lines) - counter.__length_hint__())  # type: ignore[attr-defined]
    if not any(map(any, rows)):
        raise ValueError("is empty")
    width = _usual_width(rows)[0]
    top, has_header = _top_row(rows, width, header, {cells.name_key(name) for name in known_names})
    names = rows[top] if has_header else [""] * width
    if len(names) < width:  # R leaves its row names unnamed; others end rows with a delimiter
        is_last_used = any(row[-1] for row in rows if len(row) == width)
        names = ["row.names", *names] if is_last_used else [*names, ""]
    titles = [" ".join(filter(None, row)) for row in rows[:top] if any(row)]
    return Layout(
        dialect, names[:width], has_header, top + has_header, ends[top + has_header], titles
    )


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """The commonest number of cells, later rows counting for more than titles; and its share."""
    votes = collections.Counter[int]()
    for position, row in enumerate(filter(any, rows)):
        votes[len(row)] += 1 + min(position, 10)
    width, count = (votes.most_common(1) or [(1, 0)])[0]
    return width, count / max(1, votes.total())


def _dialect(sample: list[str], lines: list[str], text: str) -> Dialect:
    def evenness(dialect: Dialect) -> float:
        try:
            width, share = _usual_width(list(dialect.records(sample)))
        except csv.Error:
            return 0.0
        return share if width > 1 else 0.0

    scores = {
        delimiter: max(evenness(Dialect(delimiter, quotes)) for quotes in (True, False))
        for delimiter in DELIMITERS
    }
    if scores[" "] < 1 or sorted(scores.values())[-2] == 1:  # spaces must split best of all
        scores[" "] *= 0.7
    else:
        scores[" "] = 2
    best = max(scores.values())
    delimiter = next(mark for mark in DELIMITERS if scores[mark] >= 0.9 * best)
    quoted, bare = (Dialect(delimiter, quotes) for quotes in (True, False))
    if best < 0.5:  # a single column
        delimiter = "\x1f"
    elif delimiter == "\t" and '"' not in text:
        return bare  # tab-separated text seldom quotes, so any later quote is likely a stray
    elif '"' in text and not _quotes_pair_up(quoted, lines) and evenness(bare) >= evenness(quoted):
        return bare
    is_padded = delimiter == " " or re.search(re.escape(delimiter) + ' +"', "".join(sample))
    return Dialect(delimiter, True, bool(is_padded))


def _quotes_pair_up(dialect: Dialect, lines: list[str]) -> bool:
    padding = re.compile(f'" +(?=[{dialect.delimiter}\r\n])')
    try:
        collections.deque(dialect.records((padding.sub('"', line) for line in lines), True), 0)
    except csv.Error:
        return False
    return True


def _top_row(
    rows: list[list[str]], width: int, header: bool | None, known: set[str]
) -> tuple[int, bool]:
    """Where the table starts, and whether with a header."""
    whole = [k for k, row in enumerate(rows) if len(row) == width and any(row)]
    n_used = sum(map(any, zip(*(rows[k] for k in whole), strict=True)))
    tops = [
        k
        for k, row in enumerate(rows[:MOST_TITLE_ROWS])
        if abs(len(row) - width) <= 1
        and not any(row[width:])
        and sum(map(bool, row)) >= max(min(2, n_used), 0.6 * n_used) - (row[:1] == [""])
        and any(row)
    ]

    def votes(k: int) -> tuple[int, int]:
        row = [""] * (width - len(rows[k])) + rows[k]
        return _votes(row, [rows[later] for later in whole if later > k][:40])

    if header is not False:
        matches = {
            k: len(known & {cells.name_key(cell) for cell in rows[k] if not cell.isdigit()})
            for k in tops
        }
        if any(matches.values()):
            named = max(tops, key=matches.__getitem__)
            if named <= whole[0] or votes(named)[0] >= max(1, votes(named)[1]):
                return named, True
        for k in tops:
            if (
                rows[k][-width + 1 :] in ([*map(str, range(j, j + width - 1))] for j in (0, 1))
                and width > 4
                and rows[k][0] in ("", "0")
            ):
                return k, True  # how pandas names columns that have no names
            for_header, for_data = votes(k)
            is_short = len(rows[k]) < width
            if is_short and (k + 1 not in whole or votes(k + 1)[0] > votes(k + 1)[1]):
                continue
            if header or for_header >= max(1, for_data) or not (for_data or is_short):
                return k, True
            if not is_short:
                break
    # A title that a spreadsheet padded with delimiters is one cell of words.
    firsts = collections.Counter(rows[k][0] for k in whole)
    data = (
        k
        for k in whole
        if n_used < 2 or any(rows[k][1:]) or _is_value(rows[k][0]) or firsts[rows[k][0]] > 1
    )
    return next(data, whole[0]), False


def _votes(row: list[str], below: list[list[str]]) -> tuple[int, int]:
    """How many cells look like the names of their columns, and how many like their values."""
    if not below:
        n_numbers = sum(map(cells.is_number, row))
        return len(row) * (not n_numbers), n_numbers
    for_header = for_data = 0
    for cell, column in zip(row[:60], zip(*below, strict=True), strict=False):
        values = [value for value in column if not cells.is_gap(value)]
        if cells.is_gap(cell) or not values:
            continue
        if 2 * sum(map(_is_value, values[:12])) > len(values[:12]):
            is_name = not _is_value(cell)
        elif len(cell) > 60 and 4 * max(map(len, values)) > len(cell):
            for_data, is_name = for_data + 1, False
        elif cell.casefold() in map(str.casefold, values):
            is_name = False
        elif 8 * len(set(values)) <= len(values) and len(set(values)) > 1:
            is_name = True
        else:
            continue
        for_header, for_data = for_header + is_name, for_data + (not is_name)
    return for_header, for_data


def _is_value(cell: str) -> bool:
    return cells.is_number(cell) or cells.is_date(cell)
