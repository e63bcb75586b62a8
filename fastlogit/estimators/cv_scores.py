"""Scores of fitted paths on held-out rows, and the choice among them."""

import copy
from typing import Any

import numpy as np
from sklearn.metrics import brier_score_loss, get_scorer, make_scorer

from fastlogit.data.blocks import Block
from fastlogit.estimators.logistic import LogisticRegression
from fastlogit.kernels.language import ABSENT, Floats, Ints
from fastlogit.kernels.predict import SCORES
from fastlogit.model.linear import evaluate


def score_fold(
    model: LogisticRegression, scoring: Any, held: Block, coefs: Floats, params: dict[str, Any]
) -> Floats:
    """The score of each of `coefs`. `model` knows the classes and lends itself to the scorer."""
    numbers = held.target.astype(np.intp)
    if scoring == "neg_brier_score":  # a fold may lack a class
        labels = {"labels": model.classes_, "pos_label": model.classes_[-1]}
        scoring = make_scorer(
            brier_score_loss, greater_is_better=False, response_method="predict_proba", **labels
        )
    scores = np.empty(coefs.shape[:2])
    for position in np.ndindex(scores.shape):
        model.coef_, model.intercept_ = coefs[position][:, :-1], coefs[position][:, -1]
        if scoring == "neg_log_loss":
            logs = evaluate(
                held.matrix,
                model.coef_,
                model.intercept_,
                model._link(),
                True,
                model.n_jobs,
                held.offset,
            )
            scores[position] = np.average(
                logs[np.arange(len(numbers)), numbers], weights=params.get("sample_weight")
            )
        else:
            scores[position] = get_scorer(scoring)(
                with_offset(model, held.offset),
                held.matrix.array,
                model.classes_[numbers],
                **params,
            )
    return scores


def with_offset(model: Any, offset: Any) -> Any:
    """A stand-in whose predictions include the offset, for scorers, which know of none."""
    if offset is None:
        return model
    bound = copy.copy(model)
    bound._evaluate = lambda X, link=SCORES, logarithm=False, **_: model._evaluate(
        X, link, logarithm, offset
    )
    return bound


def rows_of(params: dict[str, Any], rows: Ints, n_rows: int) -> dict[str, Any]:
    """A scorer's parameters, with those that have an entry for each row cut down to `rows`."""
    return {
        name: np.asarray(value)[rows] if np.asarray(value).shape[:1] == (n_rows,) else value
        for name, value in params.items()
        if value is not ABSENT
    }


def choose(scores: Floats, Cs: Floats, one_standard_error: bool) -> tuple[int, int]:
    """The positions of the l1_ratio and C to use, given scores by fold, l1_ratio and C."""
    means = np.nan_to_num(scores.mean(axis=0), nan=-np.inf)
    best_C, ratio = np.unravel_index(means.T.argmax(), means.T.shape)
    if one_standard_error and len(scores) > 1:
        error = scores[:, ratio, best_C].std(ddof=1) / np.sqrt(len(scores))
        best_C = np.where(means[ratio] >= means[ratio, best_C] - error, Cs, np.inf).argmin()
    return int(ratio), int(best_C)
