"""`fit` and `stream`, which make a TableModel in one call."""

import functools
from typing import Any

from sklearn.base import clone

from fastlogit.data.atomic import PathLike
from fastlogit.estimators.logistic import LogisticRegression
from fastlogit.estimators.logistic_cv import LogisticRegressionCV
from fastlogit.estimators.sgd_classifier import SGDClassifier
from fastlogit.estimators.sgd_regressor import SGDRegressor
from fastlogit.estimators.table_model import TableModel
from fastlogit.tables.stream import run as run_stream

ESTIMATORS: dict[str, Any] = {
    "logistic": LogisticRegression,
    "sgd": functools.partial(
        SGDClassifier, loss="log_loss", learning_rate="adagrad", random_state=0
    ),
    "sgd-regressor": functools.partial(
        SGDRegressor, learning_rate="adagrad", average=True, random_state=0
    ),
}


def fit(
    data: Any, target: str | int | None = None, estimator: Any = "logistic", **params: Any
) -> TableModel:
    """Fit a file or data frame. `params` are TableModel's, and then the estimator's.

    `estimator` is "logistic", "sgd", "sgd-regressor" or an estimator. With `cv`, logistic
    regression chooses C by cross-validation.
    """
    own = {name: params.pop(name) for name in TableModel._get_param_names() if name in params}
    if isinstance(estimator, str):
        if estimator not in ESTIMATORS:
            raise ValueError(
                f"estimator must be one of {', '.join(ESTIMATORS)}; got {estimator!r}."
            )
        if estimator == "logistic" and params.get("cv") is not None:
            if "C" in params:
                raise ValueError("Give either C, or cv to choose it.")
            ratios: Any = {"l1_ratios": [params.pop("l1_ratio")]} if "l1_ratio" in params else {}
            estimator = LogisticRegressionCV(Cs=15, use_legacy_attributes=False, **ratios)
        else:
            estimator = ESTIMATORS[estimator]()
            if "l1_ratio" in params and not isinstance(estimator, LogisticRegression):
                params.setdefault("penalty", "elasticnet")  # without which SGD ignores it
    estimator = clone(estimator)
    if "random_state" in own:
        params["random_state"] = own["random_state"]
    if unknown := sorted(params.keys() - estimator.get_params().keys()):
        raise ValueError(f"{type(estimator).__name__} has no setting {', '.join(unknown)}.")
    return TableModel(estimator.set_params(**params), target=target, **own).fit(data)


def stream(
    data: Any = None,
    target: str | int | None = None,
    *,
    output: PathLike | None = None,
    resume: bool = False,
    **options: Any,
) -> TableModel:
    """Learn in one pass over files, standard input or frames. docs/large-data.md has the options.

    With `output`, the model is saved there, and checkpoints beside it for `resume`.
    """
    options |= {} if target is None else {"target": target}
    return TableModel.around(run_stream(data, options, output, resume), {})
