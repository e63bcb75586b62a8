"""Batch gradient descent with a fixed step, looped here so that small problems pay no Python."""

from __future__ import annotations

from typing import NamedTuple

from fastlogit.kernels.linear.blocks import Coefficients, Layout
from fastlogit.kernels.logistic.passes import Observations, Scratch, add_gradient
from fastlogit.kernels.runtime.language import Floats, at, entry, present
from fastlogit.kernels.runtime.storage import Rows

VALUE, LAST_RISE, N_STEPS = range(3)  # the slots of `progress`
RISE_NOISE = 1e-12


class Descent(NamedTuple):
    l2: Floats  # laid out as the coefficients are
    rate: Floats  # likewise; 0 for an intercept that is not fitted
    size: int
    progress: Floats
    trail: Floats  # a row for each step: the coefficients after it, the value before; or absent


@entry
def descend_once(descent: Descent, coef: Floats, gradient: Floats, loss: float) -> None:
    """Take a step, and clear the loss's gradient for the next."""
    progress: Floats = descent.progress
    value: float = loss
    for j in range(descent.size):
        value += 0.5 * descent.l2[j] * coef[j] * coef[j]
        coef[j] -= descent.rate[j] * (gradient[j] + descent.l2[j] * coef[j])
        gradient[j] = 0.0
    if not value <= progress[VALUE] * (1.0 + RISE_NOISE):
        progress[LAST_RISE] = progress[N_STEPS]
    progress[VALUE] = value
    progress[N_STEPS] += 1.0
    if present(descent.trail):
        for j in range(descent.size):
            descent.trail[j] = coef[j]
        descent.trail[descent.size] = value


@entry
def descend_many(
    rows: Rows,
    layout: Layout,
    seen: Observations,
    coef: Coefficients,
    gradient: Floats,
    scratch: Scratch,
    n_rows: int,
    descent: Descent,
    n_steps: int,
) -> None:
    """`gradient` is zeros, laid out as `coef` is, and MAX_WIDTH more."""
    out: Coefficients = Coefficients(gradient, coef.n_models, coef.model_stride, coef.column_stride)
    for step in range(n_steps):
        loss: float = add_gradient(rows, layout, seen, coef, out, scratch, 0, n_rows)
        trail: Floats = at(
            descent.trail, step * (descent.size + 1) if present(descent.trail) else 0
        )
        descend_once(
            Descent(descent.l2, descent.rate, descent.size, descent.progress, trail),
            coef.values,
            gradient,
            loss,
        )
