"""Dask arrays and frames as input. Dask is imported only once one has been passed."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastlogit.data.blocks import Block, Labelled, Shape
from fastlogit.estimators import inputs, labels
from fastlogit.kernels.language import ABSENT


def is_dask(X: Any) -> bool:
    return type(X) is not np.ndarray and hasattr(type(X), "__dask_graph__")


def labelled(
    X: Any, y: Any, weight: Any, offset: Any, classes: Any = None
) -> tuple[Labelled, dict[str, Any]]:
    """The rows, left on their workers; and `feature_names_in_`, if they have names."""

    from fastlogit.data.cluster import Partitions, Remote

    if offset is not None:
        raise ValueError("An offset needs X in memory, not in Dask.")
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    named = {"feature_names_in_": np.array(X.columns, object)} if _has_names(X) else {}
    X = _by_rows(X)
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, not {X.ndim}.")
    if np.isnan(X.shape[0]):
        X = X.persist().compute_chunk_sizes()
    beside = [
        _alongside(y, X, "y"),
        *([] if weight is None else [_alongside(weight, X, "sample_weight")]),
    ]
    parts = (
        Partitions(X.to_delayed(optimize_graph=False).ravel())
        .located()
        .map(_checked, beside=beside)
        .persisted()
    )
    found = parts.map(_survey).gather()
    if not any(found):
        raise ValueError("X has no rows.")
    if classes is None:
        classes = labels.distinct(np.concatenate([each[0] for each in found if each]))
        labels.require_two(classes)
    weighted = labels.encode_as(np.concatenate([each[1] for each in found if each]), classes)
    labels.require_two_weighted(
        classes, np.append(weighted, 0), np.append(np.ones(len(weighted)), 0)
    )
    shapes = [each[2] for each in found if each]
    return Labelled(
        Remote.of(
            parts.where(found).map(_as_block, classes).persisted(), sum(shapes[1:], shapes[0])
        ),
        classes,
    ), named


def lazily(model: Any, method: str, X: Any, *args: Any, offset: Any = None) -> Any:
    """A Dask array of what the method gives for each partition."""
    import dask.array as da

    from fastlogit.data.cluster import Partitions

    check_is_fitted(model)
    if offset is not None:
        raise ValueError("An offset needs X in memory, not in Dask.")
    classes = model.classes_
    dtype = classes.dtype if method == "predict" and classes is not None else float
    is_flat = method == "predict" or (method == "decision_function" and len(classes) == 2)
    nothing = np.empty((0,) if is_flat else (0, len(classes)), dtype)
    X = X if hasattr(X, "columns") else _by_rows(X)
    sizes = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * X.npartitions
    blocks = X.to_delayed().ravel() if hasattr(X, "chunks") else X.to_delayed()
    results = Partitions(blocks).map(_predict, model, method, args, nothing).delayed()
    return da.concatenate(
        [
            da.from_delayed(result, (size, *nothing.shape[1:]), meta=nothing)
            for result, size in zip(results, sizes, strict=True)
        ]
    )


def _predict(X: Any, model: Any, method: str, args: tuple[Any, ...], nothing: Any) -> Any:
    return (
        getattr(model, method)(_local(X), *args).astype(nothing.dtype, copy=False)
        if X.shape[0]
        else nothing
    )


def _has_names(X: Any) -> bool:
    return hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)


def _by_rows(X: Any) -> Any:
    X = X.to_dask_array() if hasattr(X, "to_dask_array") else X
    return X.rechunk({1: -1}) if X.ndim == 2 and X.numblocks[1] > 1 else X


def _alongside(values: Any, X: Any, name: str) -> Any:
    """The blocks of a column, cut as X's rows are."""
    import dask.array as da

    values = _by_rows(values) if is_dask(values) else da.from_array(np.asarray(values), name=False)
    if np.isnan(values.shape[0]):
        values = values.persist().compute_chunk_sizes()
    if len(values) != len(X):
        raise ValueError(f"X has {len(X)} rows, but {name} has {len(values)}.")
    return values.rechunk({0: X.chunks[0]}).to_delayed().ravel()


def _local(X: Any) -> Any:
    """Blocks of the `sparse` package become SciPy's."""
    return X.tocsr() if hasattr(X, "tocsr") else X


def _checked(X: Any, y: Any, weight: Any = None) -> Any:
    y = inputs.as_column(y, X.shape[0])
    if not len(y):
        return None
    matrix, weight = inputs.as_matrix(_local(X)), inputs.as_weights(weight, len(y))
    return matrix.by_rows() if matrix.is_sparse else matrix, y, ABSENT if weight is None else weight


def _survey(part: Any) -> tuple[Any, Any, Shape] | None:
    """The classes that occur, those that have some weight, and the shape."""
    if part is None:
        return None
    matrix, y, weight = part
    classes, _ = labels.numbered(y)
    weighted = classes if weight is ABSENT or weight.all() else labels.distinct(y[weight > 0])
    return classes, weighted, Block(matrix, y).shape


def _as_block(part: Any, classes: Any) -> Block:
    matrix, y, weight = part
    return Block(matrix, labels.encode_as(y, classes), weight)
