"""Estimators to plain data, and back."""

import warnings
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from fastlogit.estimators.logistic import LogisticRegression
from fastlogit.estimators.logistic_cv import LogisticRegressionCV
from fastlogit.estimators.sgd_classifier import SGDClassifier
from fastlogit.estimators.sgd_regressor import SGDRegressor
from fastlogit.model.history import History
from fastlogit.model.saved import SavedEstimator
from fastlogit.sgd.state import SGDState

KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (LogisticRegression, LogisticRegressionCV, SGDClassifier, SGDRegressor)
}
BIT_GENERATORS: dict[str, Any] = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}


def record(estimator: Any) -> SavedEstimator:
    kind = next((name for name, kind in KINDS.items() if isinstance(estimator, kind)), None)
    if kind is None:
        raise TypeError(f"Expected one of fastlogit's estimators, not {type(estimator).__name__}.")
    check_is_fitted(estimator)
    fitted = {name: value for name, value in vars(estimator).items() if name.endswith("_")}
    fitted.pop("_history_", None)
    if sp.issparse(estimator.coef_):
        fitted |= {"coef_": estimator.coef_.toarray(), "_is_sparse_": True}
    if "_state_" in fitted:
        fitted["_state_"] = fitted["_state_"].as_dict()
    params = {name: getattr(estimator, name) for name in KINDS[kind]._get_param_names()}
    return SavedEstimator(kind, params, fitted)


def plain_params(params: dict[str, Any]) -> dict[str, Any]:
    """Those that a file can hold. A function or a splitter is left out, with a warning."""
    plain: dict[str, Any] = {}
    for name, value in params.items():
        try:
            plain[name] = _plain(value)
        except TypeError:
            warnings.warn(
                f"A model file cannot hold {name}={value!r}; it will load with the default.",
                stacklevel=4,
            )
    return plain


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype == object:
        return _plain(value.tolist())
    if value is None or isinstance(value, int | float | str | bytes | np.generic | np.ndarray):
        return value
    if isinstance(value, np.random.RandomState):
        state = value.get_state(legacy=False)
        if state["bit_generator"] in BIT_GENERATORS:
            return {"RandomState": state}
    if isinstance(value, Real):
        return float(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Collection):  # a list, a range, a set, a Series
        items = [_plain(item) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    raise TypeError


def restore(saved: SavedEstimator) -> Any:
    params, fitted = dict(saved.params), dict(saved.fitted)
    if isinstance(seed := params.get("random_state"), dict):
        generator = BIT_GENERATORS[seed["RandomState"]["bit_generator"]]
        params["random_state"] = np.random.RandomState(generator())
        params["random_state"].set_state(seed["RandomState"])
    estimator = KINDS[saved.kind](**params)
    if "_state_" in fitted:
        fitted["_state_"] = SGDState.from_dict(fitted["_state_"])
    if entries := fitted.get("history_"):
        fitted["history_"] = Bunch(**entries)
        if "_state_" in fitted:
            fitted["_history_"] = History(0, *saved.coef.shape)
            coef = entries["coef"].reshape(-1, *saved.coef.shape)
            fitted["_history_"].add(coef, entries["intercept"], entries["loss"])
    is_sparse = fitted.pop("_is_sparse_", False)
    estimator.__dict__.update(
        {
            name: value
            for name, value in fitted.items()
            if name.endswith("_") and not name.endswith("__")
        }
    )
    return estimator.sparsify() if is_sparse else estimator
