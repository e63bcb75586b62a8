"""Minimises g·d + dᵀH d / 2 + l1·|x + d| for an explicit H.

Coordinate descent finds which coordinates are non-zero, but crawls where columns are nearly
collinear. So it alternates with exact solves on the non-zero ones.
"""

import numpy as np

from fastlogit.kernels.coordinates import Lasso, sweep_gram
from fastlogit.kernels.language import Floats
from fastlogit.kernels.small_models import SUPPORT_JITTER, Support, try_lasso
from fastlogit.solvers.cholesky import Cholesky

MOST_ROUNDS = 20
SETTLED_SWEEP = 1e-12  # a sweep's share of the progress, below which descent has truly converged
SETTLED_ROUND = 1e-2
CHEAP_SIZE = 200  # up to which a kernel's plain factorisations beat the calls around LAPACK's


def room_for_support(size: int) -> Support:
    return Support(np.empty(size, np.int64), np.empty(size**2), np.empty(size))


def lasso_step(
    hessian: Floats, gradient: Floats, start: Floats, l1: Floats, plenty: float, jitter: float
) -> tuple[Floats, float]:
    """The new x, and the fall of the model.

    If descent alone falls by `plenty`, the model is too far from the optimum to be worth more.
    `jitter` on the diagonal keeps the digits that fixing a coordinate cancels.
    """
    x, slope = start.copy(), gradient.copy()
    sweeps = 15 + len(x) // 100  # about what a factorisation costs

    def fall() -> float:
        return float(l1.dot(np.abs(start) - np.abs(x)) - (gradient + slope).dot(x - start) / 2)

    lasso = Lasso(x, slope, l1, len(x))
    is_easy = len(x) <= CHEAP_SIZE and jitter >= SUPPORT_JITTER
    if is_easy and try_lasso(lasso, hessian, room_for_support(len(x))):
        return x, fall()
    earlier = 0.0
    for _ in range(MOST_ROUNDS):
        share = sweep_gram(lasso, hessian, sweeps, SETTLED_SWEEP)
        if share <= SETTLED_SWEEP or (len(x) > CHEAP_SIZE and fall() > plenty):
            break
        swept, swept_slope, swept_fall = x.copy(), slope.copy(), fall()
        _solve_on_support(hessian, slope, x, l1, jitter)
        slope[:] = gradient + hessian @ (x - start)
        if not fall() >= swept_fall:  # rounding has spoilt the solve
            x[:], slope[:] = swept, swept_slope
            if jitter < SUPPORT_JITTER:
                jitter *= 10
                continue
        if fall() - earlier <= SETTLED_ROUND * fall():
            break
        earlier = fall()
    return x, fall()


def _solve_on_support(hessian: Floats, slope: Floats, x: Floats, l1: Floats, jitter: float) -> None:
    """Move x to the minimum for its signs, fixing at zero each coordinate that gets there first."""
    support = np.flatnonzero((x != 0) | (l1 == 0))
    if not len(support):
        return
    factor = Cholesky(hessian[np.ix_(support, support)], jitter)
    values, signs = x[support], np.sign(x[support]) * (l1[support] > 0)
    direction = factor.solve(-slope[support] - l1[support] * signs)
    # The inverse restricted to the free coordinates is the whole inverse less fixedᵀ fixed.
    fixed = np.empty((min(len(support), 30 + len(support) // 4), len(support)))
    for count in range(len(fixed)):
        crossing = np.flatnonzero((values + direction) * signs < 0)
        if not len(crossing):
            values += direction
            break
        lengths = -values[crossing] / direction[crossing]
        j, length = crossing[lengths.argmin()], max(0.0, lengths.min())
        values += length * direction
        values[j] = signs[j] = 0
        column = factor.solve(np.eye(1, len(support), j)[0]) - fixed[:count, j] @ fixed[:count]
        if not column[j] > 0:
            break
        fixed[count] = column / np.sqrt(column[j])
        direction = (1 - length) * (direction - direction[j] / column[j] * column)
        direction[(signs == 0) & (l1[support] > 0)] = 0
    x[support] = values
