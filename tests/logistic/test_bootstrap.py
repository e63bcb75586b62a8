"""A bootstrap equals separate fits to the resampled rows."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

from fastlogit import LogisticRegression
from tests.datasets import assert_close, classification


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("classes", "params"),
    [(2, {"C": np.inf}), (2, {"l1_ratio": 1, "C": 0.1}), (2, {"fit_intercept": False}), (3, {})],
)
@pytest.mark.parametrize("n", [300, 6000])
def test_a_bootstrap_is_fits_to_resamples(n, classes, params, store):
    X, y = classification(n, 5, classes)
    weight = 1 + np.arange(n) % 3
    model = LogisticRegression(**params).fit(store(X + 3), y, weight)
    got = model.bootstrap(store(X + 3), y, weight, n_resamples=6, random_state=1)
    for own, rows in zip(got, np.random.RandomState(1).randint(n, size=(6, n)), strict=True):
        want = clone(model).fit(X[rows] + 3, y[rows], weight[rows])
        assert_close(own, np.c_[want.intercept_, want.coef_].squeeze(), 1e-4)
