"""From scikit-learn's SGD parameters to the kernel's Rule."""

import math
from typing import TYPE_CHECKING

from fastlogit.kernels.sgd import losses
from fastlogit.kernels.sgd import step as sgd_step
from fastlogit.kernels.sgd.step import Rule

if TYPE_CHECKING:
    from fastlogit.sgd.spec import SGDSpec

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
LEARNING_RATES = {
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


def make_rule(spec: "SGDSpec", sparse: bool) -> Rule:
    alpha, schedule = float(spec.alpha), spec.learning_rate
    l1_ratio = (spec.l1_ratio or 0.0) if spec.penalty == "elasticnet" else spec.penalty == "l1"
    strength = alpha if spec.penalty else 0.0
    adapts = schedule == "adagrad"  # its steps are bounded, and the intercept has its own
    return Rule(
        loss=LOSSES[spec.loss],
        epsilon=float(spec.epsilon),
        curvature=0.0 if adapts else CURVATURES.get(spec.loss, 0.0),
        classifies=spec.classifies,
        schedule=LEARNING_RATES[schedule],
        eta0=float(spec.eta0),
        eta_min=float(spec.eta_min),
        power_t=float(spec.power_t),
        t0=alpha**-0.75 if alpha else 0.0,
        alpha=alpha,
        l1=strength * float(l1_ratio),
        l2=strength * (1 - float(l1_ratio)),
        intercept_rate=float(spec.fit_intercept)
        * (SPARSE_INTERCEPT_RATE if sparse and not adapts else 1.0),
        average_from=float(spec.average) or math.inf,
        monitors=spec.tol is not None and not spec.early_stopping,
        tol=-math.inf if spec.tol is None else float(spec.tol),
        patience=int(spec.n_iter_no_change),
        adaptive=schedule == "adaptive",
        centres=adapts and bool(spec.fit_intercept) and not sparse,
    )
