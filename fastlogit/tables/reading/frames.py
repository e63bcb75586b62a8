"""Data frames and other typed columns, as Tables."""

from typing import Any

import numpy as np
import pyarrow as pa

from fastlogit.tables.reading import text_files
from fastlogit.tables.reading.table import Table, naming_errors

BATCH_CELLS = 1 << 19  # in a batch of a frame or a Parquet file: 4 MB of numbers


def arrow_table(origin: str, schema: Any, batches: Any) -> Table:
    """Of Arrow record batches or tables, which all have the schema."""
    kept = [j for j, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    pieces = (batch.select(kept) for batch in batches)
    return Table(origin, [schema.names[j] for j in kept], pieces, _parse_arrow)


def frame_table(
    frame: Any, extra: dict[str, Any] | None = None, is_one_batch: bool = False
) -> Table:
    """A pandas, polars or Arrow frame, a dict of columns, a list of dicts or an array."""
    if hasattr(type(frame), "__dask_graph__"):  # columns computed apart may differ in row order
        frame = frame.compute()
    has_names = not isinstance(frame, np.ndarray) or frame.ndim != 2
    if isinstance(frame, list) and frame and isinstance(frame[0], dict):
        keys = dict.fromkeys(key for row in frame for key in row)
        frame = {key: [row.get(key) for row in frame] for key in keys}
    if not has_names:
        pairs = [("", column) for column in frame.T]
    elif hasattr(frame, "items"):  # pandas would add its index to the columns if asked for Arrow
        pairs = [(str(name), column) for name, column in frame.items()]
    elif hasattr(frame, "__arrow_c_stream__"):
        arrow = pa.table(frame)
        pairs = list(zip(arrow.column_names, arrow.columns, strict=True))
    else:
        raise TypeError(f"Expected a path or a data frame, not {type(frame).__name__}.")
    extra = extra or {}
    pairs = [*(pair for pair in pairs if pair[0] not in extra), *extra.items()]
    arrays = [_as_arrow(column) for _, column in pairs]
    if len(lengths := {len(array) for array in arrays}) != 1:
        raise ValueError(f"The columns must have one length; got {sorted(lengths)}.")
    names = [name for name, _ in pairs]
    arrow, step = pa.table(arrays, [*map(str, range(len(names)))]), batch_rows(names)
    step = max(step, len(arrow) * is_one_batch)
    slices = (arrow.slice(first, step) for first in range(0, len(arrow), step))
    with naming_errors("The data"):
        table = Table("The data", names, slices, _parse_arrow)
    table.has_header = has_names
    table.declared = {j for j, array in enumerate(arrays) if pa.types.is_dictionary(array.type)}
    return table


def _as_arrow(column: Any) -> Any:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    is_category = str(getattr(column, "dtype", "")) == "category"
    if is_category and column.cat.categories.dtype.name.startswith(("interval", "period")):
        column = column.cat.rename_categories(str)
    try:
        array = pa.array(column, from_pandas=True)
        if isinstance(array.type, pa.BaseExtensionType):
            raise pa.ArrowTypeError
        return array
    except (pa.ArrowException, OverflowError):  # mixed or unusual types, which text can hold
        return pa.array([None if cell is None else str(cell) for cell in column], pa.string())


def batch_rows(names: list[str]) -> int:
    return max(256, min(1 << 16, BATCH_CELLS // max(1, len(names))))


def _parse_arrow(piece: Any) -> text_files.Parsed:
    columns = []
    for column in piece.columns:
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        column = text_files.one_array(column) if isinstance(column, pa.ChunkedArray) else column
        if pa.types.is_dictionary(column.type):
            kind = pa.string() if pa.types.is_string_view(kind) else kind
            column = column.dictionary.cast(kind).take(column.indices)
        is_text = kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())
        # Copied first, because a slice of a long column holds on to all its text.
        columns.append(pa.concat_arrays([column]).cast(pa.string()) if is_text else column)
    return columns, range(len(piece)), len(piece)
