"""Proximal Newton on a working set (Yuan, Ho and Lin, 2012; Massias et al., 2018)."""

from typing import Any, Protocol

import numpy as np

from fastlogit.kernels.language import Floats, Ints
from fastlogit.solvers.contracts import Point, Step


class QuadraticModels(Protocol):
    always_chosen: Any  # a mask
    fewest_newcomers: int

    def urgency(self, point: Point) -> Floats:
        """How much each coordinate that is zero should move; 0 if it should not."""

    def minimise(self, point: Point, chosen: Ints, allowed: float) -> tuple[Floats, float]:
        """The change to `chosen` that minimises the model at `point`, and the model's fall."""


class ProximalNewton:
    """Each step frees the non-zero coordinates, and as many again of those most keen to move."""

    def __init__(self, models: QuadraticModels) -> None:
        self.models = models

    def step(self, point: Point, allowed: float) -> Step:
        kept = (point.x != 0) | self.models.always_chosen
        urgency = np.where(kept, 0, self.models.urgency(point))
        keen = np.flatnonzero(urgency)
        room = max(self.models.fewest_newcomers, int(np.count_nonzero(kept)))
        while True:
            newcomers = (
                keen if len(keen) <= room else keen[np.argpartition(-urgency[keen], room)[:room]]
            )
            chosen = np.sort(np.concatenate([np.flatnonzero(kept), newcomers]))
            change, fall = self.models.minimise(point, chosen, allowed)
            if fall > allowed or len(keen) <= room:  # a run must not end with any left out
                break
            room *= 4
        direction = np.zeros_like(point.x)
        direction[chosen] = change
        return Step(direction, fall)
