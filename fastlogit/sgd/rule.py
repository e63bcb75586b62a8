"""From scikit-learn's SGD parameters to the kernel's Rule."""

import math
from typing import Any

from fastlogit.kernels.sgd import losses
from fastlogit.kernels.sgd import step as sgd_step
from fastlogit.kernels.sgd.step import Rule

REGRESSION_LOSSES = {
    "squared_error": losses.SQUARED_ERROR,
    "huber": losses.HUBER,
    "epsilon_insensitive": losses.EPSILON_INSENSITIVE,
    "squared_epsilon_insensitive": losses.SQUARED_EPSILON_INSENSITIVE,
}
LOSSES = {
    "hinge": losses.HINGE,
    "perceptron": losses.PERCEPTRON,
    "squared_hinge": losses.SQUARED_HINGE,
    "modified_huber": losses.MODIFIED_HUBER,
    "log_loss": losses.LOG_LOSS,
    **REGRESSION_LOSSES,
}
SCHEDULES = {
    "constant": sgd_step.CONSTANT,
    "adaptive": sgd_step.CONSTANT,
    "optimal": sgd_step.OPTIMAL,
    "invscaling": sgd_step.INVSCALING,
    "sawtooth": sgd_step.SAWTOOTH,
    "adagrad": sgd_step.ADAGRAD,
    "pa1": sgd_step.PA1,
    "pa2": sgd_step.PA2,
}
# The losses whose slope has no bound, so that too long a step makes the next one longer.
CURVATURES = {"squared_error": 1.0, "squared_hinge": 2.0, "squared_epsilon_insensitive": 2.0}

# Sparse rows touch the intercept far more often than any weight (Bottou's damping).
SPARSE_INTERCEPT_RATE = 0.01


def make_rule(settings: Any, classifies: bool, sparse: bool) -> Rule:
    """The rule for an object with the estimators' parameters as attributes."""
    alpha, schedule = float(settings.alpha), settings.learning_rate
    if schedule == "optimal" and alpha == 0:
        raise ValueError("alpha must be > 0 with learning_rate='optimal', which divides by it.")
    if schedule != "optimal" and settings.eta0 == 0:
        raise ValueError(f"eta0 must be > 0 with learning_rate={schedule!r}.")
    passive_loss = "hinge" if classifies else "epsilon_insensitive"
    if schedule in ("pa1", "pa2") and settings.loss != passive_loss:
        raise ValueError(f"learning_rate={schedule!r} needs loss={passive_loss!r}.")
    if settings.penalty == "elasticnet" and settings.l1_ratio is None:
        raise ValueError("l1_ratio must be set when penalty is 'elasticnet'.")
    l1_ratio = {"l1": 1.0, "elasticnet": settings.l1_ratio}.get(settings.penalty, 0.0)
    strength = alpha if settings.penalty else 0.0
    adapts = schedule == "adagrad"  # its steps are bounded, and the intercept has its own
    return Rule(
        loss=LOSSES[settings.loss],
        epsilon=float(settings.epsilon),
        curvature=0.0 if adapts else CURVATURES.get(settings.loss, 0.0),
        classifies=classifies,
        schedule=SCHEDULES[schedule],
        eta0=float(settings.eta0),
        eta_min=float(settings.eta_min),
        power_t=float(settings.power_t),
        t0=alpha**-0.75 if alpha else 0.0,
        alpha=alpha,
        l1=strength * float(l1_ratio),
        l2=strength * (1 - float(l1_ratio)),
        intercept_rate=float(settings.fit_intercept)
        * (SPARSE_INTERCEPT_RATE if sparse and not adapts else 1.0),
        average_from=float(settings.average) or math.inf,
        monitors=settings.tol is not None and not settings.early_stopping,
        tol=-math.inf if settings.tol is None else float(settings.tol),
        patience=int(settings.n_iter_no_change),
        adaptive=schedule == "adaptive",
        centres=adapts and bool(settings.fit_intercept) and not sparse,
    )
