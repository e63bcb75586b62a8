"""Data for the tests: seeded synthetic sets, and the real ones that FASTLOGIT_DATA points to."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp


def classification(n=120, d=11, classes=2, seed=0, zeros=0.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) * (rng.random((n, d)) >= zeros)
    scores = X @ rng.standard_normal((d, classes)) * 2 / np.sqrt(d)
    return X, (scores + rng.gumbel(size=(n, classes))).argmax(axis=1)


def regression(n=120, d=11, seed=0, zeros=0.0):
    X, _ = classification(n, d, seed=seed, zeros=zeros)
    rng = np.random.default_rng(seed + 1)
    return X, X @ rng.standard_normal(d) + 1 + 0.1 * rng.standard_normal(n)


def wide_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


STORAGES = {
    "dense64": np.asarray,
    "dense32": lambda X: X.astype(np.float32),
    "csr64": sp.csr_array,
    "csr32": lambda X: sp.csr_array(X.astype(np.float32)),
    "csr64-int64": wide_indices,
    "csr32-int64": lambda X: wide_indices(X.astype(np.float32)),
}


def theta(model):
    """A row for each of a fitted estimator's models: coefficients, then intercept."""
    return np.c_[np.atleast_2d(model.coef_), model.intercept_]


def assert_close(got, want, tolerance):
    """Equal to within `tolerance` of the largest value."""
    want = np.asarray(want, float)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max())


def real_file(name):
    if not os.environ.get("FASTLOGIT_DATA"):
        pytest.skip("FASTLOGIT_DATA is not set")
    return Path(os.environ["FASTLOGIT_DATA"], name)


def real(name):
    """(X, y) of a real data set, unscaled."""
    from bench.real_data import load

    return load(real_file(""), name)
