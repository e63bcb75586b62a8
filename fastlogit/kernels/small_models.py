"""The minima of small quadratic models, with and without an L1 penalty."""

from __future__ import annotations

from math import copysign, sqrt
from typing import NamedTuple

from fastlogit.kernels.coordinates import Lasso, gram_sweeps, move_coordinate
from fastlogit.kernels.language import (
    WIDTH,
    Floats,
    Ints,
    Lanes,
    at,
    entry,
    fetch,
    kernel,
    splat,
    total,
)

LEAST_PIVOT = 1e-10  # of a column's square; below it, the general solvers are needed
SUPPORT_JITTER = 1e-9  # on the diagonal, as collinear columns may all be non-zero
# Along a direction of curvature c far below the jitter, a step d leaves (jitter d)² / 2c to fall.
UNSEEN_FALL = 1e13  # times (jitter d)²: enough for c down to 5e-14
SUPPORT_SWEEPS, SUPPORT_ROUNDS = 6, 10
KKT_SLACK = 1e-10  # of the penalty, by which rounding may lift the slope of a tied coordinate


class Support(NamedTuple):
    """Room for the equations of the coordinates that are non-zero or unpenalised."""

    members: Ints
    matrix: Floats
    direction: Floats


@kernel
def head_dot(a: Floats, b: Floats, size: int) -> float:
    sums: Lanes = splat(0.0)
    for j in range(0, size, WIDTH):
        sums += fetch(a, j, size) * fetch(b, j, size)
    return total(sums)


@kernel
def solve_by_cholesky(matrix: Floats, vector: Floats, size: int) -> float:
    """Overwrite both. Return vectorᵀ matrix⁻¹ vector, or -1 if a pivot is too small."""
    for j in range(size):
        line: Floats = at(matrix, j * size)
        pivot: float = line[j] - head_dot(line, line, j)
        if not pivot > LEAST_PIVOT * line[j]:
            return -1.0
        line[j] = 1.0 / sqrt(pivot)
        vector[j] = (vector[j] - head_dot(line, vector, j)) * line[j]
        for i in range(j + 1, size):
            below: Floats = at(matrix, i * size)
            below[j] = (below[j] - head_dot(below, line, j)) * line[j]
    square: float = head_dot(vector, vector, size)
    for back in range(size):
        j = size - 1 - back
        vector[j] *= matrix[j * size + j]
        for i in range(j):
            vector[i] -= matrix[j * size + i] * vector[j]
    return square


@kernel
def follow_signs(lasso: Lasso, hessian: Floats, support: Support) -> float:
    """Move towards the minimum for x's signs, until a coordinate reaches zero.

    Return the share of the way that was gone, or -1 if the equations could not be solved.
    """
    count: int = 0
    for j in range(lasso.size):
        if lasso.x[j] != 0.0 or lasso.l1[j] == 0.0:
            support.members[count] = j
            support.direction[count] = -lasso.gradient[j] - copysign(lasso.l1[j], lasso.x[j])
            count += 1
    for k in range(count):
        line: Floats = at(hessian, support.members[k] * lasso.size)
        for m in range(k + 1):
            support.matrix[k * count + m] = line[support.members[m]]
        support.matrix[k * count + k] *= 1.0 + SUPPORT_JITTER
    if not solve_by_cholesky(support.matrix, support.direction, count) >= 0.0:
        return -1.0
    length: float = 1.0
    blocking: int = -1
    for k in range(count):
        j = support.members[k]
        if lasso.l1[j] > 0.0 and (lasso.x[j] + length * support.direction[k]) / lasso.x[j] < 0.0:
            length = -lasso.x[j] / support.direction[k]
            blocking = j
    for k in range(count):
        j = support.members[k]
        move_coordinate(
            lasso, hessian, j, -lasso.x[j] if j == blocking else length * support.direction[k]
        )
    return length


@kernel
def solve_lasso(lasso: Lasso, hessian: Floats, support: Support) -> bool:
    """Sweeps choose the signs, and an active-set method finishes. False if it did not settle."""
    for _ in range(SUPPORT_ROUNDS):
        gram_sweeps(lasso, hessian, SUPPORT_SWEEPS, 0.0)
        length: float = 0.0
        while 0.0 <= length < 1.0:  # each turn but the last drops a coordinate
            length = follow_signs(lasso, hessian, support)
        if length != 1.0:
            return False
        keen: int = 0
        for j in range(lasso.size):
            if lasso.x[j] == 0.0 and abs(lasso.gradient[j]) > lasso.l1[j] * (1.0 + KKT_SLACK) > 0.0:
                keen += 1
        if not keen:
            return True
    return False


@entry
def try_lasso(lasso: Lasso, hessian: Floats, support: Support) -> bool:
    return solve_lasso(lasso, hessian, support)
