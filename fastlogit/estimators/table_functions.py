"""`fit` and `stream`, which make a TableModel in one call."""

from typing import Any

from sklearn.base import clone

from fastlogit.data.atomic import PathLike
from fastlogit.estimators.records import KINDS
from fastlogit.estimators.table_model import TableModel
from fastlogit.tables.spec import named_estimator, require_known, split_keywords
from fastlogit.tables.stream import run as run_stream


def fit(
    data: Any, target: str | int | None = None, estimator: Any = "logistic", **params: Any
) -> TableModel:
    """Fit a file or data frame. `params` are TableModel's, and then the estimator's.

    `estimator` is "logistic", "sgd", "sgd-regressor" or an estimator. With `cv`, logistic
    regression chooses C by cross-validation.
    """
    options, params = split_keywords(params)
    if isinstance(estimator, str):
        kind, params = named_estimator(estimator, params)
        estimator = KINDS[kind]()
    estimator = clone(estimator)
    require_known(type(estimator).__name__, params, estimator.get_params())
    return TableModel(estimator.set_params(**params), target=target, **options).fit(data)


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
