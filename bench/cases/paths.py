"""L1 paths of 100 penalties. The error shown is the largest relative gap of any of them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import StandardScaler

from bench import synthetic
from bench.cases import Case, have_real_data, real


class PathTask(NamedTuple):
    X: Any
    y: Any
    Cs: Any
    intercept: bool
    optima: Any = None


def objectives(task, result):
    coef, intercept = result
    scores = task.X @ coef.T
    scores = (scores.toarray() if sp.issparse(scores) else scores) + intercept
    losses = np.logaddexp(0, scores * (1 - 2 * task.y[:, None])).sum(axis=0)
    return task.Cs * losses + np.ravel(abs(coef).sum(axis=1))


def largest_gap(task, result):
    if len(result[1]) < len(task.Cs):
        return np.inf
    return max(0.0, (objectives(task, result) / task.optima - 1).max())


def make_task(data, intercept):
    """glmnet's grid: from the empty model down to a penalty 100 times weaker, or if tall 10,000."""
    X, y = data()
    y = (y == np.unique(y)[np.unique(y, return_counts=True)[1].argmax()]).astype(float)
    strongest = np.abs(X.T @ (y - (y.mean() if intercept else 0.5))).max()
    Cs = np.geomspace(1, 1e4 if X.shape[0] > X.shape[1] else 100, 100) / strongest
    task = PathTask(X, y, Cs, intercept)
    return task._replace(optima=objectives(task, next(ours(task, tol=1e-5))()))


def ours(task, **params):
    from fastlogit import logistic_path

    def call():
        path = logistic_path(
            task.X, task.y, task.Cs, l1_ratio=1, fit_intercept=task.intercept, **params
        )
        return path.sparse_coef, path.intercept[:, 0]

    yield call


def adelie(n_threads, task):
    """It is given X in the layout that it wants."""
    import adelie

    X = sp.csc_matrix(task.X) if sp.issparse(task.X) else np.asfortranarray(task.X)
    wrap = adelie.matrix.sparse if sp.issparse(X) else adelie.matrix.dense

    def call(tol):
        state = adelie.grpnet(
            wrap(X, method="naive", n_threads=n_threads),
            adelie.glm.binomial(task.y),
            lmda_path=1 / (task.Cs * len(task.y)),
            intercept=task.intercept,
            tol=tol,
            irls_tol=tol,
            early_exit=False,
            n_threads=n_threads,
            progress_bar=False,
        )
        return state.betas, state.intercepts

    for exponent in range(5, 14):
        yield partial(call, 10.0**-exponent)


def standardised(data):
    X, y = data()
    return StandardScaler().fit_transform(X.toarray() if sp.issparse(X) else X), y


SETS = {"500 × 20,000": partial(synthetic.dense, 500, 20_000, informative=30)}
if have_real_data():
    SETS |= {
        "SMS word counts": partial(real, "sms"),
        "R8": partial(real, "r8"),
        "Adult": partial(standardised, partial(real, "adult")),
    }
PEERS = {"adelie": partial(adelie, 1), "adelie, 2 threads": partial(adelie, 2)}
CASES = [
    Case(
        name + ", intercept" * intercept,
        partial(make_task, data, intercept),
        ours,
        PEERS,
        largest_gap,
        1e-6,
    )
    for name, data in SETS.items()
    for intercept in (True, False)
]
