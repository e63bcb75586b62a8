"""The textbook methods that `solver` can name (Nocedal and Wright, 2006, chapters 3 and 5 to 7)."""

from collections.abc import Callable

import numpy as np

from fastlogit.kernels.language import Floats
from fastlogit.solvers.contracts import Method, Objective, Operator, Point, Step
from fastlogit.solvers.newton_cg import confirmed


class Newton:
    def __init__(self, factorise: Callable[[Floats], Operator]) -> None:
        self.factorise = factorise

    def step(self, point: Point, allowed: float) -> Step:
        direction = self.factorise(point.x)(-point.gradient)
        return Step(direction, -float(point.gradient.dot(direction)) / 2)


class BFGS:
    def __init__(self, solve: Operator, size: int) -> None:
        self.inverse = np.array([solve(unit) for unit in np.eye(size)])
        self.latest: Point | None = None

    def step(self, point: Point, allowed: float) -> Step:
        if self.latest:
            moved, changed = point.x - self.latest.x, point.gradient - self.latest.gradient
            if (curvature := float(moved.dot(changed))) > 0:
                mapped = self.inverse @ changed / curvature
                partner = (1 + changed @ mapped) / (2 * curvature) * moved - mapped
                self.inverse += np.c_[moved, partner] @ np.c_[partner, moved].T
        self.latest = point
        direction = -self.inverse @ point.gradient
        return Step(direction, -float(point.gradient.dot(direction)) / 2)


class ConjugateGradient:
    """Polak-Ribière+ directions, or without `conjugates` steepest descent.

    The first length tried is the one that would be exact if the objective were quadratic.
    """

    def __init__(self, objective: Objective, solve: Operator, conjugates: bool = True) -> None:
        self.objective, self.solve, self.conjugates = objective, solve, conjugates
        self.latest: tuple[Floats, float, Floats] | None = None

    def step(self, point: Point, allowed: float) -> Step:
        direction = steepest = self.solve(-point.gradient)
        size = -float(point.gradient.dot(steepest))
        if self.latest and self.conjugates:
            gradient, earlier_size, earlier = self.latest
            mixed = (
                steepest + max(0.0, (size + float(gradient.dot(steepest))) / earlier_size) * earlier
            )
            direction = mixed if point.gradient @ mixed < 0 else steepest
        self.latest = (point.gradient, size, direction) if size > 0 else None
        fall = -float(point.gradient.dot(direction))
        curvature = float(direction @ self.objective.hessian_product(point.x, direction))
        length = fall / curvature if curvature > 0 else 1.0
        return Step(length * direction, length * fall / 2)


class Checked:
    """A first-order method whose own, hopeful estimate of the gap may not end a run."""

    def __init__(self, method: Method, objective: Objective, solve: Operator) -> None:
        self.method, self.objective, self.solve = method, objective, solve
        self.optimism = 1.0

    def step(self, point: Point, allowed: float) -> Step:
        step = self.method.step(point, allowed)
        if step.gap * self.optimism <= allowed:
            gap = confirmed(self.objective, point, self.solve, step, allowed).gap
            self.optimism = max(1.0, gap / step.gap) if step.gap > 0 else 1.0
            return step._replace(gap=gap)
        return step._replace(gap=step.gap * self.optimism)
