"""Truncated Newton: each step by preconditioned conjugate gradients (Nash, 2000)."""

import math
from typing import NamedTuple

import numpy as np

from fastlogit.kernels.runtime.language import Floats
from fastlogit.solvers.contracts import (
    Hessian,
    Operator,
    Point,
    Preconditioner,
    Preconditioners,
    Step,
)
from fastlogit.solvers.penalty import Penalty

FEWEST_PRODUCTS, MOST_PRODUCTS = 10, 500  # that a step may be held to
LOOSEST_FORCING, TIGHTEST_FORCING = 0.1, 1e-3


class Solution(NamedTuple):
    direction: Floats
    fall: float
    n_products: int


def solve_newton(
    penalty: Penalty,
    hessian: Hessian,
    x: Floats,
    slopes: Floats,
    solve: Operator,
    forcing: float,
    allowed: float,
    plenty: float = math.inf,
    most_products: float = MOST_PRODUCTS,
) -> Solution:
    """Solve (H + l2) d = -slopes on the coordinates that are free at x.

    It ends when rᵀM⁻¹r has fallen by `forcing`, when the model has fallen by `plenty`, or when the
    residual r would add under `allowed` to a certificate.
    """
    free = None if penalty.is_smooth else penalty.free(x)
    smooth = penalty if free is None else Penalty(np.zeros_like(x), penalty.l2)
    direction, search = np.zeros_like(x), np.zeros_like(x)
    residual = -slopes if free is None else -slopes * free
    fall, count, size, first_size = 0.0, 0, math.inf, 0.0
    while count < most_products and fall <= plenty:
        # No penalty holds the intercepts, so their residual is solved for rather than bounded.
        theirs, residual[hessian.intercepts] = residual[hessian.intercepts].copy(), 0
        is_enough = smooth.gap(x, residual) <= allowed
        residual[hessian.intercepts] = theirs
        if is_enough:
            direction[hessian.intercepts] += (shift := hessian.solve_intercepts(theirs))
            return Solution(direction, fall + float(shift.dot(theirs)) / 2, count)
        solved = solve(residual)
        earlier_size, size = size, float(residual.dot(solved))
        # What is left is set against the lesser of two measures of the whole.
        first_size = first_size or size
        whole = min(first_size, 2 * fall)
        if not size > (forcing if fall > allowed else min(forcing, TIGHTEST_FORCING)) * whole:
            break
        search *= size / earlier_size
        search += solved
        product = hessian.product(search)
        product += penalty.l2 * search
        count += 1
        curvature = float(search.dot(product))
        if not curvature > 0:  # flat, to rounding: let the line search find a length
            return Solution(direction, fall, count) if count > 1 else Solution(search, size / 2, 1)
        length = size / curvature
        direction += length * search
        residual -= length * (product if free is None else product * free)
        fall += length * size / 2
    return Solution(direction, fall, count)


class NewtonCG:
    """A preconditioner is renewed once the products since the last have cost as much as it will."""

    def __init__(
        self, penalty: Penalty, preconditioners: Preconditioners, spent: float = 0
    ) -> None:
        self.penalty, self.preconditioners = penalty, preconditioners
        self.preconditioner: Preconditioner | None = None
        self.spent = self.built_at = spent
        self.fall = math.inf

    def step(self, point: Point, allowed: float) -> Step:
        cost = self.preconditioners.next_cost(self.spent)
        if self.spent - self.built_at >= cost:
            self.preconditioner = None
        is_stale = self.preconditioner and self.preconditioner.is_complete
        most = max(FEWEST_PRODUCTS, cost if is_stale else 3 * FEWEST_PRODUCTS + self.spent)

        def solve(residual: Floats) -> Floats:
            if not self.preconditioner:  # built only now, since the last step may need none
                self.preconditioner = self.preconditioners.build(point, self.spent)
                self.built_at = self.spent
            return self.preconditioner.solve(residual)

        # Solve more exactly as the quadratic model gets better (Eisenstat and Walker, 1996).
        forcing = min(LOOSEST_FORCING, max(TIGHTEST_FORCING, math.sqrt(self.fall / point.value)))
        direction, fall, count = solve_newton(
            self.penalty,
            point.hessian,
            point.x,
            point.gradient,
            solve,
            forcing,
            allowed,
            most_products=min(most, MOST_PRODUCTS),
        )
        self.spent += count + 1
        if is_stale and count >= most:
            return self.step(point, allowed)
        self.fall = abs(fall)
        return Step(direction, fall, solve, True)

    def improve(self) -> bool:
        return False
