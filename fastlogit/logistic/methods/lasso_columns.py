"""A proximal Newton step by coordinate descent on X's columns, with no Hessian formed.

Centring would fill sparse columns in, so this works on the coefficients themselves. Eliminating the
free intercepts has the same effect.
"""

import numpy as np

from fastlogit.data.blocks import Block
from fastlogit.kernels.linear.order import shuffle
from fastlogit.kernels.logistic.coordinates import (
    ColumnModel,
    Lasso,
    measure_columns,
    sweep_columns,
)
from fastlogit.kernels.runtime.language import ABSENT, Floats, Ints
from fastlogit.kernels.runtime.storage import Rows
from fastlogit.logistic import passes
from fastlogit.logistic.hessians.hessian import LogisticHessian
from fastlogit.logistic.objective import LogisticObjective
from fastlogit.solvers.contracts import Point

MOST_SWEEPS = 200
FULL_SWEEP_EVERY = 4  # the others pass over the coordinates that are zero
# A sweep's share of the progress at which a step is good enough; stricter for one that ends a run.
SETTLED, SETTLED_FINALLY = 0.03, 0.003


def column_step(
    objective: LogisticObjective, point: Point, chosen: Ints, allowed: float
) -> tuple[Floats, int]:
    """The change to the chosen coordinates, and how many sweeps that took."""
    design, block = objective.design, objective.design.block
    assert block
    sweeps_intercept = design.fit_intercept and not design.centres
    is_swept = (chosen % design.size < design.size - 1) | sweeps_intercept
    swept = chosen[is_swept]
    classes, columns = np.divmod(swept, design.size)
    rows = block.matrix.transposed(block.team, sweeps_intercept).rows
    intercept_slopes = point.gradient[design.size - 1 :: design.size]
    gradient = (
        point.gradient[swept] / design.inverse_scale[columns]
        + design.centre[columns] * intercept_slopes[classes]
    )
    model, whitener = _model(objective, block, rows, point.hessian, swept)
    whitened = whitener.T @ intercept_slopes
    lasso = Lasso(
        model.start.copy(),
        gradient - model.couplings @ whitened,
        objective.coef_penalty.l1[columns],
        len(swept),
    )
    sweeps = _descend(rows, lasso, model, allowed)

    moved = lasso.x - model.start
    change = np.zeros(len(chosen))
    change[is_swept] = np.where(
        lasso.x == 0, -point.x[swept], moved / design.inverse_scale[columns]
    )
    if design.centres:
        shift = np.bincount(classes, moved * design.centre[columns], objective.n_models)
        change[~is_swept] = shift - whitener @ (whitened + model.coupled)
    return change, sweeps


def _model(
    objective: LogisticObjective, block: Block, rows: Rows, hessian: LogisticHessian, swept: Ints
) -> tuple[ColumnModel, Floats]:
    """Also W, where W Wᵀ inverts the free intercepts' Hessian."""
    design, table = objective.design, hessian.table
    table = passes.table_of(block, hessian.model) if table is None else table
    classes, columns = np.divmod(swept, design.size)
    weight, own = np.zeros(table.shape[1]), np.zeros_like(table)
    weight[: block.matrix.n_rows] = block.weights()
    own[:, : block.matrix.n_rows] = passes.own_curvature(block, table)
    is_binary = len(table) == 1
    curvature = own if is_binary else table * weight
    n_couplings, l2 = len(table) * design.centres, objective.coef_penalty.l2[columns]
    model = ColumnModel(
        classes=classes,
        columns=columns,
        diagonal=np.zeros(len(columns)),
        l2=l2,
        start=hessian.model.coef[classes, columns],
        couplings=np.zeros((len(columns), n_couplings)),
        coupled=np.zeros(n_couplings),
        n_couplings=n_couplings,
        curvature=curvature,
        probability=ABSENT if is_binary else table,
        shifts=np.zeros_like(table),
        mean_change=ABSENT if is_binary else np.zeros_like(weight),
        stride=table.shape[1],
    )
    if len(columns):
        block.team.over_rows(
            lambda *span: measure_columns(rows, model, own, *span), len(columns), block.matrix.work
        )
    whitener = np.zeros((len(table), 0))
    if n_couplings:
        values, vectors = np.linalg.eigh(passes.intercept_hessian(block, table))
        whitener = vectors / np.sqrt(np.where(values > 1e-12 * values.max(), values, np.inf))
        model.couplings[...] = model.couplings @ whitener
    curvatures = np.maximum(
        model.diagonal - (model.couplings**2).sum(axis=1), 1e-12 * model.diagonal
    )
    squares = design.inverse_scale[columns] ** 2
    model.diagonal[...] = hessian.damped(curvatures * squares, swept) / squares
    return model, whitener


def _descend(rows: Rows, lasso: Lasso, model: ColumnModel, allowed: float) -> int:
    progress = 0.0
    in_every_class = _in_every_class(model)
    for sweep in range(MOST_SWEEPS):
        is_full = sweep % FULL_SWEEP_EVERY == 0
        order = (
            np.arange(lasso.size)
            if is_full
            else np.flatnonzero((lasso.x != 0) | (model.start != 0))
        )
        shuffle(order, len(order), sweep + 1)
        gain = sweep_columns(rows, lasso, model, order, len(order))
        if len(in_every_class):
            gain += _shift_classes_alike(lasso, model, in_every_class)
        progress += gain
        if (
            progress <= allowed / 100
            or gain <= (SETTLED if progress > 2 * allowed else SETTLED_FINALLY) * progress
        ):
            break
    return sweep + 1


def _in_every_class(model: ColumnModel) -> Ints:
    """A row of coordinates for each column that every class of a softmax has chosen."""
    n_models = len(model.shifts)
    if n_models == 1:
        return np.empty((0, 1), np.int64)
    whole = np.flatnonzero(np.bincount(model.columns)[model.columns] == n_models)
    return whole.reshape(n_models, -1).T


def _shift_classes_alike(lasso: Lasso, model: ColumnModel, in_every_class: Ints) -> float:
    """Minimise the penalty along the directions that change no probability, and return its fall.

    Single coordinates could only creep that way. The minimiser is a median (Li and Osher, 2009).
    """
    x, l1, l2 = (
        lasso.x[in_every_class],
        lasso.l1[in_every_class[:, :1]],
        model.l2[in_every_class[:, :1]],
    )
    spread = np.linspace(-1, 1, x.shape[1] + 1)
    knots = np.where(
        l2 > 0, x.mean(axis=1, keepdims=True) + l1 / l2 * spread, 1e300 * spread.round(9)
    )
    shifted = x - np.sort(np.hstack([x, knots]), axis=1)[:, x.shape[1], None] * (l1 + l2 > 0)
    lasso.x[in_every_class] = shifted
    return float((l1 * (np.abs(x) - np.abs(shifted)) + l2 * (x**2 - shifted**2) / 2).sum())
