"""Whole columns to numbers, dates or coded levels. Arrow reads plain cells, `cells` the rest."""

import contextlib
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlogit.data.wording import shown
from fastlogit.kernels.runtime.language import Floats
from fastlogit.tables.reading import cells
from fastlogit.tables.reading.batch import Batch

# The kinds of column. A HASHED one is a category left as strings; INDEXED is LIBSVM's features.
NUMBER, DATE, CATEGORY = "number", "date", "category"
TEXT, HASHED, INDEXED = "text", "hashed", "indexed"
SPARSE_ROWS = pa.list_(pa.struct({"index": pa.int32(), "value": pa.float64()}))
LARGEST_NUMBER = 1e150  # its square is finite
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class Column(NamedTuple):
    """How to read one column."""

    name: str
    kind: str
    decimal: str | None = None
    day_first: bool | None = None

    def read_cell(self, text: str) -> float:
        if self.kind == DATE:
            return cells.date(text, self.day_first)
        return cells.number(text, self.decimal)


def parse(batch: Batch, column: Column, array: Any, advice: str = "") -> Any:
    """float64 with NaN for gaps, a dictionary array, or strings. What is parsed already stays."""
    if isinstance(array, np.ndarray) or (column.kind == CATEGORY and _is_coded(array)):
        return array
    array = array.dictionary_decode() if _is_coded(array) else array
    if column.kind == INDEXED:
        if array.type != SPARSE_ROWS:
            raise ValueError(f"{batch.origin} is a table, but the model is for LIBSVM files.")
        return array
    if column.kind in (CATEGORY, TEXT, HASHED):
        strings = as_strings(array, column.name)
        return strings.dictionary_encode() if column.kind == CATEGORY else strings
    values = _typed(array, column)
    if values is None:
        values = _from_text(batch, column, array, advice)
    if (too_large := np.abs(values) > LARGEST_NUMBER).any():
        place = int(too_large.argmax())
        problem = f"{shown(array[place].as_py())} is infinite or too large"
        raise batch.error(place, column.name, problem)
    return values


def as_strings(array: Any, name: str) -> Any:
    """With an empty string for each gap."""
    try:
        strings = array.cast(pa.string())
        if pa.types.is_floating(array.type):  # codes become floats as soon as one is missing
            values = _floats(array)
            is_whole = (np.abs(values) < 2**63) & (values == np.floor(values))
            whole = pa.array(np.where(is_whole, values, 0).astype(np.int64)).cast(pa.string())
            strings = pc.if_else(is_whole, whole, strings)
    except pa.ArrowException:
        problem = f"holds {array.type}, which cannot be used: drop it"
        raise ValueError(f"Column {name!r} {problem}.") from None
    return strings.fill_null("") if strings.null_count else strings


def is_numeric(array: Any) -> bool:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_duration
    return any(is_kind(array.type) for is_kind in kinds)


def is_datetime(array: Any) -> bool:
    return pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)


def _is_coded(array: Any) -> bool:
    return pa.types.is_dictionary(array.type)


def blanked(array: Any, marks: Collection[str]) -> Any:
    """With null for each cell that is one of the marks."""
    if marks and is_numeric(array):
        numbers = pa.array([*map(cells.number, filter(cells.is_number, marks))], pa.float64())
        found = pc.is_in(array.cast(pa.float64(), safe=False), numbers)
    elif marks and pa.types.is_string(array.type):
        spelled = pc.utf8_lower(pc.utf8_trim_whitespace(array))
        found = pc.is_in(spelled, pa.array([mark.strip().lower() for mark in marks]))
    else:
        return array
    return pc.if_else(found, None, array)


def _typed(array: Any, column: Column) -> Floats | None:
    """The values, if the array's type already suits the column. Times are in seconds."""
    if column.kind == DATE and is_datetime(array):
        array = array.cast(pa.timestamp("s")) if pa.types.is_date(array.type) else array
    elif column.kind == DATE or not (is_numeric(array) or pa.types.is_boolean(array.type)):
        return None
    if unit := getattr(array.type, "unit", None):
        return _floats(array.cast(pa.int64())) / _PER_SECOND[unit]
    return _floats(array)


def _floats(array: Any) -> Floats:
    return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def plain_values(strings: Any, column: Column) -> Floats | None:
    """The values, if every cell is a gap or in the form that programs write."""
    if column.decimal == ",":
        if pc.any(pc.match_substring(strings, ".")).as_py():
            return None
        strings = pc.replace_substring(strings, ",", ".")
    kind = pa.timestamp("us") if column.kind == DATE else pa.float64()
    # Each step costs a pass, so it is taken only if the cast fails without it.
    for step in lambda s: s, pc.ascii_trim_whitespace, lambda s: blanked(s, cells.NO_VALUE):
        strings = step(strings)
        with contextlib.suppress(pa.ArrowInvalid):
            strings[:64].cast(kind)  # a cast that fails does so slowly, cell by cell
            return _typed(strings.cast(kind), column)
    return None


def _from_text(batch: Batch, column: Column, array: Any, advice: str) -> Floats:
    if pa.types.is_string(array.type) and (values := plain_values(array, column)) is not None:
        return values
    coded = as_strings(array, column.name).dictionary_encode()
    codes, distinct = coded.indices.to_numpy(), []
    for text in coded.dictionary.to_pylist():
        try:
            distinct.append(column.read_cell(text))
        except ValueError as error:
            advice = "" if isinstance(error, cells.AmbiguousError) else advice
            place = int((codes == len(distinct)).argmax())
            raise batch.error(place, column.name, f"{shown(text)} {error}{advice}") from None
    return np.array(distinct, float)[codes]
