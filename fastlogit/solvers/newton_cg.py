"""Truncated Newton: each step by preconditioned conjugate gradients (Nash, 2000)."""

import math

import numpy as np

from fastlogit.solvers.contracts import (
    Objective,
    Operator,
    Point,
    Preconditioner,
    Preconditioners,
    Step,
)

FEWEST_PRODUCTS, MOST_PRODUCTS = 30, 500  # that a step may take; more as a run goes on
# A truncated solve finds only part of the gap. Before a run may end on one, the residual's share
# must be this small, or the most it can hide must be within BOUND_SLACK times what is allowed.
FINAL_FORCING = 1e-3
BOUND_SLACK = 5


def newton_step(
    objective: Objective,
    point: Point,
    solve: Operator,
    forcing: float,
    allowed: float,
    patience: float = MOST_PRODUCTS,
) -> tuple[Step, int]:
    """Solve H d = -g until rᵀM⁻¹r falls by `forcing`. Also return how many products that took."""
    direction = np.zeros_like(point.x)
    residual = -point.gradient
    search = solve(residual)
    size = first_size = float(residual.dot(search))
    gap, count = 0.0, 0
    while count < MOST_PRODUCTS and size > 0:
        product = objective.hessian_product(point.x, search)
        count += 1
        curvature = float(search.dot(product))
        if not curvature > 0:  # flat, to rounding: let the line search find a length
            return (Step(direction, gap) if count > 1 else Step(search, size / 2)), count
        length = size / curvature
        direction += length * search
        residual -= length * product
        gap += length * size / 2
        solved = solve(residual)
        earlier_size, size = size, float(residual.dot(solved))
        if gap > allowed:
            # There is no use in solving far beyond what will end the run.
            if (
                size <= max(forcing, min(0.1, 0.1 * allowed / gap)) * first_size
                or count >= patience
            ):
                break
        elif (
            size <= FINAL_FORCING * first_size
            or objective.gap_bound(residual) <= BOUND_SLACK * allowed
        ):
            break
        search = solved + size / earlier_size * search
    return Step(direction, gap), count


def confirmed(
    objective: Objective, point: Point, solve: Operator, step: Step, allowed: float
) -> Step:
    """`step` if the bound on the gap bears its estimate out, else a Newton step and its gap."""
    if objective.gap_bound(point.gradient) <= BOUND_SLACK * allowed:
        return step
    return newton_step(objective, point, solve, 0.01, allowed)[0]


class NewtonCG:
    def __init__(
        self, objective: Objective, preconditioners: Preconditioners, spent: float = 0
    ) -> None:
        self.objective, self.preconditioners = objective, preconditioners
        self.preconditioner: Preconditioner | None = None
        self.spent = self.built_at = spent
        self.gap = math.inf

    def step(self, point: Point, allowed: float) -> Step:
        cost = self.preconditioners.next_cost(self.spent)
        if not self.preconditioner or self.spent - self.built_at >= cost:
            self.preconditioner = self.preconditioners.build(point.x, self.spent)
            self.built_at = self.spent
        # Solve more exactly as the quadratic model gets better (Eisenstat and Walker, 1996).
        forcing = min(0.1, max(1e-3, math.sqrt(self.gap / point.value)))
        step, count = newton_step(
            self.objective,
            point,
            self.preconditioner.solve,
            forcing,
            allowed,
            max(FEWEST_PRODUCTS, self.spent),
        )
        self.spent += count + 1
        self.gap = step.gap
        return step
