"""logistic_path."""

from typing import Any, NamedTuple

from fastlogit.estimators.convergence import warned
from fastlogit.estimators.logistic_base import labelled_rows
from fastlogit.kernels.runtime.language import Floats
from fastlogit.logistic.spec import LogisticSpec
from fastlogit.logistic.train import train_path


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
    spec = LogisticSpec(**params, search=None, callback=None)
    if spec.is_unpenalised:
        raise ValueError("Without a penalty there is no path: use LogisticRegression.")
    if spec.history or spec.warm_start:
        raise ValueError("history and warm_start are for a single fit: use LogisticRegression.")
    rows, features = labelled_rows(X, y, sample_weight, offset, spec.n_jobs)
    fitted = features | warned(train_path(spec, rows, Cs))
    arrays = (fitted[name] for name in ("Cs_", "coef_", "intercept_", "n_iter_", "classes_"))
    return LogisticPath._make([*arrays, fitted.get("feature_names_in_")])
