"""Bounds how far a point is above the minimum, by duality. No method's estimate ends a run.

Any probabilities q, one for each row and class, give a linear function that lies under the loss.
So the gap is at most Σ weight × KL(q ‖ p), plus what the penalty and that function could still
fall. The model's own probabilities p will often do. Otherwise q is where a Newton step would move
them, to first order, which makes the bound about twice the Newton decrement.

An outlier can fake a small decrement, by a curvature that vanishes a little further on. It cannot
fake this bound: its q would have to go negative, so the slope that it hides stays in the sum.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from fastlogit.kernels.runtime.language import Floats
from fastlogit.solvers.contracts import Hessian, Point, Step
from fastlogit.solvers.newton_cg import solve_newton
from fastlogit.solvers.penalty import Penalty

FORCING = 1e-8  # of a round of refinement


class Witness(NamedTuple):
    """A sample of the rows. Moving only their q is cheaper, and gives a larger KL term."""

    hessian_at: Callable[[Floats], Hessian]
    inflation: float  # of that term, at most


def certify(
    penalty: Penalty, point: Point, step: Step, target: float, witness: Witness | None = None
) -> float:
    """A bound on the gap. It is refined only until it is within `target`, or shows it cannot be."""
    gap = min(point.value, penalty.gap(point.x, point.gradient))
    if gap > target and witness and 4 * witness.inflation * step.fall < target:
        gap = min(gap, _refined(penalty, point, witness.hessian_at(point.x), step, target))
    if gap > target:
        gap = min(gap, _refined(penalty, point, point.hessian, step, target))
    return max(gap, 0.0)


def _refined(penalty: Penalty, point: Point, hessian: Hessian, step: Step, target: float) -> float:
    direction, best = step.direction, math.inf
    x = point.x + direction
    while True:
        change, divergence = hessian.dual_step(direction)
        gradient = point.gradient + change
        gap = divergence + penalty.gap(point.x, gradient)
        if gap <= target or divergence > target or not gap < best / 2:
            return min(best, gap)
        best = gap
        slopes = penalty.violations(x, gradient + penalty.l2 * direction)
        allowed = (target - divergence) / 2
        correction = solve_newton(penalty, hessian, x, slopes, step.solve, FORCING, allowed, target)
        direction = direction + correction.direction
