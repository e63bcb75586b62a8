"""Preconditioners that factorise the Hessian, from all rows or a sample."""

import math

import numpy as np

from fastlogit.kernels.logistic.active_set import fix_references
from fastlogit.kernels.runtime.language import Floats
from fastlogit.logistic.hessians.hessian import LogisticHessian, balanced
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.contracts import Operator, Point

SINGLE_PRECISION_PIVOT = 1e-4  # smaller pivots are largely float32's rounding
COPIES = 5  # of a Hessian, while it is summed and factorised


def factorised(
    hessian: LogisticHessian,
    n_rows: float = math.inf,
    couples: bool = True,
    precise: bool = True,
) -> Operator | None:
    """Solves by the Hessian, or by each class's square of it. None if float32 was too coarse."""
    n_models, size = hessian.n_models, hessian.design.size
    factors = []
    for k, square in enumerate(hessian.matrices(None, n_rows, couples, precise)):
        hessian.damp(square, slice(k * size, k * size + len(square)))
        if not math.isfinite(square.trace()):
            if precise:
                raise FloatingPointError("the Hessian is not finite")
            return None
        if len(square) > size:
            fix_references(square, hessian.penalty.strengths, n_models, size)
        factors.append(Cholesky(square))
        if not precise and factors[-1].smallest_pivot() < SINGLE_PRECISION_PIVOT:
            return None
    if n_models == 1:
        return factors[0].solve

    def solve(residual: Floats) -> Floats:
        parts = (residual if couples else balanced(residual, n_models)).reshape(len(factors), -1)
        return balanced(
            np.concatenate(
                [factor.solve(part) for factor, part in zip(factors, parts, strict=True)]
            ),
            n_models,
        )

    return solve


def exact(point: Point) -> Operator:
    solve = factorised(point.hessian)
    assert solve
    return solve
