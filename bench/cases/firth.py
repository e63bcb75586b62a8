"""Firth's regression, without its intervals."""

from functools import partial

import numpy as np
from scipy.special import expit

from bench import synthetic
from bench.cases import Case


def ours(data):
    from fastlogit import LogisticRegression

    yield partial(LogisticRegression(C=np.inf, firth=True).fit, *data)


def firthmodels(backend, data):
    from firthmodels import FirthLogisticRegression

    for tol in 1e-2, 1e-4, 1e-6:
        yield partial(FirthLogisticRegression(backend=backend, gtol=100 * tol, xtol=tol).fit, *data)


def distance(data, model):
    """To the root of Firth's modified score, in standard errors."""
    X, y = np.c_[data[0], np.ones(len(data[1]))], data[1]
    p = expit(X @ np.append(model.coef_, model.intercept_))
    covariance = np.linalg.inv((X.T * p * (1 - p)) @ X)
    leverages = p * (1 - p) * ((X @ covariance) * X).sum(axis=1)
    score = (y - p + leverages * (0.5 - p)) @ X
    return np.sqrt(score @ covariance @ score)


PEERS = {f"firthmodels ({name})": partial(firthmodels, name) for name in ("numba", "numpy")}
TALL = partial(synthetic.dense, 100_000, 30)
CASES = [Case("Firth's regression, 100,000 × 30", TALL, ours, PEERS, distance, 1e-3)]
