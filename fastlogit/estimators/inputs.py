"""Conversion of what users pass. Plain arrays go straight through; scikit-learn does the rest."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from fastlogit.data import labels
from fastlogit.data.blocks import Block
from fastlogit.data.matrix import Matrix
from fastlogit.data.values import as_finite, require_some_weight
from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.model.weightless import is_limiting


def as_matrix(X: Any) -> Matrix:
    X = np.asarray(X) if isinstance(X, np.memmap) else X
    is_plain = type(X) is np.ndarray or sp.issparse(X)
    if not (is_plain and X.ndim == 2 and X.dtype.kind in "biuf" and 0 not in X.shape):
        X = check_array(
            X,
            accept_sparse=True,
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            input_name="X",
        )
    return Matrix(X)


def describe_features(X: Any, matrix: Matrix) -> dict[str, Any]:
    """`n_features_in_` and any `feature_names_in_`, for a fit to adopt once it has succeeded."""
    blank = BaseEstimator()
    if type(X) is not np.ndarray and not sp.issparse(X):
        validate_data(blank, X, skip_check_array=True)
    return vars(blank) | {"n_features_in_": matrix.n_columns}


def as_known_matrix(estimator: Any, X: Any) -> Matrix:
    """as_matrix, for X that must have the columns which the estimator was fitted on."""
    is_plain = type(X) is np.ndarray or sp.issparse(X)
    if not is_plain or "feature_names_in_" in estimator.__dict__:
        validate_data(estimator, X, reset=False, skip_check_array=True, ensure_2d=False)
    matrix = as_matrix(X)
    if matrix.n_columns != getattr(estimator, "n_features_in_", matrix.n_columns):
        raise ValueError(
            f"X has {matrix.n_columns} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return matrix


def as_column(y: Any, n_rows: int) -> Any:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sp.issparse(y):
        raise ValueError("y must be a dense array, not a sparse matrix.")
    column = np.asarray(y)
    if column.ndim != 1 or column.dtype.kind == "c":
        column = column_or_1d(column, warn=True)
    if len(column) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows} and y has {len(column)}."
        )
    return column


def as_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weight = as_finite(sample_weight, "sample_weight")
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weight.shape}, but X has {n_rows} rows.")
    if weight.min() < 0:
        raise ValueError(
            f"sample_weight must not be negative, but row {weight.argmin()} has {weight.min()}."
        )
    return weight


def as_offset(offset: Any, n_rows: int, n_models: int) -> Floats:
    if offset is None:
        return ABSENT
    array = as_finite(offset, "offset")
    if array.ndim == 0 or (array.shape == (n_rows,) and n_models == 1):
        return np.full((n_rows, n_models), array[..., None])
    if array.shape != (n_rows, n_models):
        needed = (n_rows,) if n_models == 1 else (n_rows, n_models)
        raise ValueError(
            f"offset has shape {array.shape}, not {needed}: it is added to the scores."
        )
    return array


def as_labelled(
    matrix: Matrix, y: Any, sample_weight: Any, offset: Any, classes: Any = None
) -> labels.Labelled:
    """The checked rows in memory. Without `classes`, those are the labels in y."""
    y = as_column(y, matrix.n_rows)
    classes, target = (
        (classes, labels.encode_as(y, classes)) if classes is not None else labels.encode(y)
    )
    weight = as_weights(sample_weight, matrix.n_rows)
    require_some_weight(weight)
    offset = as_offset(offset, matrix.n_rows, labels.n_models(classes))
    matrix = matrix.by_rows() if matrix.is_sparse else matrix
    block = Block(matrix, target, ABSENT if weight is None else weight, offset)
    return labels.Labelled(block, classes)


def as_start(coef: Any, intercept: Any, n_models: int, n_features: int) -> tuple[Floats, Floats]:
    """Starting coefficients and intercepts, a row for each model; zero where None is given.

    A class that had no weight starts afresh, since training could not bring its intercept back.
    """

    def shaped(values: Any, name: str, *shape: int) -> Floats:
        if values is None:
            return np.zeros(shape)
        array = as_finite(values.toarray() if sp.issparse(values) else values, name)
        if array.shape != shape and not (n_models == 1 and array.size == shape[-1]):
            raise ValueError(
                f"Provided {name} does not match dataset: its shape is {array.shape}, not {shape}."
            )
        return array.reshape(shape)

    coef = shaped(coef, "coef_init", n_models, n_features)
    intercept = shaped(intercept, "intercept_init", n_models)
    return coef, np.where(is_limiting(coef, intercept), 0.0, intercept)
