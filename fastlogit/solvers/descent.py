"""The loop that every line-search method shares (Nocedal and Wright, 2006, chapter 3)."""

import math

import numpy as np

from fastlogit.kernels.language import Floats
from fastlogit.solvers.contracts import Method, Objective, Observer, Point, Result, Stop

SUFFICIENT_DECREASE = 1e-4
MOST_TRIALS = 60
VALUE_NOISE = 1e-11  # relative changes below this may be rounding
ROUNDING_GAP = 1e-14  # below this, a gap that has stopped falling is as small as it gets
SURE_STEP_GAP = 1e-6  # this near the minimum, the last step needs no evaluation to confirm it


def minimise(
    objective: Objective, method: Method, point: Point, stop: Stop, observe: Observer | None = None
) -> Result:
    gap, n_iter = math.inf, 0
    while n_iter < stop.max_iter and point.value > stop.negligible_value:
        earlier_gap = gap
        step = method.step(point, stop.aim * point.value)
        gap = max(0.0, step.gap / point.value) if step.gap == step.gap else math.inf
        is_last = gap <= stop.aim or earlier_gap <= gap <= ROUNDING_GAP
        if is_last and gap <= SURE_STEP_GAP:
            point = point._replace(x=point.x + step.direction)
        elif found := line_search(objective, point, step.direction):
            point = found
        else:
            break
        n_iter += 1
        if observe:
            observe(point.x)
        if is_last:
            return Result(point.x, n_iter, gap, True)
    if point.value <= stop.negligible_value:
        return Result(point.x, n_iter, 1.0 if point.value else 0.0, True)
    if n_iter and n_iter == stop.max_iter:  # the last estimate is out of date, and may be rough
        gap = method.step(point, stop.acceptable * point.value).gap / point.value
    return Result(point.x, n_iter, gap, gap <= stop.acceptable)


def line_search(objective: Objective, start: Point, direction: Floats) -> Point | None:
    """The first point along `direction` that is lower by enough, backtracking from a full step."""
    # By convexity, the L1 term rises no faster than along its chord.
    chord = 0.0
    if objective.l1 is not None:
        chord = float(objective.l1 @ (np.abs(start.x + direction) - np.abs(start.x)))
    slope = float(start.gradient @ direction) + chord
    if not -math.inf < slope < 0:
        return None
    length = 1.0
    for _ in range(MOST_TRIALS):
        point = objective.at(start.x + length * direction)
        rise = point.value - start.value
        if abs(rise) <= VALUE_NOISE * start.value:
            # Slopes keep their digits when values have lost theirs (Hager and Zhang, 2005).
            rise = length * (slope + float(point.gradient @ direction) + chord) / 2
        if rise <= SUFFICIENT_DECREASE * length * slope:
            return point
        parabola = -slope * length / (2 * (rise - slope * length)) if math.isfinite(rise) else 0.0
        # A rise beyond the whole value means that the step is out by orders of magnitude.
        wild = start.value / rise if start.value < rise < math.inf else 1.0
        length *= min(0.5, max(0.1, parabola), max(wild, 1e-6))
    return None
