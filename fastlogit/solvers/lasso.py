"""Minimises g·d + dᵀH d / 2 + l1·|x + d|, within bounds, for an explicit H."""

import numpy as np

from fastlogit.data.threads import BETWEEN_INTERRUPTS
from fastlogit.kernels.logistic.active_set import (
    MOST_ROUNDS,
    SWEEPS_PER_ROUND,
    ActiveSet,
    Quadratic,
    active_set_round,
    sweep_gram,
)
from fastlogit.kernels.runtime.language import Floats
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.penalty import Penalty

CHEAP_SIZE = 128  # up to which the kernel's own factorisation beats the calls around LAPACK's


def empty_active_set(size: int) -> ActiveSet:
    numbers, values = np.zeros(2 * size + 1, np.int64), np.empty(size * (size + 2))
    return ActiveSet(numbers, numbers[1:], numbers[size + 1 :], values[2 * size :], values)


def lasso_step(
    hessian: Floats, gradient: Floats, x: Floats, penalty: Penalty, forcing: float
) -> Floats:
    """d. Sweeps alone will do for a large H, if one of them adds under `forcing` to the rest."""
    size = len(x)
    model = Quadratic(hessian, x, penalty.strengths, np.zeros(size), gradient.copy(), size)
    active, sweeps = empty_active_set(size), SWEEPS_PER_ROUND
    if size > CHEAP_SIZE:
        progress = 0.0
        for _ in range(15 + size // 100):  # about what a factorisation costs
            progress += (gain := sweep_gram(model))
            if gain <= forcing * progress:
                return model.step
        members, sweeps = np.flatnonzero(penalty.free(penalty.along(x, model.step, 1))), 0
        count = active.n_members[0] = len(members)
        active.members[:count], active.is_member[members] = members, 1
        if count:
            factor = Cholesky(hessian[np.ix_(members, members)]).factor
            active.lower.reshape(size, size)[:count, :count] = factor
    most_solves = max(50, 10 * BETWEEN_INTERRUPTS // size**2)
    for _ in range(MOST_ROUNDS):
        if active_set_round(model, active, sweeps, most_solves):
            break
        sweeps = SWEEPS_PER_ROUND
    return model.step
