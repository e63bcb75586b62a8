"""Scores and probabilities of a linear model."""

from typing import Any

import numpy as np

from fastlogit.data.matrix import Matrix
from fastlogit.data.threads import WORTH_A_THREAD, Team
from fastlogit.kernels.linear.predict import BINARY, SCORES, predict_rows
from fastlogit.kernels.runtime.language import ABSENT, Floats


def evaluate(
    matrix: Matrix,
    coef: Any,
    intercept: Any,
    link: int = SCORES,
    logarithm: bool = False,
    n_jobs: int | None = None,
    offset: Floats = ABSENT,
) -> Floats:
    """`link` applied to X @ coef.T + intercept: a column per model, or two for one model's link."""
    coef = np.ascontiguousarray(coef, np.float64)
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
    layout = matrix.layout

    def fill(first: int, last: int) -> bool:
        scratch = np.empty(n_models * layout.block)
        return predict_rows(
            matrix.rows,
            layout,
            coef,
            intercept,
            offset,
            n_models,
            link,
            logarithm,
            out,
            scratch,
            first,
            last,
        )

    work = matrix.work * n_models
    if work < WORTH_A_THREAD:
        finite = fill(0, matrix.n_rows)
    else:
        with Team(n_jobs) as team:
            finite = all(team.over_rows(fill, matrix.n_rows, work))
    if not finite:
        matrix.require_finite()
        raise ValueError("The scores are not finite: X or the coefficients are too large.")
    return out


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
