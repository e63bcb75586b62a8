"""Proximal Newton on a working set (Yuan, Ho and Lin, 2012; Massias et al., 2018)."""

from typing import Any, Protocol

import numpy as np

from fastlogit.kernels.runtime.language import Ints
from fastlogit.solvers.contracts import Point, Step
from fastlogit.solvers.penalty import Penalty

FEWEST_NEWCOMERS = 128


class QuadraticModels(Protocol):
    always_chosen: Any  # a mask

    def minimise(self, point: Point, chosen: Ints, allowed: float) -> Step:
        """The step in the `chosen` coordinates that minimises the model at `point`."""

    def improve(self) -> bool: ...


class ProximalNewton:
    """The working set has the non-zero coordinates, and as many again of the worst violations."""

    def __init__(self, penalty: Penalty, models: QuadraticModels) -> None:
        self.penalty, self.models = penalty, models

    def step(self, point: Point, allowed: float) -> Step:
        kept = self.penalty.free(point.x) | self.models.always_chosen
        violations = np.where(kept, 0, np.abs(self.penalty.violations(point.x, point.gradient)))
        violators = np.flatnonzero(violations)
        room = max(FEWEST_NEWCOMERS, int(np.count_nonzero(kept)))
        if len(violators) > room:
            violators = violators[np.argpartition(-violations[violators], room)[:room]]
        kept[violators] = True
        return self.models.minimise(point, np.flatnonzero(kept), allowed)

    def improve(self) -> bool:
        return self.models.improve()
