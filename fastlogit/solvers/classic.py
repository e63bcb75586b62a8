"""The textbook methods that `solver` can name (Nocedal and Wright, 2006, chapters 3 and 5 to 7)."""

from collections.abc import Callable

import numpy as np

from fastlogit.kernels.runtime.language import Floats
from fastlogit.solvers.contracts import Operator, Point, Preconditioner, Step
from fastlogit.solvers.newton_cg import FINAL_FORCING, Goal, solve_newton
from fastlogit.solvers.penalty import Penalty


class Newton:
    def __init__(self, factorise: Callable[[Point], Operator]) -> None:
        self.factorise = factorise

    def step(self, point: Point, allowed: float) -> Step:
        solve = self.factorise(point)
        direction = solve(-point.gradient)
        return Step(
            direction, -float(point.gradient.dot(direction)) / 2, Preconditioner(solve, True), True
        )

    def improve(self) -> bool:
        return False


class BFGS:
    def __init__(self, solve: Operator, size: int) -> None:
        self.inverse = np.array([solve(unit) for unit in np.eye(size)]).T.copy()
        self.latest: Point | None = None

    def __call__(self, point: Point) -> Floats:
        if self.latest:
            moved, changed = point.x - self.latest.x, point.gradient - self.latest.gradient
            if (curvature := float(moved.dot(changed))) > 0:
                mapped = self.inverse @ changed / curvature
                partner = (1 + changed @ mapped) / (2 * curvature) * moved - mapped
                self.inverse += np.c_[moved, partner] @ np.c_[partner, moved].T
        self.latest = point
        return -self.inverse @ point.gradient


class ConjugateGradient:
    """Polak-Ribière+ directions, or without `conjugates` steepest descent.

    Their length is the one that would be exact if the objective were quadratic.
    """

    def __init__(self, penalty: Penalty, solve: Operator, conjugates: bool = True) -> None:
        self.penalty, self.solve, self.conjugates = penalty, solve, conjugates
        self.latest: tuple[Floats, float, Floats] | None = None

    def __call__(self, point: Point) -> Floats:
        direction = steepest = self.solve(-point.gradient)
        size = -float(point.gradient.dot(steepest))
        if self.latest and self.conjugates:
            gradient, earlier_size, earlier = self.latest
            mixed = (
                steepest + max(0.0, (size + float(gradient.dot(steepest))) / earlier_size) * earlier
            )
            direction = mixed if point.gradient @ mixed < 0 else steepest
        self.latest = (point.gradient, size, direction) if size > 0 else None
        bend = point.hessian.product(direction) + self.penalty.l2 * direction
        curvature = float(direction @ bend)
        return direction * (
            -float(point.gradient.dot(direction)) / curvature if curvature > 0 else 1
        )


class FirstOrder:
    """Follows a rule's directions. Its hopeful predictions are checked against a Newton step's."""

    def __init__(self, rule: Callable[[Point], Floats], penalty: Penalty, solve: Operator) -> None:
        self.rule, self.penalty, self.solve = rule, penalty, solve
        self.correction = 1.0  # the factor by which the last check exceeded the prediction

    def step(self, point: Point, allowed: float) -> Step:
        direction = self.rule(point)
        fall = -float(point.gradient.dot(direction)) / 2
        if 0 < fall * self.correction <= allowed:
            newton = newton_step(self.penalty, point, self.solve, allowed)
            if newton.fall <= allowed:
                return newton
            self.correction = newton.fall / fall
        return Step(direction, fall * self.correction, Preconditioner(self.solve, False))

    def improve(self) -> bool:
        return False


def newton_step(penalty: Penalty, point: Point, solve: Operator, allowed: float) -> Step:
    preconditioner, goal = Preconditioner(solve, False), Goal(FINAL_FORCING, allowed)
    direction, fall, _ = solve_newton(penalty, point, preconditioner, goal)
    return Step(direction, fall, preconditioner, True)
