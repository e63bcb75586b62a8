"""Problems in memory whose whole Hessian is cheap, solved by a compiled loop."""

import math

import numpy as np

from fastlogit.data.threads import BETWEEN_INTERRUPTS
from fastlogit.kernels.logistic.active_set import Quadratic
from fastlogit.kernels.logistic.line_search import SEARCH_SLOTS
from fastlogit.kernels.logistic.newton import (
    GAP,
    N_ITER,
    NEWTON_FALL,
    OBJECTIVE,
    RUNNING,
    STATE_SLOTS,
    Terms,
    Workspace,
    newton_steps,
)
from fastlogit.kernels.logistic.row_sums import help_with_sums
from fastlogit.kernels.runtime.language import Floats
from fastlogit.logistic import costs
from fastlogit.logistic.methods.row_sums import row_sums
from fastlogit.logistic.objective import LogisticObjective
from fastlogit.solvers.contracts import Observer, Result, Stop
from fastlogit.solvers.lasso import empty_active_set
from fastlogit.solvers.quasi_newton import empty_secants


def newton(
    objective: LogisticObjective, x: Floats | None, stop: Stop, observe: Observer | None
) -> Result:
    """An observer makes the loop pause after each iteration, which changes nothing."""
    design, size = objective.design.centred_if_far, objective.size
    block = design.block
    assert block
    cost = costs.compiled(design.shape, objective.n_models)
    sums = row_sums(objective.on(design), block, cost)
    own, step, slopes, gradient, trial, trial_gradient = np.zeros((6, size))
    own[:] = objective.intercepts_alone() if x is None else x
    state = np.zeros(STATE_SLOTS)
    state[OBJECTIVE], state[NEWTON_FALL] = -1, math.inf
    work = Workspace(
        objective.n_models,
        objective.penalty.strengths,
        Quadratic(np.empty(size**2), own, objective.penalty.l1, step, slopes, size),
        empty_active_set(size),
        empty_secants(size),
        gradient,
        trial,
        trial_gradient,
        np.empty(SEARCH_SLOTS),
        state,
    )
    terms = Terms(
        stop.fall,
        stop.acceptable,
        stop.negligible_value,
        objective.noise,
        design.flat_curvature,
        cost.fixed / cost.gradient,
        cost.row / cost.gradient,
    )
    n_threads = 1 if sums.gradients.size == 1 else min(design.team.size, sums.gradients.size)

    def run(max_iter: int) -> int:
        def work_as(thread: int) -> int:
            if not thread:
                return newton_steps(block.matrix.rows, sums, work, terms, max_iter)
            help_with_sums(block.matrix.rows, sums, thread, n_threads)
            return RUNNING

        sums.board[:] = 0
        return design.team.map(work_as, range(n_threads))[0]

    if x is not None:
        run(0)
        if not state[OBJECTIVE] <= objective.null_loss:
            own[:], state[OBJECTIVE] = objective.start(x).x, -1
    length = 1 if observe else 1 + int(BETWEEN_INTERRUPTS / (cost.gradient + cost.fixed))
    for limit in [*range(length, stop.max_iter, length), stop.max_iter]:
        status = run(limit)
        if observe and state[N_ITER] == limit:
            observe(own.copy())
        if status != RUNNING:
            break
    value, gap, n_iter = state.item(OBJECTIVE), state.item(GAP), state.item(N_ITER)
    if not math.isfinite(value):
        raise FloatingPointError("the objective is not finite")
    if value <= stop.negligible_value:
        return Result(own, value, int(n_iter), 1.0 if value else 0.0, True)
    return Result(own, value, int(n_iter), max(gap, 0.0), gap <= stop.acceptable)
