"""L-BFGS (Nocedal, 1980) that starts from a preconditioner, and renews it when that would pay."""

import math
from collections import deque

from fastlogit.kernels.language import Floats
from fastlogit.solvers.contracts import Objective, Point, Preconditioner, Preconditioners, Step
from fastlogit.solvers.newton_cg import confirmed

MEMORY = 12


class LimitedMemory:
    """An inverse Hessian: a preconditioner, corrected by the latest changes of gradient."""

    def __init__(self, preconditioner: Preconditioner) -> None:
        self.preconditioner = preconditioner
        self.pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=MEMORY)
        self.scale = 1.0
        self.latest: Point | None = None

    def step(self, point: Point, allowed: float = 0) -> Step:
        solve = self.preconditioner.solve
        if self.latest:
            moved, changed = point.x - self.latest.x, point.gradient - self.latest.gradient
            if (curvature := float(moved.dot(changed))) > 0:
                self.pairs.append((moved, changed, curvature))
                if not self.preconditioner.is_complete:
                    self.scale = curvature / (float(changed @ solve(changed)) or curvature)
        self.latest = point
        direction, shares = -point.gradient, []
        for moved, changed, curvature in reversed(self.pairs):
            shares.append(float(moved.dot(direction)) / curvature)
            direction -= shares[-1] * changed
        direction = solve(direction) * self.scale
        for moved, changed, curvature in self.pairs:
            direction += (shares.pop() - float(changed.dot(direction)) / curvature) * moved
        return Step(direction, -float(point.gradient.dot(direction)) / 2)


class QuasiNewton:
    def __init__(self, objective: Objective, preconditioners: Preconditioners) -> None:
        self.objective, self.preconditioners = objective, preconditioners
        self.memory: LimitedMemory | None = None
        self.gaps: list[float] = []  # since the preconditioner was built
        self.n_iter = 0

    def step(self, point: Point, allowed: float) -> Step:
        self.n_iter += 1
        if self.memory:
            step = self.memory.step(point)
            self.gaps.append(step.gap)
        if not self.memory or (step.gap > allowed and self._renewal_pays(allowed)):
            self.memory = LimitedMemory(self.preconditioners.build(point.x, self.n_iter - 1))
            step = self.memory.step(point)
            self.gaps = [step.gap]
        if step.gap <= allowed and not self.memory.preconditioner.is_complete:
            return confirmed(self.objective, point, self.memory.preconditioner.solve, step, allowed)
        return step

    def _renewal_pays(self, allowed: float) -> bool:
        cost = self.preconditioners.next_cost(self.n_iter - 1)
        if len(self.gaps) - 1 < min(cost / 2, 4 + cost / 8):
            return False
        recent = self.gaps[-4:]
        if not 0 < recent[-1] < recent[0]:
            return True
        fall = math.log(recent[0] / recent[-1]) / (len(recent) - 1)
        remaining = math.log(recent[-1] / max(allowed, 1e-30 * recent[-1])) / fall
        return remaining > 2 * cost + 1  # a new one may halve what remains
