"""Approximate Hessians for L2 problems, from a diagonal up to the exact one."""

import math
from typing import NamedTuple

import numpy as np

from fastlogit.kernels.runtime.language import Floats
from fastlogit.logistic.hessians import costs
from fastlogit.logistic.hessians.diagonal import diagonal
from fastlogit.logistic.hessians.hessian import LogisticHessian, balanced
from fastlogit.logistic.objective import LogisticObjective
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.contracts import Operator, Point, Preconditioner

FIRST_BUDGET = 12  # evaluations that a first preconditioner may cost
ROWS_PER_COORDINATE = 24  # a sample's Hessian is then right to about 1 part in 5
FEWEST_ROWS_PER_COORDINATE = 6
FEWEST_ROWS = 2000
DIAGONAL_COST = 12  # more than it takes, because a new one gains little
SINGLE_PRECISION_PIVOT = 1e-4  # smaller pivots are largely float32's rounding
SMALL_PRODUCT = 2e6  # multiplications, below which float32 would save nothing
COPIES = 5  # of a Hessian, while it is summed and factorised
SMALL_BYTES, LAST_RESORT_BYTES = 1 << 26, 1 << 30
LAST_RESORT_AFTER = 60  # evaluations


class Plan(NamedTuple):
    couples: bool
    n_rows: float
    cost: float


def factorised(
    hessian: LogisticHessian,
    n_rows: float = math.inf,
    couples: bool = True,
    precise: bool = True,
) -> Operator | None:
    """Solves by the Hessian, or by each class's square of it. None if float32 was too coarse."""
    n_models, size = hessian.n_models, hessian.design.size
    factors = []
    for k, square in enumerate(hessian.matrices(None, n_rows, couples, precise)):
        hessian.damp(square, slice(k * size, k * size + len(square)))
        if not math.isfinite(square.trace()):
            if precise:
                raise FloatingPointError("the Hessian is not finite")
            return None
        if len(square) > size:
            # No step moves all classes alike, so any curvature will do in those flat directions.
            table, columns = square.reshape(n_models, size, n_models, size), np.arange(size)
            table[:, columns, :, columns] += (
                square.diagonal().reshape(-1, size).min(axis=0)[:, None, None] / n_models
            )
        factors.append(Cholesky(square))
        if not precise and factors[-1].smallest_pivot() < SINGLE_PRECISION_PIVOT:
            return None
    if n_models == 1:
        return factors[0].solve

    def solve(residual: Floats) -> Floats:
        parts = (residual if couples else balanced(residual, n_models)).reshape(len(factors), -1)
        return balanced(
            np.concatenate(
                [factor.solve(part) for factor, part in zip(factors, parts, strict=True)]
            ),
            n_models,
        )

    return solve


def exact(point: Point) -> Operator:
    solve = factorised(point.hessian)
    assert solve
    return solve


class Ladder:
    """Each preconditioner uses more rows than the last, and more entries once they are affordable.

    `smaller` is the starting point on a sample, from which the first one comes more cheaply.
    """

    def __init__(self, objective: LogisticObjective, smaller: Point | None = None) -> None:
        self.objective, self.smaller = objective, smaller
        self.shape = objective.design.shape
        self.evaluation = costs.evaluation(self.shape, objective.n_models)
        size = objective.n_models * objective.design.size
        self.precise = self.shape.is_sparse or self.shape.n_rows * size**2 < SMALL_PRODUCT
        self.growth = 1.0
        self.spent = 0.0
        self.exact_cost = 0.0  # once the top is reached

    def plan(self, spent: float) -> Plan | None:
        """The best Hessian within the budget, if there is one."""
        objective, shape = self.objective, self.shape
        spent += self.spent
        budget = max(FIRST_BUDGET, spent) * self.evaluation
        for count in dict.fromkeys([1, objective.n_models]):
            size = objective.n_models * objective.design.size // count
            per_row = count * costs.hessian_row(shape, size, self.precise)
            fixed = self.evaluation / 2 + count * costs.factorisation(size)
            affordable = (budget - fixed) / per_row
            fewest = min(shape.n_rows / count, FEWEST_ROWS_PER_COORDINATE * size)
            if not self._has_room(count, spent) or affordable < fewest:
                continue
            wanted = max(FEWEST_ROWS, ROWS_PER_COORDINATE * size, self.evaluation / 2 / per_row)
            n_rows = min(wanted * self.growth, affordable)
            # Rows are sampled by curvature, so even asking for more than all may skip some.
            is_exact = n_rows >= shape.n_rows * (
                0.7 if shape.n_rows * per_row < 4 * self.evaluation else 30
            )
            cost = (fixed + min(n_rows, shape.n_rows) * per_row) / self.evaluation
            return Plan(count == 1, math.inf if is_exact else n_rows, cost)
        return None

    def _has_room(self, count: int, spent: float) -> bool:
        """For a Hessian in `count` separate squares."""
        size = self.objective.size // count
        is_last_resort = spent > LAST_RESORT_AFTER
        room = LAST_RESORT_BYTES if is_last_resort else max(SMALL_BYTES, self.shape.n_bytes / 5)
        return 8 * size**2 * (COPIES + 2 * (count - 1)) <= min(room, self.shape.room / 2)

    def next_cost(self, spent: float) -> float:
        if self.exact_cost:
            return self.exact_cost
        plan = self.plan(spent)
        return plan.cost if plan else DIAGONAL_COST

    def build(self, point: Point, spent: float) -> Preconditioner:
        plan, smaller, self.smaller = self.plan(spent), self.smaller, None
        if plan is None:
            return Preconditioner(
                diagonal((smaller or point).hessian, deflates=not self.shape.is_sparse), False
            )
        enough = smaller and smaller.hessian.design.shape.n_rows >= plan.n_rows / 2
        hessian = (smaller if smaller and enough else point).hessian
        while not (solve := factorised(hessian, plan.n_rows, plan.couples, self.precise)):
            self.precise = True
        if plan.couples and plan.n_rows == math.inf:
            self.exact_cost = plan.cost
        self.growth *= 2
        self.spent += plan.cost
        return Preconditioner(solve, plan.couples)


class Diagonals:
    """The preconditioners of plain Newton-CG."""

    def next_cost(self, spent: float) -> float:
        return 0.0

    def build(self, point: Point, spent: float) -> Preconditioner:
        return Preconditioner(diagonal(point.hessian), False)
