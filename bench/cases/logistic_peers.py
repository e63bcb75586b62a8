"""Each peer's logistic regression, from its loosest tolerance to its strictest.

A peer takes a Task and yields calls that return (coef, intercept), a row for each model.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

TOLERANCES = [10.0**-k for k in range(2, 11)]


class Task(NamedTuple):
    X: Any
    y: Any  # 0, 1, ...
    C: float
    l1_ratio: float
    intercept: bool
    optimum: float = 0.0
    labels: Any = None  # to pass in place of y
    weight: Any = None

    @property
    def is_binary(self):
        return self.y.max() == 1


def fitted(model, task):
    weight = {} if task.weight is None else {"sample_weight": task.weight}
    model.fit(task.X, task.y if task.labels is None else task.labels, **weight)
    return model.coef_, getattr(model, "intercept_", 0.0) if task.intercept else 0.0


def ours(task, **params):
    from fastlogit import LogisticRegression

    params |= {"C": task.C, "l1_ratio": task.l1_ratio, "fit_intercept": task.intercept}
    yield partial(fitted, LogisticRegression(**params), task)


def scikit_learn(solver, task, module="sklearn"):
    kind = __import__(f"{module}.linear_model", fromlist=["_"]).LogisticRegression
    params = {"C": task.C, "l1_ratio": task.l1_ratio, "fit_intercept": task.intercept}
    for tol in TOLERANCES:
        yield partial(fitted, kind(solver=solver, tol=tol, max_iter=100_000, **params), task)


def snap_ml(dual, task):
    from snapml import LogisticRegression

    params = {"regularizer": 1 / task.C, "penalty": "l1" if task.l1_ratio else "l2", "dual": dual}
    for tol in [0.1, 0.03, *TOLERANCES]:
        model = LogisticRegression(tol=tol, max_iter=100_000, n_jobs=2, **params)
        yield partial(fitted, model, task)


def cyanure(task):
    from cyanure.estimators import Classifier

    params = {"loss": "logistic" if task.is_binary else "multiclass-logistic"}
    params |= {"penalty": "l1" if task.l1_ratio else "l2", "lambda_1": 1 / (task.C * len(task.y))}

    def call(model):
        coef, intercept = fitted(model, task)
        return np.reshape(coef, (task.X.shape[1], -1)).T, np.ravel(intercept)

    for tol in TOLERANCES:
        yield partial(
            call,
            Classifier(
                tol=tol, max_iter=5000, fit_intercept=task.intercept, verbose=False, **params
            ),
        )


def glum(task):
    from glum import GeneralizedLinearRegressor

    params = {"family": "binomial", "alpha": 1 / (task.C * len(task.y)), "l1_ratio": task.l1_ratio}
    for tol in TOLERANCES:
        yield partial(
            fitted,
            GeneralizedLinearRegressor(gradient_tol=tol, fit_intercept=task.intercept, **params),
            task,
        )


def skglm(task):
    from skglm import SparseLogisticRegression

    params = {"alpha": 1 / (task.C * len(task.y)), "fit_intercept": task.intercept, "max_iter": 200}
    SparseLogisticRegression(**params).fit(task.X[:200], np.arange(200) % 2)  # compiles
    for tol in TOLERANCES:
        yield partial(fitted, SparseLogisticRegression(tol=tol, **params), task)


def liblinear(solver, task):
    from liblinear.liblinearutil import train

    def call(tol):
        # -R leaves the intercept unpenalised.
        options = f"-q -s {solver} -c {task.C} -e {tol}" + " -B 1 -R" * task.intercept
        model = train(task.y, task.X if sp.issparse(task.X) else sp.csr_matrix(task.X), options)
        w = np.ctypeslib.as_array(model.w, (task.X.shape[1] + task.intercept,)).copy()
        w *= 1 if model.label[0] == 1 else -1
        return (w[:-1], w[-1]) if task.intercept else (w, 0.0)

    train([0, 1], sp.csr_matrix(np.eye(2)), "-q")  # compiles
    for tol in [1, 0.1, *TOLERANCES]:
        yield partial(call, tol)


def peers_for(binary, sparse, l1, intercept, narrow):
    """The peers that can solve such a problem, the likely leaders first."""
    if l1:
        peers = {"Cyanure": cyanure}
        if binary:
            peers |= {"LIBLINEAR": partial(liblinear, 6), "skglm": skglm}
            peers |= {"glum": glum} if narrow else {}
            peers |= {} if intercept else {"Snap ML": partial(snap_ml, False)}
        return peers | {"scikit-learn saga": partial(scikit_learn, "saga")}
    peers = {}
    if binary and not intercept:  # the duals penalise any intercept
        peers |= {"Snap ML": partial(snap_ml, True)}
        peers |= {"LIBLINEAR dual": partial(liblinear, 7)} if sparse else {}
    first = (
        {"scikit-learn newton-cholesky": partial(scikit_learn, "newton-cholesky")} if narrow else {}
    )
    peers = first | peers | {"Cyanure": cyanure}
    peers |= {
        f"scikit-learn {solver}": partial(scikit_learn, solver) for solver in ("newton-cg", "lbfgs")
    }
    peers["scikit-learn-intelex"] = partial(scikit_learn, "lbfgs", module="sklearnex")
    if binary:
        peers |= {"LIBLINEAR": partial(liblinear, 0)} | ({"glum": glum} if narrow else {})
    return peers
