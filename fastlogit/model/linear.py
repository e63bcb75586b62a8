"""Scores and probabilities of a linear model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlogit.data.matrix import BLAS_MODELS, BLAS_ROWS, Matrix
from fastlogit.data.resources import one_blas_thread
from fastlogit.data.threads import WORTH_A_THREAD, Team, spans
from fastlogit.kernels.linear.blocks import Coefficients
from fastlogit.kernels.linear.predict import BINARY, SCORES, predict_rows, write_outputs
from fastlogit.kernels.linear.products import Vectors
from fastlogit.kernels.runtime.language import ABSENT, Floats, padded

PRODUCTS_PER_VALUE = 32  # that BLAS does while a kernel visits one


def evaluate(
    matrix: Matrix,
    coef: NDArray[Any],
    intercept: Any,
    link: int = SCORES,
    logarithm: bool = False,
    n_jobs: int | None = None,
    offset: Floats = ABSENT,
) -> Floats:
    """`link` applied to X @ coef.T + intercept: a column per model, or two for one model's link."""
    intercept = np.ascontiguousarray(intercept, np.float64)
    n_models = intercept.size
    if coef.size != n_models * matrix.n_columns or not n_models:
        raise ValueError(
            f"Coefficients of shape {coef.shape} do not go with {n_models} intercepts and "
            f"{matrix.n_columns} features."
        )
    if n_models == 1 and link != SCORES:
        link = BINARY
    out = np.empty((matrix.n_rows, 2 if link == BINARY else n_models))
    run = _by_blas if n_models >= BLAS_MODELS and not matrix.is_sparse else _fused
    if not run(matrix, coef, intercept, offset, link, logarithm, out, n_jobs):
        matrix.require_finite()
        raise ValueError("The scores are not finite: X or the coefficients are too large.")
    return out


def _fused(
    matrix: Matrix,
    coef: Any,
    intercept: Floats,
    offset: Floats,
    link: int,
    logarithm: bool,
    out: Floats,
    n_jobs: int | None,
) -> bool:
    """Fill `out` in one kernel. Return whether all scores were finite."""
    coef, n_models = np.ascontiguousarray(coef, np.float64), intercept.size
    form = Coefficients(coef, n_models, matrix.n_columns, 1)
    if n_models > 1 and matrix.n_stored > 2 * matrix.n_columns:  # a copy is read often enough
        form = matrix.kernel_form(coef.reshape(n_models, -1))
    given = matrix.rows, matrix.layout, form, intercept, offset, link, logarithm, out

    def fill(first: int, last: int) -> bool:
        return predict_rows(*given, np.empty(n_models * matrix.layout.block), first, last)

    if (work := matrix.work * n_models) < WORTH_A_THREAD:
        return fill(0, matrix.n_rows)
    with Team(n_jobs) as team:
        return all(team.over_rows(fill, matrix.n_rows, work))


def _by_blas(
    matrix: Matrix,
    coef: Any,
    intercept: Floats,
    offset: Floats,
    link: int,
    logarithm: bool,
    out: Floats,
    n_jobs: int | None,
) -> bool:
    """The same by matrix products, which are in float32 if X and the coefficients both are."""
    dtype, n_models = np.result_type(matrix.dtype, coef.dtype), intercept.size
    coef = coef.reshape(n_models, -1).astype(dtype, copy=False)

    def fill(span: tuple[int, int]) -> bool:
        rows, count = slice(*span), span[1] - span[0]
        scores = np.zeros((n_models, padded(count)))
        with np.errstate(all="ignore"):
            products = coef @ matrix.array[rows].astype(dtype, copy=False).T
            np.add(products, intercept.reshape(-1, 1), out=scores[:, :count])
            if offset is not ABSENT:
                scores[:, :count] += offset[rows].T
        return write_outputs(Vectors(scores, *scores.shape), count, link, logarithm, out[rows])

    n_rows, work = matrix.n_rows, matrix.work * n_models / PRODUCTS_PER_VALUE
    parts = spans(n_rows, work, max(2, n_rows // BLAS_ROWS))
    if len(parts) == 1:
        return fill(parts[0])
    with one_blas_thread(), Team(n_jobs) as team:
        return all(team.map(fill, parts))


def modified_huber_probabilities(scores: Floats) -> Floats:
    """(clip(score, -1, 1) + 1) / 2 (Zhang, 2004), normalised; uniform where every class gets 0."""
    shares = (np.clip(scores, -1, 1) + 1) / 2
    if scores.shape[1] == 1:
        return np.hstack([1 - shares, shares])
    shares[~shares.any(axis=1)] = 1
    return shares / shares.sum(axis=1, keepdims=True)


def linked(scores: Floats, link: int, logarithm: bool = False) -> Floats:
    """`evaluate`, for scores that are known already."""
    n_rows, n_models = scores.shape
    zeros = np.zeros(n_models)
    return evaluate(Matrix(np.zeros((n_rows, 1))), zeros, zeros, link, logarithm, offset=scores)


def in_precision(coef: Any, intercept: Any, dtype: Any) -> tuple[Any, Any]:
    """Training is in float64, but as in scikit-learn float32 data gets a float32 model."""
    if dtype == np.float64:
        return coef, intercept
    if max(np.abs(coef).max(), np.abs(intercept).max()) > np.finfo(dtype).max:
        raise ValueError("The coefficients overflow float32. Scale X, or pass it as float64.")
    with np.errstate(under="ignore"):
        return coef.astype(dtype), intercept.astype(dtype)
