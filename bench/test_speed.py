"""pytest-benchmark suite for the back end in use. docs/performance.md shows how to compare runs."""

import numpy as np
import pytest

import fastlogit
from bench import synthetic

DATA = {
    "tiny": lambda: synthetic.dense(200, 8, scale=0.3),
    "dense": lambda: synthetic.dense(100_000, 40, scale=0.15),
    "float32": lambda: synthetic.dense(100_000, 40, dtype=np.float32, scale=0.15),
    "classes": lambda: synthetic.dense(10_000, 100, classes=10, scale=0.1),
    "text": lambda: synthetic.text(30_000, 20_000, 50),
}
SGD_OPTIONS = {
    "plain": {},
    "hinge": {"loss": "hinge"},
    "averaged": {"average": True},
    "elastic-net": {"penalty": "elasticnet"},
}


@pytest.fixture(scope="module", params=DATA)
def data(request):
    return DATA[request.param]()


@pytest.fixture
def timed(benchmark):
    def run(function, *args):
        function(*args)  # Numba compiles here
        benchmark.extra_info["backend"] = fastlogit.backend()
        return benchmark(function, *args)

    return run


def sgd(**params):
    params = {"loss": "log_loss", "max_iter": 5, "tol": None, "random_state": 0} | params
    return fastlogit.SGDClassifier(**params)


def beats_guessing(model, X, y):
    return model.score(X, y) > np.bincount(y).max() / len(y)


def test_sigmoid(timed):
    assert timed(fastlogit.sigmoid, np.linspace(-9, 9, 100_000)).mean() == pytest.approx(0.5)


def test_log_loss(timed):
    scores = np.linspace(-9, 9, 100_000)
    assert timed(fastlogit.log_loss, scores > 0, scores).max() <= np.log(2)


@pytest.mark.parametrize("options", SGD_OPTIONS)
def test_sgd_fit(timed, data, options):
    assert beats_guessing(timed(sgd(**SGD_OPTIONS[options]).fit, *data), *data)


def test_sgd_regressor_fit(timed, data):
    assert timed(fastlogit.SGDRegressor(max_iter=5, tol=None).fit, *data).n_iter_ == 5


def test_partial_fit_on_one_row(timed, data):
    X, y = data
    assert timed(sgd().fit(X, y).partial_fit, X[:1], y[:1]).t_ > 5 * len(y) + 1


@pytest.mark.parametrize("rows", [1, None])
def test_predict_proba(timed, data, rows):
    X, y = data
    assert timed(sgd().fit(X, y).predict_proba, X[:rows]).sum(axis=1) == pytest.approx(1, rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_logistic_fit(timed, data, l1_ratio):
    assert timed(fastlogit.LogisticRegression(l1_ratio=l1_ratio).fit, *data).converged_
