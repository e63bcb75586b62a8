"""Predicts each solution of a path from the last two."""

import math
from typing import TypeVar

from fastlogit.kernels.runtime.language import Floats
from fastlogit.solvers.penalty import Penalty

Start = TypeVar("Start")

FARTHEST = 2.0  # times the last move


class Trail:
    """Solutions run nearly straight in the logarithm of the penalty, until they meet a kink."""

    def __init__(self, penalty: Penalty) -> None:
        self.penalty = penalty
        self.last_two: list[tuple[float, Floats]] = []

    def add(self, factor: float, x: Floats) -> None:
        self.last_two = [*self.last_two[-1:], (factor, x)]

    def predict(self, factor: float, default: Start) -> Floats | Start:
        if len(self.last_two) < 2 or self.last_two[0][0] == self.last_two[1][0]:
            return self.last_two[-1][1] if self.last_two else default
        (first, earlier), (second, latest) = self.last_two
        onward = min(FARTHEST, math.log(factor / second) / math.log(second / first))
        return self.penalty.along(earlier, latest - earlier, 1 + onward) if onward > 0 else latest
