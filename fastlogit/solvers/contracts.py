"""What solvers ask of a problem, and what they hand back."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

from fastlogit.kernels.language import Floats

Operator = Callable[[Floats], Floats]


class Point(NamedTuple):
    x: Floats
    value: float  # of the whole objective
    gradient: Floats  # of its smooth part


class Objective(Protocol):
    """A smooth convex function plus l1 @ |x|. Methods may be called in any order."""

    l1: Floats | None

    def at(self, x: Floats) -> Point: ...

    def hessian_product(self, x: Floats, v: Floats) -> Floats: ...

    def gap_bound(self, gradient: Floats) -> float:
        """How far above the minimum a point with this gradient can be; it may be infinite."""


class Preconditioner(NamedTuple):
    solve: Operator  # by an approximation to the Hessian
    is_complete: bool  # whether that has every entry, if only from a sample of the rows


class Preconditioners(Protocol):
    """Builds ever better preconditioners. Costs are in evaluations of the objective."""

    def next_cost(self, spent: float) -> float: ...

    def build(self, x: Floats, spent: float) -> Preconditioner: ...


class Step(NamedTuple):
    direction: Floats
    gap: float  # an estimate of how far the value is above the minimum


class Method(Protocol):
    def step(self, point: Point, allowed: float) -> Step:
        """Where to go from `point`. A gap within `allowed` ends the run, so must be dependable."""


class Stop(NamedTuple):
    """Gaps are relative to the objective's value."""

    aim: float
    acceptable: float  # a run that gets no further than this still counts as converged
    max_iter: int
    negligible_value: float = 0.0  # where the infimum may be 0, a value that is near enough
    most_setbacks: float = math.inf  # steps that the line search had to cut far back


class Result(NamedTuple):
    x: Floats
    n_iter: int
    gap: float  # relative
    converged: bool
    finished: bool = False  # whether it reached its aim, and not merely what is acceptable
    flattest: float = math.inf  # the least curvature along any sizeable step
    point: Point | None = None  # the last that was evaluated


Observer = Callable[[Floats], None]  # told x after each iteration
