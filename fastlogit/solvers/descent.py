"""The loop that every line-search method shares (Nocedal and Wright, 2006, chapter 3)."""

import math

from fastlogit.kernels.logistic.line_search import ends_iteration
from fastlogit.solvers.certificate import Witness, certify
from fastlogit.solvers.contracts import Method, Objective, Observer, Point, Result, Stop
from fastlogit.solvers.line_search import line_search


def minimise(
    objective: Objective,
    method: Method,
    point: Point,
    stop: Stop,
    observe: Observer | None = None,
    witness: Witness | None = None,
) -> Result:
    """The point returned is the one that was certified. Finding it so counts as an iteration."""
    aim, n_iter, n_steps = stop.aim, 0, 0
    earlier_value = earlier_fall = math.inf
    while point.value > stop.negligible_value:
        step = method.step(point, aim * point.value)
        fall = abs(step.fall) / point.value
        has_stalled = point.value >= earlier_value and fall >= earlier_fall
        earlier_value, earlier_fall = point.value, fall
        target, gap, found = stop.acceptable * point.value, math.inf, None
        if is_tested := fall <= aim or has_stalled or n_iter == stop.max_iter:
            gap = certify(objective.penalty, point, step, target, witness)
            aim = min(aim, fall / 10)  # if it fails, there is no use in testing again sooner
        if not (is_tested and gap <= target) and n_iter < stop.max_iter:
            found = line_search(objective, point, step)
            if not found and method.improve():
                earlier_value = math.inf
                continue
        if not (found or is_tested):
            gap = certify(objective.penalty, point, step, target, witness)
        point, n_steps = found or point, n_steps + 1
        if n_iter < stop.max_iter and (
            not found or ends_iteration(earlier_value - point.value, step.fall, n_steps)
        ):
            n_iter, n_steps = n_iter + 1, 0
            if observe:
                observe(point.x)
        if not found:
            return Result(point.x, point.value, n_iter, gap / point.value, gap <= target, point)
    return Result(point.x, point.value, n_iter, 1.0 if point.value else 0.0, True, point)
