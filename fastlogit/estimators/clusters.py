"""Cluster labels of any type, as the numbers that a Block holds."""

from typing import Any

import numpy as np

from fastlogit.kernels.runtime.language import Ints


def as_labels(cluster: Any, n_rows: int) -> Any:
    """An array. A list keeps its objects, since NumPy would turn a NaN among strings into text."""
    is_list = isinstance(cluster, list | tuple)
    labels = np.fromiter(cluster, object) if is_list else np.asarray(cluster)
    if labels.shape != (n_rows,):
        raise ValueError(
            f"cluster needs a label for each of {n_rows} rows, but has shape {labels.shape}."
        )
    return labels


def numbering(labels: list[Any]) -> dict[Any, int]:
    """A number for each distinct label."""
    try:
        distinct = dict.fromkeys(labels)
    except TypeError as error:
        raise ValueError(f"cluster needs one label for each row: {error}.") from None
    if any(map(_is_missing, distinct)):
        raise ValueError("cluster has a missing label (None or NaN): every row needs a cluster.")
    return {label: number for number, label in enumerate(distinct)}


def as_numbers(labels: Any, known: dict[Any, int] | None = None) -> Ints:
    """`known` is the numbering, if these are only some of the rows."""
    if known is None and labels.dtype.kind in "biu":
        return labels.astype(np.int64)
    values = labels.tolist()
    return np.fromiter(map((known or numbering(values)).__getitem__, values), np.int64)


def _is_missing(label: Any) -> bool:
    """NaN and NaT differ from themselves, and pandas' NA will not say."""
    return label is None or not isinstance(same := label == label, bool | np.bool_) or not same
