"""Scores and probabilities, by the kernels and by matrix products, against SciPy's."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit, log_softmax, softmax

from fastlogit.data.matrix import Matrix
from fastlogit.kernels.linear.predict import ONE_VS_REST, SCORES, SOFTMAX
from fastlogit.model.linear import evaluate, linked

FORMS = [np.ascontiguousarray, np.asfortranarray, sp.csr_array]


def problem(n_rows, n_models):
    rng = np.random.default_rng(n_rows + n_models)
    X = rng.normal(size=(n_rows, 70)) * (rng.random((n_rows, 70)) < 0.3)
    return X, rng.normal(size=(n_models, 70)), rng.normal(size=n_models)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_models", [3, 11, 12, 130])
@pytest.mark.parametrize("n_rows", [1, 9, 3001])
def test_every_link_on_every_layout(n_rows, n_models, form):
    X, coef, intercept = problem(n_rows, n_models)
    offset = np.random.default_rng(0).normal(size=(n_rows, n_models))
    scores, given = X @ coef.T + intercept + offset, (Matrix(form(X)), coef, intercept)
    for link, logarithm, expected in [
        (SCORES, False, scores),
        (SOFTMAX, False, softmax(scores, axis=1)),
        (SOFTMAX, True, log_softmax(scores, axis=1)),
        (ONE_VS_REST, False, expit(scores) / expit(scores).sum(axis=1, keepdims=True)),
    ]:
        result = evaluate(*given, link, logarithm, offset=offset)
        np.testing.assert_allclose(result, expected, rtol=1e-12, atol=1e-13)


def test_threads_change_no_bit():
    X, coef, intercept = problem(9000, 130)
    one, two = (evaluate(Matrix(X), coef, intercept, SOFTMAX, n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("n_models", [3, 20])
def test_float32_columns_far_from_zero_keep_their_digits(n_models):
    X, coef, _ = problem(50, n_models)
    X, coef = (X + 10_000).astype(np.float32), coef.astype(np.float32)
    intercept = -10_000 * coef.sum(axis=1, dtype=float)
    expected = (X.astype(float) - 10_000) @ coef.T
    np.testing.assert_allclose(evaluate(Matrix(X), coef, intercept), expected, 0, 1e-9)


@pytest.mark.parametrize("n_models", [3, 20])
def test_no_rows_have_no_probabilities(n_models):
    assert linked(np.empty((0, n_models)), SOFTMAX).shape == (0, n_models)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN, at row 2900"), (1e308, "too large")])
def test_scores_that_are_not_finite_are_refused(form, value, message):
    X, coef, intercept = problem(3001, 130)
    X[2900, 5] = value
    with pytest.raises(ValueError, match=message):
        evaluate(Matrix(form(X)), coef, intercept, SOFTMAX)
