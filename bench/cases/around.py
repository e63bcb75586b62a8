"""The calls around training."""

import importlib
from functools import partial

import numpy as np

from bench import synthetic
from bench.cases import Case


def on_fitted(module, method, n_rows, data):
    X, y = data
    model = importlib.import_module(module).SGDClassifier("log_loss", max_iter=1, tol=None)
    call = getattr(model.fit(X[:1000], y[:1000]), method)
    arguments = (X[:n_rows], y[:n_rows]) if method == "partial_fit" else (X[:n_rows],)
    yield lambda: call(*arguments)


def method_case(name, method, n_rows, data=None):
    ours, theirs = (
        partial(on_fitted, m, method, n_rows) for m in ("fastlogit", "sklearn.linear_model")
    )
    data = data or partial(synthetic.dense, max(n_rows, 1000), 28)
    return Case(name, data, ours, {"scikit-learn": theirs})


def probe_data(n_rows, n_columns, n_classes):
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns)).astype(np.float32)
    return X, np.arange(n_rows) % n_classes


def function(module, name, data):
    yield partial(getattr(importlib.import_module(module), name), data)


def two_irises():
    from sklearn.datasets import load_iris

    X, y = load_iris(return_X_y=True)
    return X[y != 1, :2], y[y != 1] // 2


def batch_descent(data):
    from fastlogit import LogisticRegression

    model = LogisticRegression(C=np.inf, solver="gd", learning_rate=0.02, max_iter=10_000, tol=None)
    yield partial(model.fit, *data)


def numpy_descent(data):
    def loop(X, y):
        A, theta = np.c_[np.ones(len(y)), X], np.zeros(3)
        for _ in range(10_000):
            theta -= 0.02 * (A.T @ (1 / (1 + np.exp(-(A @ theta))) - y)) / len(y)

    yield partial(loop, *data)


CASES = [
    Case(
        "10,000 steps of batch descent on Iris",
        two_irises,
        batch_descent,
        {"NumPy loop": numpy_descent},
    ),
    method_case("`predict_proba`, one row", "predict_proba", 1),
    method_case("`predict_proba`, 1,000,000 × 28", "predict_proba", 1_000_000),
    method_case(
        "`predict`, 5,000 × 2,048, float32, 500 classes",
        "predict",
        5000,
        partial(probe_data, 5000, 2048, 500),
    ),
    method_case(
        "`predict`, text, 50,000 × 30,000, 12 classes",
        "predict",
        50_000,
        partial(synthetic.text, 50_000, 30_000, 60, 12),
    ),
    method_case("`partial_fit`, one row", "partial_fit", 1),
    Case(
        "`sigmoid`, 1,000,000 values",
        lambda: np.random.default_rng(0).normal(0, 3, 1_000_000),
        partial(function, "fastlogit", "sigmoid"),
        {"SciPy expit": partial(function, "scipy.special", "expit")},
    ),
]
