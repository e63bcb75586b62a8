"""Finds the false minimum that one huge value makes.

A row with a value of 1e12 curves the objective so sharply that Newton steps barely move that
column, and the estimated gap looks small. If the row is on its right side, the curvature vanishes a
few steps on and the other rows want much more. The sign is a gradient too large for a minimum.
"""

from typing import Any

import numpy as np

from fastlogit.kernels.language import Floats
from fastlogit.solvers.contracts import Point, Result
from fastlogit.training.logistic.objective import LogisticObjective

USUAL_CURVATURE = 0.02  # of a standardised column without outliers, over the total weight
MOST_SUSPECTS = 8
LENGTHS = np.array([1, 0.1, 0.01, 0.001])


def way_past(objective: LogisticObjective, result: Result, acceptable: float) -> Floats | None:
    """A point that is lower by more than the acceptable gap, if a suspect column leads to one."""
    if result.point is None:
        return None
    curvature = USUAL_CURVATURE * objective.design.class_totals.sum()
    allowed = acceptable * result.point.value
    if result.point.gradient.dot(result.point.gradient) <= 2 * curvature * allowed:
        return None
    slopes = _slopes(objective, result.point.x, result.point.gradient)
    gains = (slopes**2).sum(axis=0)
    suspects = np.flatnonzero(gains > 2 * curvature * allowed)
    if not len(suspects):
        return None
    first = point = objective.at(result.x)
    for j in suspects[np.argsort(-gains[suspects])][:MOST_SUSPECTS]:
        steepest = np.argsort(-np.abs(slopes[:, j]))[:MOST_SUSPECTS].tolist()
        # All classes together; then each alone, as the outlier may forbid the others to move.
        for classes in [slice(None), *steepest * (objective.n_models > 1)]:
            point = _lower(objective, point, (classes, j), curvature, allowed)
    return point.x if first.value - point.value > allowed / 2 else None


def _lower(
    objective: LogisticObjective,
    point: Point,
    moved: tuple[Any, Any],
    curvature: float,
    allowed: float,
) -> Point:
    """Any fall will do: the slope that a line search would hold it to is the outlier's."""
    slopes = _slopes(objective, point.x, point.gradient)
    direction = np.zeros_like(slopes)
    direction[moved] = -slopes[moved] / max(curvature, np.abs(slopes[moved]).max())
    step = objective.balanced(direction.ravel()) if objective.l1 is None else direction.ravel()
    for length in LENGTHS[-LENGTHS * np.vdot(direction, slopes) > allowed]:
        if (trial := objective.at(point.x + length * step)).value < point.value:
            return trial
    return point


def _slopes(objective: LogisticObjective, x: Floats, gradient: Floats) -> Floats:
    """The least subgradient, a row for each model."""
    if (l1 := objective.l1) is not None:
        gradient = gradient + np.where(x == 0, np.clip(-gradient, -l1, l1), np.sign(x) * l1)
    return gradient.reshape(objective.n_models, -1)
