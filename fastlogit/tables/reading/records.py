"""Reads the Python values of a single record as `columns` reads the cells of a table."""

import datetime
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fastlogit.data.wording import shown
from fastlogit.tables.reading import cells, columns
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.reading.columns import DATE, INDEXED, NUMBER, Column

Record = Mapping[Any, Any]  # values by column name


class RecordReader:
    def __init__(self, wanted: list[Column], missing: Iterable[str]) -> None:
        self.columns = {column.name: column for column in wanted}
        self.missing = {mark.strip().lower() for mark in missing}
        self.sentinels = {cells.number(mark, ".") for mark in self.missing if cells.is_number(mark)}

    def is_plain(self, name: str) -> bool:
        """Whether any int or float up to LARGEST_NUMBER stands for itself in this column."""
        return self.columns[name].kind == NUMBER and not self.sentinels

    def text(self, value: Any) -> str:
        """Empty for a gap."""
        text = "" if value is None else str(value)
        if isinstance(value, float | np.floating | bytes | datetime.date | datetime.time):
            text = columns.as_strings(pa.array([value], from_pandas=True), "")[0].as_py()
        return "" if self.missing and text.strip().lower() in self.missing else text

    def number(self, name: str, value: Any) -> float:
        """A number, or a date in seconds; NaN for a gap."""
        try:
            if abs(number := self._number(self.columns[name], value)) > columns.LARGEST_NUMBER:
                raise ValueError("is infinite or too large")
        except (ValueError, OverflowError) as error:
            raise ValueError(f"Column {name!r}: {shown(value)} {error}.") from None
        return math.nan if number in self.sentinels else number

    def batch(self, record: Record, names: Iterable[str]) -> Batch:
        """Those columns, as a parsed batch of one row, but with categories left as strings."""
        return Batch({name: self._array(name, record[name]) for name in names}, [1], "The data")

    def _number(self, column: Column, value: Any) -> float:
        if isinstance(value, numbers.Real | np.bool_) and column.kind == NUMBER:
            return float(value)
        if isinstance(value, datetime.timedelta):
            return value.total_seconds()
        text = self.text(value)
        if not isinstance(value, str):
            return column._replace(decimal=".").read_cell(text)
        if column.decimal == "," and "." in text and cells.is_ambiguous(text):
            raise ValueError("could have a decimal point or a thousands point: pass a number")
        return column.read_cell(text)

    def _array(self, name: str, value: Any) -> Any:
        kind = self.columns[name].kind
        if kind in (NUMBER, DATE):
            return np.array([self.number(name, value)])
        if kind == INDEXED:
            return pa.array([[(int(j), float(x)) for j, x in value.items()]], columns.SPARSE_ROWS)
        return pa.array([self.text(value)], pa.string())
