"""A Wolfe line search for convex functions that may be nearly kinked.

Where classes are all but separable, the loss along a line is flat until some row crosses the
boundary, and then rises like a wall. Merely backtracking stops short of the wall, so that the next
Hessian is blind to it too and the solver jams.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlogit.kernels.language import Floats
from fastlogit.solvers.contracts import Objective, Point

SUFFICIENT_DECREASE = 1e-4
STILL_STEEP = 0.8  # of the first slope
MOST_TRIALS = 60
MOST_REFINEMENTS = 8
VALUE_NOISE = 1e-11  # relative changes below this may be rounding


class Trial(NamedTuple):
    length: float
    rise: float
    slope: float


def line_search(
    objective: Objective, start: Point, direction: Floats
) -> tuple[Point, float] | None:
    """The full step if it is lower by enough, else one to near the minimum; and its length."""
    l1 = objective.l1
    # By convexity, the L1 term rises no faster than along its chord.
    chord = 0.0 if l1 is None else float(l1 @ (np.abs(start.x + direction) - np.abs(start.x)))
    slope = float(start.gradient.dot(direction)) + chord
    if not -math.inf < slope < 0:
        return None
    low, high, length = Trial(0.0, 0.0, slope), None, 1.0
    best, refinements = None, 0
    for _ in range(MOST_TRIALS):
        point = objective.at(start.x + (direction if high is None else length * direction))
        trial = Trial(
            length, point.value - start.value, float(point.gradient.dot(direction)) + chord
        )
        if abs(trial.rise) <= VALUE_NOISE * start.value:
            # Slopes keep their digits when values have lost theirs (Hager and Zhang, 2005).
            trial = trial._replace(rise=length * (slope + trial.slope) / 2)
        if trial.rise <= min(low.rise, SUFFICIENT_DECREASE * length * slope):
            if high is None or trial.slope > STILL_STEEP * slope:
                return point, length
            low, best = trial, (point, length)
        else:
            high = trial
        refinements += best is not None
        if refinements > MOST_REFINEMENTS:
            break
        length = _between(low, high)
    return best


def _between(low: Trial, high: Trial) -> float:
    width, rise = high.length - low.length, high.rise - low.rise
    if not (math.isfinite(rise) and low.slope < high.slope < math.inf):
        return low.length + width / 1000
    # Where the two tangents meet: halfway for a parabola, and at the kink if there is one.
    meeting = (high.slope * width - rise) / ((high.slope - low.slope) * width)
    secant = low.slope / (low.slope - high.slope)
    is_parabola = abs(meeting - 0.5) < 0.1 and not low.length
    share = secant if is_parabola else 0.9 * meeting
    return low.length + width * min(0.8, max(share, 0.2 if low.length else 1e-6))
