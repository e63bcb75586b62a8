"""Preconditioners that need no matrix as wide as the Hessian."""

import math
from typing import Any

import numpy as np

from fastlogit.kernels.runtime.language import Floats
from fastlogit.logistic import passes, sampling
from fastlogit.logistic.hessians import gram
from fastlogit.logistic.hessians.hessian import LogisticHessian, balanced
from fastlogit.solvers.contracts import Operator

SKETCH_ROWS = 1024
RANK = 32
POWER_STEPS = 2


def diagonal(hessian: LogisticHessian, deflates: bool = False, free: Any = None) -> Operator:
    """The Hessian's diagonal, once the columns are centred on their curvature-weighted means.

    Dense columns tend to share a few strong factors, which it `deflates` too if asked. Given a mask
    of `free` coordinates, it holds the others still.
    """
    centres, n_alike = hessian.design.centres, hessian.n_models if free is None else 1
    sums, squares, shares = hessian.moments()
    means = np.zeros_like(sums)
    if centres:
        means[:-1] = sums[:-1] / max(squares[-1], 1e-300)
    variances = shares[:, None] * np.maximum(squares - means * sums, 1e-12 * squares)
    variances = hessian.damped(variances.ravel()).reshape(variances.shape)
    if free is not None:
        variances[~free.reshape(variances.shape)] = np.inf
    roots = np.sqrt(variances)
    factors = _strong_factors(hessian, means, np.sqrt(variances.sum(axis=0))) if deflates else None

    def solve(residual: Floats) -> Floats:
        table = balanced(residual, n_alike).reshape(variances.shape)
        if centres:
            table = table - table[:, -1:] * means
        table = (
            table / variances
            if factors is None
            else (table / roots - table / roots @ factors @ factors.T) / roots
        )
        if centres:
            table[:, -1] -= table @ means
        return balanced(table.ravel(), n_alike)

    return solve


def _strong_factors(hessian: LogisticHessian, means: Floats, roots: Floats) -> Floats | None:
    """F such that I - F Fᵀ brings the scaled Hessian's largest eigenvalues down to the rest.

    They are found on a sample of rows, by subspace iteration (Halko, Martinsson and Tropp, 2011).
    """
    design = hessian.design
    drawn = sampling.draw(
        design.source, min(SKETCH_ROWS, design.shape.n_rows / 12), design.class_totals
    )
    if not drawn or min(drawn[0].matrix.n_rows, design.size) < 2 * RANK:
        return None
    sample, n_rows = drawn[0], drawn[0].matrix.n_rows
    passes.loss(sample, hessian.model, table := passes.empty_table(sample, hessian.n_models))
    factor = np.sqrt(passes.own_curvature(sample, table).sum(axis=0))
    inverse = design.standard.inverse_scale.copy()
    inverse[: design.size] /= roots
    centre = design.standard.centre.copy()
    centre[: design.size - 1] += means[:-1] / design.inverse_scale[:-1]
    standard = design.standard._replace(centre=centre, inverse_scale=inverse)
    Z = gram.panel(
        sample.matrix, standard, np.arange(n_rows), factor[None], [np.arange(design.size)], False
    )
    basis = Z[:: n_rows // RANK][:RANK].T
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(Z.T @ (Z @ basis))[0]
    scores = (Z @ basis).astype(float)
    if not math.isfinite(scores.sum()):
        return None
    values, vectors = np.linalg.eigh(scores.T @ scores)
    kept = np.clip(max(1.0, values[0]) / 4 / np.maximum(values, 1e-300), 1e-4, 1)
    strong = values > max(1.0, 1.5 * values[0])
    return basis @ (vectors * np.sqrt(1 - kept))[:, strong]
