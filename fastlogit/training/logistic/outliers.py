"""Finds the false minimum that one huge value makes.

A row with a value of 1e12 curves the objective so sharply that Newton steps barely move that
column, and the estimated gap looks small. If the row is on its right side, the curvature vanishes a
few steps on and the other rows want much more. The sign is a gradient too large for a minimum.
"""

import numpy as np

from fastlogit.kernels.language import Floats
from fastlogit.solvers.contracts import Result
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
    gains = (_slopes(objective, result.point.x, result.point.gradient) ** 2).sum(axis=0)
    suspects = np.flatnonzero(gains > 2 * curvature * allowed)
    if not len(suspects):
        return None
    first = point = objective.at(result.x)
    for j in suspects[np.argsort(-gains[suspects])][:MOST_SUSPECTS]:
        slopes = _slopes(objective, point.x, point.gradient)
        direction = np.zeros_like(slopes)
        direction[:, j] = -slopes[:, j] / max(curvature, np.abs(slopes[:, j]).max())
        # Any fall will do: the slope that a line search would hold it to is the outlier's.
        for length in LENGTHS[-LENGTHS * np.vdot(direction, slopes) > allowed]:
            if (trial := objective.at(point.x + length * direction.ravel())).value < point.value:
                point = trial
                break
    return point.x if first.value - point.value > allowed / 2 else None


def _slopes(objective: LogisticObjective, x: Floats, gradient: Floats) -> Floats:
    """The least subgradient, a row for each model."""
    if (l1 := objective.l1) is not None:
        gradient = gradient + np.where(x == 0, np.clip(-gradient, -l1, l1), np.sign(x) * l1)
    return gradient.reshape(objective.n_models, -1)
