"""The one penalty: separable, with its own strengths for each coordinate."""

from typing import Any

import numpy as np

from fastlogit.kernels.logistic import penalty as kernels
from fastlogit.kernels.runtime.language import Floats


class Penalty:
    """l1·|x| + l2·x²/2. Its methods take the gradient of the loss plus the L2 term."""

    def __init__(self, l1: Floats, l2: Floats) -> None:
        self.l1, self.l2 = l1, l2
        self.strengths = kernels.Strengths(l1, l2, len(l1))
        self.is_smooth = not np.count_nonzero(l1)

    @property
    def is_unpenalised(self) -> Any:
        """A mask."""
        return self.l1 + self.l2 == 0

    def __getitem__(self, chosen: Any) -> "Penalty":
        return Penalty(self.l1[chosen], self.l2[chosen])

    def rescaled(self, factors: Floats, copies: int) -> "Penalty":
        """The same function of x / factors, for each of so many models in turn."""
        parts = self.l1 * factors, self.l2 * factors * factors
        return Penalty(*(np.tile(part, copies) if copies > 1 else part for part in parts))

    def add_to(self, x: Floats, gradient: Floats) -> float:
        """Add the L2 term's gradient to the loss's, and return the penalty's value."""
        return kernels.add_penalty(self.strengths, x, gradient)

    def free(self, x: Floats) -> Any:
        """A mask of the coordinates in which the penalty is differentiable at x."""
        return (x != 0) | (self.l1 == 0)

    def violations(self, x: Floats, gradient: Floats) -> Floats:
        """Of the optimality (KKT) conditions: the subgradient of least size."""
        out = np.empty_like(x)
        kernels.fill_violations(self.strengths, x, gradient, out)
        return out

    def gap(self, x: Floats, gradient: Floats) -> float:
        """The duality gap, at the dual point that this gradient stands for."""
        return kernels.linearised_gap(self.strengths, x, gradient)

    def damped(self, x: Floats, gradient: Floats, diagonal: Floats, flat: float) -> Floats:
        """A Newton model's diagonal, from the loss's; `flat` where there would be no curvature."""
        out = np.array(diagonal, float)
        kernels.damp_diagonal(self.strengths, x, gradient, flat, out)
        return out

    def chord_slope(self, x: Floats, gradient: Floats, step: Floats) -> float:
        """The objective's slope along a step, with the L1 term's taken from end to end."""
        return kernels.chord_slope(self.strengths, x, gradient, step)

    def path_slope(self, x: Floats, gradient: Floats, step: Floats) -> float:
        """The objective's slope at a point that `along` gave."""
        return kernels.path_slope(self.strengths, x, gradient, step)

    def along(self, x: Floats, step: Floats, length: float) -> Floats:
        """x + length * step. Beyond the whole step, coordinates stop at the penalty's kinks."""
        out = np.empty_like(x)
        kernels.move_along(self.strengths, x, step, length, out)
        return out
