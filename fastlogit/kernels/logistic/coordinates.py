"""Coordinate descent by columns, on a quadratic model under L1 (Friedman et al., 2010)."""

from __future__ import annotations

from typing import NamedTuple

from fastlogit.kernels.linear.rows import dot, gather, prefetch_row, scatter, values_at
from fastlogit.kernels.logistic.penalty import best_move
from fastlogit.kernels.runtime.language import (
    WIDTH,
    Floats,
    Ints,
    Lanes,
    at,
    entry,
    is_sparse,
    kernel,
    present,
    row_of,
    splat,
    total,
)
from fastlogit.kernels.runtime.storage import Rows


class Lasso(NamedTuple):
    """An entry for each coordinate."""

    x: Floats
    gradient: Floats
    l1: Floats
    size: int


class ColumnModel(NamedTuple):
    """The loss's Hessian, held through its rows. Per-row vectors are padded, one for each class.

    Free intercepts are always at their best, which takes couplings @ tiesᵀ off the Hessian.
    """

    classes: Ints  # of each coordinate
    columns: Ints  # likewise
    diagonal: Floats  # likewise, and includes l2
    l2: Floats
    start: Floats  # x where the model was made; lasso.gradient stays the gradient there
    couplings: Floats  # a row for each coordinate
    coupled: Floats  # tiesᵀ (x - start)
    n_couplings: int
    curvature: Floats  # weight * p (1 - p) if binary, else weight * p
    probability: Floats  # absent if binary
    shifts: Floats  # curvature * the change in score so far
    mean_change: Floats  # of a row's scores, weighted by probability; absent if binary
    stride: int


@kernel
def weighted_dot(line: Rows, weights: Floats, vector: Floats) -> float:
    sums: Lanes = splat(0.0)
    for m in range(0, line.size, WIDTH):
        sums += values_at(line, m) * gather(weights, line, m) * gather(vector, line, m)
    return total(sums)


@kernel
def add_weighted(vector: Floats, line: Rows, weights: Floats, factor: float) -> None:
    for m in range(0, line.size, WIDTH):
        change: Lanes = factor * values_at(line, m) * gather(weights, line, m)
        scatter(vector, line, m, gather(vector, line, m) + change)


@entry
def sweep_columns(rows: Rows, lasso: Lasso, model: ColumnModel, order: Ints, count: int) -> float:
    """Visit `count` coordinates once each; the Rows are X's transpose. Return the progress."""
    gain: float = 0.0
    for turn in range(count):
        c: int = order[turn]
        upcoming: Rows = row_of(rows, model.columns[order[min(turn + 2, count - 1)]])
        if is_sparse(rows) and upcoming.size < 256:
            prefetch_row(upcoming)
        line: Rows = row_of(rows, model.columns[c])
        offset: int = model.classes[c] * model.stride
        couplings: Floats = at(model.couplings, c * model.n_couplings)
        slope: float = lasso.gradient[c] + model.l2[c] * (lasso.x[c] - model.start[c])
        slope += dot(line, at(model.shifts, offset))
        if present(model.probability):
            slope -= weighted_dot(line, at(model.curvature, offset), model.mean_change)
        for k in range(model.n_couplings):
            slope -= couplings[k] * model.coupled[k]
        move: float = best_move(lasso.x[c], slope, model.diagonal[c], lasso.l1[c])
        if move != 0.0:
            lasso.x[c] += move
            gain += model.diagonal[c] * move * move
            add_weighted(at(model.shifts, offset), line, at(model.curvature, offset), move)
            if present(model.probability):
                add_weighted(model.mean_change, line, at(model.probability, offset), move)
            for k in range(model.n_couplings):
                model.coupled[k] += move * couplings[k]
    return gain


@entry
def measure_columns(rows: Rows, model: ColumnModel, own: Floats, first: int, last: int) -> None:
    """Add the Hessian's diagonal to `diagonal`, and put its entries with intercepts in `couplings`.

    `own` is the curvature in each class's own score.
    """
    for c in range(first, last):
        line: Rows = row_of(rows, model.columns[c])
        offset: int = model.classes[c] * model.stride
        sums: Lanes = splat(0.0)
        squares: Lanes = splat(0.0)
        for m in range(0, line.size, WIDTH):
            weighted: Lanes = gather(at(own, offset), line, m) * values_at(line, m)
            sums += weighted
            squares += weighted * values_at(line, m)
        model.diagonal[c] += total(squares)
        for k in range(model.n_couplings):
            coupling: float = total(sums)
            if k != model.classes[c]:
                coupling = -weighted_dot(
                    line, at(model.curvature, offset), at(model.probability, k * model.stride)
                )
            model.couplings[c * model.n_couplings + k] = coupling
