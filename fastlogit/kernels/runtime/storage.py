"""How a matrix reaches a kernel."""

from typing import Any, NamedTuple

# (value type, index type) of each storage that kernels are specialised for; None is dense.
STORAGES = [
    (value, index) for index in (None, "int32", "int64") for value in ("float64", "float32")
]


class Rows(NamedTuple):
    """A C-ordered or CSR matrix, or inside a kernel one row of it."""

    values: Any
    columns: Any  # CSR's indices; None if dense
    starts: Any  # CSR's indptr; None if dense
    size: int  # the matrix's columns; for a row, its stored values
    storage: int  # position in STORAGES
