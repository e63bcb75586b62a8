"""The one penalty: separable, with its own strengths for each coordinate."""

from typing import Any

import numpy as np

from fastlogit.kernels.logistic import penalty as kernels
from fastlogit.kernels.runtime.language import Floats


class Penalty:
    """l1·|x| + l2·x²/2. Its methods take the gradient of the loss plus the L2 term."""

    def __init__(self, l1: Floats, l2: Floats, is_smooth: bool | None = None) -> None:
        self.l1, self.l2 = l1, l2
        self.is_smooth = not l1.any() if is_smooth is None else is_smooth
        self.strengths = kernels.Strengths(l1, l2, len(l1), not self.is_smooth)

    @property
    def is_unpenalised(self) -> Any:
        """A mask."""
        return self.l1 + self.l2 == 0

    def __getitem__(self, chosen: Any) -> "Penalty":
        l1, l2 = (np.ascontiguousarray(part[chosen]) for part in (self.l1, self.l2))
        return Penalty(l1, l2, self.is_smooth or None)

    def rescaled(self, factors: Floats, copies: int) -> "Penalty":
        """The same function of x / factors, for each of so many models in turn."""
        l1, l2 = np.zeros(copies * len(factors)), np.empty(copies * len(factors))
        np.multiply(self.l2, factors * factors, out=l2.reshape(copies, -1))
        if not self.is_smooth:
            np.multiply(self.l1, factors, out=l1.reshape(copies, -1))
        return Penalty(l1, l2, self.is_smooth)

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

    def gap(self, x: Floats, gradient: Floats, reach: float, value: float) -> float:
        """The duality gap, at the dual point that this gradient stands for. See the kernel."""
        return kernels.linearised_gap(self.strengths, x, gradient, reach, value or 1.0)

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
