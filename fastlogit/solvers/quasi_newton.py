"""L-BFGS (Nocedal, 1980) that starts from a preconditioner, and renews it when that would pay."""

import math

import numpy as np

from fastlogit.kernels.logistic.limited_memory import Secants, rewind_secants, unwind_secants
from fastlogit.kernels.runtime.language import Floats
from fastlogit.solvers.contracts import Point, Preconditioner, Preconditioners, Step
from fastlogit.solvers.newton_cg import NewtonCG
from fastlogit.solvers.penalty import Penalty

MEMORY = 12
REVIEW, LEAST_PROGRESS = 6, 10  # steps, over which the relative fall must shrink by this factor


class LimitedMemory:
    """An inverse Hessian: a preconditioner, corrected by the latest changes of gradient."""

    def __init__(self, preconditioner: Preconditioner, size: int) -> None:
        self.preconditioner = preconditioner
        self.n_pairs, self.scale = 0, 1.0
        self.latest: tuple[Floats, Floats] | None = None
        moves, changes = np.empty((2, MEMORY, size))
        self.secants = Secants(moves, changes, np.empty(MEMORY), np.empty(MEMORY), MEMORY, size)

    def __call__(self, point: Point) -> Floats:
        solve, secants = self.preconditioner.solve, self.secants
        if self.latest:
            moved, changed = point.x - self.latest[0], point.gradient - self.latest[1]
            if (curvature := float(moved.dot(changed))) > 0:
                k, self.n_pairs = self.n_pairs % MEMORY, self.n_pairs + 1
                secants.moves[k], secants.changes[k], secants.curvatures[k] = (
                    moved,
                    changed,
                    curvature,
                )
                if not self.preconditioner.is_complete:
                    self.scale = curvature / (float(changed @ solve(changed)) or curvature)
        self.latest = point.x, point.gradient
        unwind_secants(secants, self.n_pairs, direction := -point.gradient)
        rewind_secants(secants, self.n_pairs, direction := solve(direction) * self.scale)
        return direction


class QuasiNewton:
    """Gives way to Newton-CG, for good, once the curvature changes faster than it can learn."""

    def __init__(self, penalty: Penalty, preconditioners: Preconditioners) -> None:
        self.penalty, self.preconditioners = penalty, preconditioners
        self.memory: LimitedMemory | None = None
        self.falls: list[float] = []  # relative to the value
        self.built_at = 0
        self.successor: NewtonCG | None = None

    def step(self, point: Point, allowed: float) -> Step:
        if self.successor:
            return self.successor.step(point, allowed)
        step = self.memory and _step_of(self.memory, point)
        if not step or (step.fall > allowed and self._renewal_pays(step, point, allowed)):
            self.built_at = len(self.falls)
            self.memory = LimitedMemory(
                self.preconditioners.build(point, self.built_at), len(point.x)
            )
            step = _step_of(self.memory, point)
        self.falls.append(step.fall / point.value)
        if len(self.falls) > REVIEW and self.falls[-1] * LEAST_PROGRESS > self.falls[-1 - REVIEW]:
            self.improve()
        return step

    def improve(self) -> bool:
        if self.successor:
            return False
        self.successor = NewtonCG(self.penalty, self.preconditioners, len(self.falls))
        self.memory = None
        return True

    def _renewal_pays(self, step: Step, point: Point, allowed: float) -> bool:
        cost = self.preconditioners.next_cost(len(self.falls))
        if len(self.falls) - self.built_at < min(cost / 2, 4 + cost / 8):
            return False
        recent, fall = self.falls[self.built_at :][-3:], step.fall / point.value
        if not 0 < fall < recent[0]:
            return True
        rate = math.log(recent[0] / fall) / len(recent)
        remaining = math.log(step.fall / max(allowed, 1e-30 * step.fall)) / rate
        return remaining > 2 * cost + 1  # a new one may halve what remains


def _step_of(memory: LimitedMemory, point: Point) -> Step:
    direction = memory(point)
    return Step(direction, -float(point.gradient.dot(direction)) / 2, memory.preconditioner)
