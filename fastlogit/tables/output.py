"""Writes CSV that a spreadsheet will not take for formulas."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_FORMULA = r"^([\s\x00]*[-=+@＝＋－＠]|[\t\r])"
_NUMBER = r"^ *[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)? *$"
_NEEDS_QUOTES = re.compile(rb'[",;\t\r\n]')  # some spreadsheets split at semicolons or tabs


def defused(strings: Any) -> Any:
    """With an apostrophe before any text that starts like a formula. Numbers stay numbers."""
    is_formula = pc.match_substring_regex(strings, _FORMULA)
    if not pc.any(is_formula).as_py():
        return strings
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(strings, _NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", strings, ""), strings)


def as_csv(columns: list[Any]) -> Any:
    """The bytes of these rows. A dictionary array's levels are examined once each."""
    needs_quotes, arrays = False, []
    for column in columns:
        is_coded = pa.types.is_dictionary(column.type)
        values = column.dictionary if is_coded else column
        if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
            values = defused(values.cast(pa.string()))
            needs_quotes |= bool(_NEEDS_QUOTES.search(values.buffers()[2] or b""))
        arrays.append(values.take(column.indices) if is_coded else values)
    options = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if needs_quotes else "none"
    )
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(arrays, [*map(str, range(len(arrays)))]), sink, options)
    return sink.getvalue()
