"""The compiled line search, on any objective."""

import numpy as np

from fastlogit.kernels.logistic.line_search import LENGTH, SEARCH_SLOTS, begin_search, judge_trial
from fastlogit.solvers.contracts import Objective, Point, Step


def line_search(objective: Objective, start: Point, step: Step) -> Point | None:
    """The whole step if it ends near the minimum along it, else a point that does; or None."""
    penalty, direction = objective.penalty, step.direction
    search, best = np.empty(SEARCH_SLOTS), None
    slope = penalty.chord_slope(start.x, start.gradient, direction)
    begin_search(search, start.value, objective.noise, slope, step.is_newton)
    while length := search.item(LENGTH):
        point = objective.at(penalty.along(start.x, direction, length))
        slope = penalty.path_slope(point.x, point.gradient, direction)
        if judge_trial(search, point.value - start.value, slope):
            best = point
    return best
