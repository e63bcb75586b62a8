"""From a fitted model and its rows to a Summary."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastlogit.data.wording import listed
from fastlogit.estimators.separation import separating_names
from fastlogit.kernels.runtime.language import Floats
from fastlogit.logistic.design import Design
from fastlogit.logistic.inference import estimates as inference
from fastlogit.report.summary import MOST_PARAMETERS, Summary


class Findings(NamedTuple):
    """What a fit knows about itself."""

    names: list[str]
    classes: Any
    coef: Floats
    is_penalised: bool
    separating: list[str]
    is_free: Any  # for each column and then the intercept: whether it has no penalty


def summarise(
    design: Design, fitted: Findings, level: float, reference: Any, weight_power: int | None
) -> Summary:
    """`weight_power` is None for errors from the model; else see inference.estimates."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1; got {level!r}.")
    labels = fitted.classes.tolist()
    if reference is not None and reference not in labels:
        raise ValueError(f"reference={reference!r} is not among the classes {labels}.")
    base = 0 if reference is None else labels.index(reference)
    objective = inference.unpenalised(design)
    log_likelihood, null = inference.likelihoods(objective, fitted.coef)
    if not math.isfinite(log_likelihood):
        raise FloatingPointError("the likelihood is not finite")
    order = [design.size - 1] * design.fit_intercept + list(range(design.size - 1))
    terms = np.array([*fitted.names, "intercept"], object)
    if fitted.is_penalised:
        coef = inference.against(fitted.coef, base)
        aliased, separating = [], fitted.separating
        if separating and len(coef) * fitted.is_free.sum() > MOST_PARAMETERS:
            coef[:, fitted.is_free] = np.nan  # too many to tell apart
        elif separating:
            coef[inference.lacks_estimate(design, fitted.coef, fitted.is_free, base)] = np.nan
        std_err, n_parameters = np.full_like(coef, np.nan), math.nan
        notes = [
            "A penalty shrinks these coefficients, so the usual tests do not apply. "
            "For those, fit with C=inf."
        ]
    else:
        if fitted.coef.size > MOST_PARAMETERS:
            raise ValueError(f"Standard errors are limited to {MOST_PARAMETERS:,} coefficients.")
        coef, std_err, is_at_optimum, left_out, found = inference.estimates(
            objective, fitted.coef, base, weight_power, bool(fitted.separating)
        )
        if not is_at_optimum:
            raise ValueError(
                "The model is not at the optimum for these rows, so standard errors would be "
                "wrong. Pass the X, y, sample_weight and offset of the fit, and let it "
                "converge."
            )
        aliased = [fitted.names[j] for j in left_out if j < len(fitted.names)]
        separating = fitted.separating if found else []
        if found and not separating:  # the fit did not look
            separating = separating_names([found], design.source, fitted.names, len(labels))
        # Sampling weights make a pseudo-likelihood, which has no AIC.
        n_parameters = math.nan if weight_power == 2 else len(coef) * (design.size - len(left_out))
        notes = ["Standard errors are robust (sandwich)."] if weight_power else []

    if aliased:
        notes.append(
            f"Left out, as constant or a combination of earlier columns: {listed(aliased)}."
        )
    if separating:
        notes.append(f"Separation: {listed(separating)} can predict the class of some or all rows.")
    is_infinite = np.isnan(coef[:, order]).any(axis=0) & ~np.isin(terms[order], aliased)
    if is_infinite.any():
        notes.append(f"No finite estimate: {listed(terms[order][is_infinite].tolist())}.")
    rows = 0 if len(coef) == 1 else slice(None)
    return Summary(
        terms=terms[order],
        classes=np.delete(fitted.classes, base),
        reference=labels[base],
        coef=coef[:, order][rows],
        std_err=std_err[:, order][rows],
        level=level,
        n_obs=float(design.shape.n_rows if weight_power == 2 else design.class_totals.sum()),
        log_likelihood=log_likelihood,
        null_log_likelihood=null,
        n_parameters=n_parameters,
        aliased=aliased,
        notes=notes,
        separating=separating,
    )
