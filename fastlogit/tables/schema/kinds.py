"""Infers from a sample of its cells what kind of column each is, and how it is spelled."""

import collections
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
MOST_EXAMINED = 1000  # distinct cells of a column
FEWEST_IDENTIFIED = 20  # rows, before being all different means anything
FEWEST_WORDS = 2.5  # in an average cell of free text
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$)|[a-z](Id|ID)$")
_ID_LIKE_NAME = re.compile(r"(?i)^(index|row(.?names?|.?number)?|unnamed: 0|#|no\.?|key)$")
_FRACTION = re.compile(r"^\W*\d+[.,]\d+\s*$")  # which a measurement has, and a code does not
_SLOPPY_CODES = set("mfynt")


def spellings(array: Any, name: str) -> dict[str, int]:
    """How often each text that is not a gap occurs, for the first MOST_EXAMINED of them."""
    counts = columns.as_strings(array, name).value_counts()[:MOST_EXAMINED]
    pairs = zip(*(counts.field(k).to_pylist() for k in (0, 1)), strict=True)
    return {text: count for text, count in pairs if not cells.is_gap(text)}


def kind_of(name: str, array: Any) -> str:
    if columns.is_indexed(array):
        return INDEXED
    if columns.is_moment(array):
        return DATE
    is_string = pa.types.is_string(array.type)
    if columns.is_numeric(array):
        return _numeric_kind(
            name,
            columns.parse(
                Batch({}, range(1, len(array) + 1), "The data"), Column(name, NUMBER), array
            ),
        )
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
    n_words = np.mean(
        [len(text.split()) + sum(c > "\u2fff" for c in text[:40]) / 2 for text in counts]
    )
    if n_words >= FEWEST_WORDS and n_distinct > max(
        0.3 * n_filled, min(FEWEST_IDENTIFIED, 0.9 * n_filled)
    ):
        return TEXT
    return (
        IDENTIFIER
        if is_unique or (n_distinct == len(array) > 2 and _ID_NAME.search(name))
        else CATEGORY
    )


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
    return (
        is_few
        and 2 * (len(counts) - len(misfits)) >= len(counts)
        and len(misfits) < len(counts)
        and 2 * sum(misfits) < total
    )


def spelled(wanted: list[Column], sample: Batch, reading: Reading) -> list[Column]:
    """The columns with this file's decimal marks and date orders.

    What the reader was told counts first, then a column's own cells, then the other columns', and
    last what the column came with.
    """

    @functools.cache
    def proof(column: Column) -> Any:
        array = sample.columns[column.name]
        if not pa.types.is_string(array.type):
            return None
        find = cells.day_comes_first if column.kind == DATE else cells.decimal_mark
        return find(spellings(array, column.name))

    def choice(column: Column, told: Any, earlier: Any) -> Any:
        others = (other for other in wanted if other.kind == column.kind)
        proofs = (proof(each) for each in (column, *others))
        return told if told is not None else next((p for p in proofs if p is not None), earlier)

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


def case_matters(counts: Mapping[str, Any]) -> bool:
    """Whether spellings that differ only in case look like distinct codes, and not like slips."""
    groups = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
    for text, count in counts.items():
        exact = cells.level(text, True)
        groups[exact.casefold()][exact] += count
    clashes = {key: group for key, group in groups.items() if len(group) > 1}
    if not clashes or clashes.keys() <= _SLOPPY_CODES or clashes.keys() <= {"no", "ok"}:
        return False

    def is_deliberate(key: str, group: collections.Counter[str]) -> bool:
        usual = {key, key.upper(), key.title(), key.capitalize()}
        if sum(text not in usual for text in group) > (len(key) > 2 and key.isalpha()):
            return " " not in key
        is_code = len(key) <= 2 or (len(key) <= 6 and key.isalnum() and not key.isalpha())
        return is_code and group.most_common(2)[1][1] >= max(2, 0.15 * group.total())

    return 2 * sum(map(is_deliberate, clashes, clashes.values())) > len(clashes)
