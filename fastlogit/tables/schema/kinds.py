"""Infers from a sample of its cells what kind of column each is, and how it is spelled."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fastlogit.tables.reading import cells, columns
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.reading.columns import CATEGORY, DATE, INDEXED, NUMBER, TEXT, Column
from fastlogit.tables.reading.table import Reading

IDENTIFIER, EMPTY = "identifier", "empty"
MOST_EXAMINED = 1000  # distinct cells of a column, since each is read in Python
FEWEST_IDENTIFIED = 20  # rows, before being all different means anything
FEWEST_WORDS = 2.5  # in an average cell of free text; a level such as New York has fewer
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$)|[a-z](Id|ID)$")
_ID_LIKE_NAME = re.compile(r"(?i)^(index|row(.?names?|.?number)?|unnamed: 0|#|no\.?|key)$")
_FRACTION = re.compile(r"^\W*\d+[.,]\d+\s*$")  # which a measurement has, and a code does not


def spellings(array: Any, name: str) -> dict[str, int]:
    """How often each text that is not a gap occurs, for the first MOST_EXAMINED of them."""
    counts = columns.as_strings(array, name).value_counts()[:MOST_EXAMINED]
    pairs = zip(*(counts.field(k).to_pylist() for k in (0, 1)), strict=True)
    return {text: count for text, count in pairs if not cells.is_gap(text)}


def kind_of(name: str, array: Any) -> str:
    if array.type == columns.SPARSE_ROWS:
        return INDEXED
    if columns.is_datetime(array):
        return DATE
    is_string = pa.types.is_string(array.type)
    if columns.is_numeric(array):
        batch = Batch({}, range(1, len(array) + 1), "The data")  # for the rows in messages
        return _numeric_kind(name, columns.parse(batch, Column(name, NUMBER), array))
    if is_string and (values := columns.plain_values(array, Column(name, NUMBER))) is not None:
        kind = _numeric_kind(name, values)
        return CATEGORY if kind == NUMBER and _are_padded_codes(array, values) else kind
    counts = spellings(array, name)
    if not counts:
        return CATEGORY if len(array.unique()) > 2 else EMPTY
    if _mostly(counts, cells.is_date):
        return DATE
    strings = columns.as_strings(array, name)
    n_filled = len(array) - array.null_count
    n_distinct = len(strings.unique()) - bool(array.null_count)
    is_unique = n_distinct >= 0.999 * n_filled and n_filled >= FEWEST_IDENTIFIED
    if _mostly(counts, cells.is_number):
        return (IDENTIFIER if is_unique else CATEGORY) if _ID_NAME.search(name) else NUMBER
    # Chinese and Japanese have no spaces, and about two characters to a word.
    n_words = [len(text.split()) + sum(c > "\u2fff" for c in text[:40]) / 2 for text in counts]
    is_varied = n_distinct > max(0.3 * n_filled, min(FEWEST_IDENTIFIED, 0.9 * n_filled))
    if np.mean(n_words) >= FEWEST_WORDS and is_varied:
        return TEXT
    is_named_key = n_distinct == len(array) > 2 and _ID_NAME.search(name)
    return IDENTIFIER if is_unique or is_named_key else CATEGORY


def _numeric_kind(name: str, values: Any) -> str:
    values = values[~np.isnan(values)]
    if not len(values):
        return EMPTY
    if not np.isfinite(values).all() or (values % 1).any():
        return NUMBER
    counts_rows = len(values) > 2 and values[0] in (0, 1) and (np.diff(values) == 1).all()
    if counts_rows and (len(values) >= 5 * FEWEST_IDENTIFIED or not name):
        return IDENTIFIER
    is_serial = name.lower().endswith("id") and np.ptp(values) < 1.5 * len(values)
    if _ID_NAME.search(name) or _ID_LIKE_NAME.search(name) or is_serial or not name:
        is_unique = len(np.unique(values)) >= 0.999 * len(values) and len(values) > 2
        if is_unique and (name or len(values) >= 25 * FEWEST_IDENTIFIED):
            return IDENTIFIER
    return CATEGORY if _ID_NAME.search(name) else NUMBER


def _are_padded_codes(array: Any, values: Any) -> bool:
    """Postcodes and the like, which show themselves by a leading zero."""
    if not (np.nanmax(values) >= 1000 and np.nanmin(values) >= 0):
        return False
    texts = [text.strip() for text in array[:MOST_EXAMINED].drop_null().to_pylist()]
    return all(map(str.isdigit, texts)) and any(len(text) > 3 and text[0] == "0" for text in texts)


def _mostly(counts: Mapping[str, int], fits: Callable[[str], bool]) -> bool:
    """Whether the cells that do not fit are strays, and not a sign of another kind of column."""
    first_few = list(counts)[:40]
    if len(first_few) == 40 and sum(map(fits, first_few)) < 10:
        return False
    misfits = [count for text, count in counts.items() if not fits(text)]
    total = sum(counts.values())
    if misfits and len(counts) <= 12 and min(misfits) >= max(5, 0.02 * total):
        return False  # levels such as 0, 1, 2 and 3+
    is_few = sum(misfits) <= max(2, 0.1 * total) or len(misfits) <= 0.1 * len(counts)
    is_few = is_few or 2 * sum(bool(_FRACTION.search(text)) for text in counts) > len(counts)
    return is_few and 2 * len(misfits) <= len(counts) and 2 * sum(misfits) < total


def with_formats(wanted: list[Column], sample: Batch, reading: Reading) -> list[Column]:
    """The columns with this file's decimal marks and date orders.

    The user's options count first, then a column's own cells, then the other columns', and last
    the format that the column had in training.
    """

    @functools.cache
    def evidence(column: Column) -> Any:
        array = sample.columns[column.name]
        if not pa.types.is_string(array.type):
            return None
        find = cells.day_comes_first if column.kind == DATE else cells.decimal_mark
        return find(spellings(array, column.name))

    def choice(column: Column, given: Any, earlier: Any) -> Any:
        others = (other for other in wanted if other.kind == column.kind)
        found = (evidence(each) for each in (column, *others))
        return given if given is not None else next((p for p in found if p is not None), earlier)

    has_commas = any(
        column.kind == NUMBER and _holds_comma(sample.columns[column.name]) for column in wanted
    )
    result = []
    for column in wanted:
        if column.kind == DATE:
            column = column._replace(day_first=choice(column, reading.day_first, column.day_first))
        elif column.kind == NUMBER and (has_commas or reading.decimal or column.decimal == ","):
            column = column._replace(decimal=choice(column, reading.decimal, column.decimal))
        result.append(column)
    return result


def _holds_comma(array: Any) -> bool:
    return pa.types.is_string(array.type) and b"," in bytes(array.buffers()[2] or b"")
