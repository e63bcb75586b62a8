"""Five shuffled log-loss epochs. The error shown is the training log loss."""

import importlib
from functools import partial

import numpy as np

from bench import synthetic
from bench.cases import Case, have_real_data, real


def epochs(module, params, data):
    params = {"loss": "log_loss", "max_iter": 5, "tol": None, "random_state": 0, **params}
    kinds = importlib.import_module(module)
    is_regression = params["loss"] == "squared_error"
    model = (
        kinds.SGDRegressor(**params) if is_regression else kinds.SGDClassifier(n_jobs=-1, **params)
    )
    yield lambda: model.fit(*data[:2], sample_weight=data[2] if len(data) > 2 else None)


def training_loss(data, model):
    from sklearn.metrics import log_loss

    X, y = data[:2]
    return (
        log_loss(y, model.predict_proba(X)) if model.loss == "log_loss" else 1 - model.score(X, y)
    )


def case(name, data, **params):
    peers = {"scikit-learn": partial(epochs, "sklearn.linear_model", params)}
    return Case(name, data, partial(epochs, "fastlogit", params), peers, training_loss)


def dense(n, d, *args):
    return partial(synthetic.dense, n, d, *args, scale=d**-0.5)


def in_unit_range(name):
    X, y = real(name)
    return X / np.maximum(1, np.abs(X).max(axis=0)), y


DEFAULTS = {"loss": "hinge", "max_iter": 1000, "tol": 1e-3}
CASES = [
    case("1,200,000 × 9", dense(1_200_000, 9)),
    case("1,000,000 × 28", dense(1_000_000, 28)),
    case("250,000 × 117", dense(250_000, 117)),
    case("300,000 × 100, float32", dense(300_000, 100, 2, np.float32)),
    case("27,000 × 1,100", dense(27_000, 1100)),
    case("Text, 200,000 × 50,000, 75 a row", partial(synthetic.text, 200_000, 50_000, 80)),
    case("300,000 × 60, averaged", dense(300_000, 60), average=True),
    case("300,000 × 60, elastic net", dense(300_000, 60), penalty="elasticnet"),
    case("50,000 × 300, 12 classes", dense(50_000, 300, 12)),
]
if have_real_data():
    CASES += [
        case("a9a", partial(real, "a9a")),
        case("RCV1 sample", partial(real, "rcv1")),
        case("RCV1 sample, defaults", partial(real, "rcv1"), **DEFAULTS),
        case("MNIST sample", partial(in_unit_range, "mnist")),
        case("Covertype sample", partial(in_unit_range, "covertype")),
    ]
