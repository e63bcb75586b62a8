"""logistic_path."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastlogit.data.parameters import check_parameters
from fastlogit.data.threads import Team
from fastlogit.estimators.convergence import warn_unless_converged
from fastlogit.estimators.logistic import LogisticRegression
from fastlogit.estimators.separation import name_separation
from fastlogit.kernels.runtime.language import Floats
from fastlogit.logistic import path
from fastlogit.logistic.design import Design
from fastlogit.logistic.fit import Problem, solving
from fastlogit.logistic.solve import Settings


class LogisticPath(NamedTuple):
    """`coef[i]` and `intercept[i]` are the `coef_` and `intercept_` of a fit with C = `Cs[i]`."""

    Cs: Floats
    coef: Floats
    intercept: Floats
    n_iter: Any
    classes: Any
    feature_names: Any  # None unless X was a data frame


def logistic_path(
    X: Any, y: Any, Cs: Any = 20, *, sample_weight: Any = None, offset: Any = None, **params: Any
) -> LogisticPath:
    """Fit for each of `Cs`, or for that many values taken from the data.

    `params` are those of LogisticRegression, such as `l1_ratio`; but not `C`, `history` or
    `warm_start`.

    >>> path = logistic_path([[0, 1], [1, 1], [2, 0], [3, 1]], [0, 0, 1, 1], 3, l1_ratio=1)
    >>> (path.coef != 0).sum(axis=(1, 2)).tolist()
    [0, 1, 1]
    """
    if "C" in params:
        raise ValueError("logistic_path takes Cs, not C.")
    model = LogisticRegression(**params)
    check_parameters(model, model._allowed)
    if model.penalty in (None, "none"):
        raise ValueError("Without a penalty there is no path: use LogisticRegression.")
    if model.history or model.warm_start:
        raise ValueError("history and warm_start are for a single fit: use LogisticRegression.")
    l1_ratio = model._strength()[1]
    settings = model._settings(l1_ratio > 0)
    with Team(model.n_jobs) as team:
        block, problem, fitted = model._prepare(X, y, sample_weight, offset, team)
        with solving(block):
            design = problem.design(block)
            Cs = as_grid(Cs, design, problem, [l1_ratio], settings)
            with model._ticks("fit", len(Cs)) as tick:
                fits = path.follow(design, problem, Cs, l1_ratio, settings, tick)
    name_separation(
        max(fits, key=lambda each: len(each.separating)), block, lambda: model._names(X, fitted)
    )
    warn_unless_converged(fits, settings)
    coef, n_iter = (
        np.array([each.coef for each in fits]),
        np.array([max(each.n_iter) for each in fits]),
    )
    return LogisticPath(
        Cs,
        coef[..., :-1],
        coef[..., -1],
        n_iter,
        fitted["classes_"],
        fitted.get("feature_names_in_"),
    )


def as_grid(
    Cs: Any, design: Design, problem: Problem, l1_ratios: list[float], settings: Settings
) -> Floats:
    if isinstance(Cs, Integral) and int(Cs) > 0:
        return path.grid(design, problem, l1_ratios, int(Cs), settings)
    values = np.array(Cs)
    if (
        values.ndim != 1
        or not values.size
        or values.dtype.kind not in "iuf"
        or not (values > 0).all()
    ):
        raise ValueError(f"Cs must be a count, or a list of numbers > 0; got {Cs!r}.")
    return values.astype(float)
