"""Checks of the values that go with a matrix's rows."""

from typing import Any

import numpy as np

from fastlogit.kernels.runtime.language import Floats


def is_dask(X: Any) -> bool:
    return type(X) is not np.ndarray and hasattr(type(X), "__dask_graph__")


def as_finite(values: Any, name: str) -> Floats:
    """A contiguous float64 array, which may be the caller's own."""
    values = np.asarray(values)
    if values.dtype.kind == "c":
        raise ValueError(f"{name} must hold real numbers, not complex ones.")
    try:
        array = np.asarray(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    if np.count_nonzero(np.isfinite(array)) < array.size:
        raise ValueError(f"Input {name} contains {'NaN' if np.isnan(array).any() else 'infinity'}.")
    return array if array.flags.aligned else array.copy()


def require_some_weight(weight: Floats | None) -> None:
    if weight is not None and not weight.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
