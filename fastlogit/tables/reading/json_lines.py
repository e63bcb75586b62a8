"""Reads JSON Lines: an object on each line. Nested objects become columns with dotted names."""

import codecs
import contextlib
import functools
import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from fastlogit.data.wording import shown
from fastlogit.tables.reading import text_files
from fastlogit.tables.reading.frames import arrow_table
from fastlogit.tables.reading.heads import HEAD_ROWS
from fastlogit.tables.reading.table import Table

HEAD_BYTES = 1 << 26  # the most that is searched for keys


def json_table(origin: str, stream: Any, ignores_new_keys: bool) -> Table:
    """The keys of the first rows are the columns. A row that lacks one has a gap there."""
    start = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
    pieces = text_files.pieces(stream, start, 1, False, 0)
    taken, is_used, n_rows = list[bytes](), dict[str, bool](), 0
    for piece in pieces:
        taken.append(piece)
        try:
            columns, places, _ = _read(piece)
        except text_files.RowError as error:
            line = sum(each.count(b"\n") for each in taken[:-1]) + error.args[0] + 1
            raise ValueError(f"has a fault in row {line}: {error.args[1]}") from None
        for name, column in columns.items():
            is_used[name] = is_used.get(name) or column.null_count < len(column)
        n_rows += len(places)
        if n_rows >= HEAD_ROWS or sum(map(len, taken)) > HEAD_BYTES:
            break
    objects = {name[:k] for name in is_used for k, mark in enumerate(name) if mark == "."}
    names = [name for name in is_used if is_used[name] or name not in objects]
    if not names:
        raise ValueError("has no keys in its first rows")
    parse = functools.partial(_parse, names=names, ignores_new_keys=ignores_new_keys)
    return Table(origin, names, itertools.chain(taken, pieces), parse)


def _parse(piece: bytes, names: list[str], ignores_new_keys: bool) -> text_files.Parsed:
    columns, places, count = _read(piece)
    arrays = [columns.pop(name, pa.nulls(len(places))) for name in names]
    new = [
        (int(places[np.argmax(column.is_valid())]), name)
        for name, column in columns.items()
        if column.null_count < len(column) and not ignores_new_keys
    ]
    if new:
        place, name = min(new)
        problem = f"the key {name!r} is not in the first rows. Add it to the first, as null"
        raise text_files.RowError(place, problem)
    if not len(places):
        return arrays, places, count
    arrow = pa.table(arrays, [*map(str, range(len(names)))])
    batch = next(arrow_table("", arrow.schema, [arrow]).batches())
    return [*batch.columns.values()], places, count


def _read(piece: bytes) -> tuple[dict[str, Any], Any, int]:
    """The columns by name, the line that each row is on, and the number of lines."""
    lines = piece.removesuffix(b"\n").split(b"\n")
    rows = {place: row for place, line in enumerate(lines) if (row := line.strip())}
    places = np.array([*rows], int)
    if all(row.startswith(b"{") for row in rows.values()):
        with contextlib.suppress(pa.ArrowException):
            table = _by_arrow(piece)
            if len(table) == len(rows) and len({*table.column_names}) == table.num_columns:
                return dict(zip(table.column_names, table.columns, strict=True)), places, len(lines)
    # Python's parser is slower, but allows a key to change type, and can say where a fault is.
    records = [dict(_flat(_record(place, row))) for place, row in rows.items()]
    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: _column([record.get(name) for record in records]) for name in names}
    return columns, places, len(lines)


def _by_arrow(piece: bytes) -> Any:
    """Strings stay strings, though Arrow takes those of a piece for times if they all look so."""
    whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(piece) + 1)
    table = pyarrow.json.read_json(pa.BufferReader(piece), whole)
    if (fields := _timeless(pa.struct(table.schema))) != pa.struct(table.schema):
        told = pyarrow.json.ParseOptions(explicit_schema=pa.schema(fields))
        table = pyarrow.json.read_json(pa.BufferReader(piece), whole, told)
    table.validate(full=True)
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _timeless(kind: Any) -> Any:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_timeless(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_timeless(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _record(place: int, row: bytes) -> dict[str, Any]:
    text = text_files.decoded(row)
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(text), dict):
            return record
    raise text_files.RowError(place, f"{shown(text)} is not one whole JSON object")


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _column(values: list[Any]) -> Any:
    """Values of several types become text, as they would be in a CSV file."""
    kinds = {type(value) for value in values} - {type(None)}
    if len(kinds) == 1 or kinds <= {int, float}:
        with contextlib.suppress(pa.ArrowException, OverflowError):
            return pa.array(values)
    return pa.array([x if x is None or isinstance(x, str) else json.dumps(x) for x in values])
