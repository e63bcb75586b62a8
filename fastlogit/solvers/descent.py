"""The loop that every line-search method shares (Nocedal and Wright, 2006, chapter 3)."""

import math

import numpy as np

from fastlogit.solvers.contracts import Method, Objective, Observer, Point, Result, Stop
from fastlogit.solvers.line_search import line_search

ROUNDING_GAP = 1e-14  # below this, a gap that has stopped falling is as small as it gets
SIZEABLE = 0.01
SETBACK = 0.1  # a step cut to less than this shows a poor model
SURE_STEP_GAP = 1e-6  # this near the minimum, the last step needs no evaluation to confirm it


def minimise(
    objective: Objective, method: Method, point: Point, stop: Stop, observe: Observer | None = None
) -> Result:
    gap, flattest, n_iter, setbacks = math.inf, math.inf, 0, 0
    while n_iter < stop.max_iter and point.value > stop.negligible_value:
        earlier_gap = gap
        step = method.step(point, stop.aim * point.value)
        # A negative estimate is all error, so its size says how little is known.
        gap = abs(step.gap / point.value) if step.gap == step.gap else math.inf
        if (reach := np.abs(step.direction).max()) > SIZEABLE:
            flattest = min(flattest, 2 * step.gap / reach**2)
        is_last = gap <= stop.aim or earlier_gap <= gap <= ROUNDING_GAP
        if is_last and gap <= SURE_STEP_GAP:
            point = point._replace(x=point.x + step.direction)
        elif found := line_search(objective, point, step.direction):
            point, length = found
            setbacks += length < SETBACK
        else:
            break
        n_iter += 1
        if observe:
            observe(point.x)
        if is_last:
            return Result(point.x, n_iter, gap, True, True, flattest, point)
        if setbacks > stop.most_setbacks:
            break
    if point.value <= stop.negligible_value:
        return Result(point.x, n_iter, 1.0 if point.value else 0.0, True, True, 0.0)
    return Result(point.x, n_iter, gap, gap <= stop.acceptable, point=point)
