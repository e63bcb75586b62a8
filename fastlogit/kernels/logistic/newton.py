"""Newton's method, proximal under L1, for problems so small that Python's share would dominate.

A Hessian serves for as long as that is cheaper than a new one, corrected meanwhile by L-BFGS. All
that a run knows is in its Workspace, so it can stop after any iteration and go on.
"""

from __future__ import annotations

from math import log, sqrt
from typing import NamedTuple

from fastlogit.kernels.logistic.active_set import (
    GRAM_ROUNDING,
    MOST_ROUNDS,
    SWEEPS_PER_ROUND,
    ActiveSet,
    Quadratic,
    active_set_round,
    fix_references,
)
from fastlogit.kernels.logistic.limited_memory import (
    Secants,
    add_secant,
    rewind_secants,
    unwind_secants,
)
from fastlogit.kernels.logistic.line_search import (
    BEST,
    LENGTH,
    RISE,
    begin_search,
    ends_iteration,
    judge_trial,
)
from fastlogit.kernels.logistic.penalty import (
    Strengths,
    add_penalty,
    chord_slope,
    damp_diagonal,
    fill_violations,
    linearised_gap,
    move_along,
    path_slope,
)
from fastlogit.kernels.logistic.row_sums import RowSums, sum_gradient, sum_hessian
from fastlogit.kernels.runtime.language import Floats, entry, kernel
from fastlogit.kernels.runtime.storage import Rows
from fastlogit.kernels.runtime.waiting import DISMISSAL, post_job

RUNNING, FINISHED, STALLED = range(3)
# The slots of `state`. Gaps and falls are relative. The last four describe the Hessian in use.
OBJECTIVE, GAP, N_ITER, LAST_FALL, NEWTON_FALL, N_SECANTS, SERVICE, COST, STATE_SLOTS = range(9)
ALL_ROWS = 1e300  # a fraction
# A Hessian serves for at least this share of its cost. It is then renewed if the steps to come
# would cost so many times more. Times on real data hardly change if either is doubled.
LEAST_SERVICE, RENEWAL_RATIO = 0.25, 1.5


class Terms(NamedTuple):
    fall: float  # that the next step may predict at the end, relatively
    gap: float  # the same for the bound
    negligible: float  # a value
    noise: float  # of a value, relatively
    flat: float  # see damp_diagonal
    fixed_cost: float  # of a Hessian, in gradients
    row_cost: float


class Workspace(NamedTuple):
    n_models: int
    strengths: Strengths
    model: Quadratic  # whose x is the current point
    active: ActiveSet
    secants: Secants
    gradient: Floats
    trial: Floats
    trial_gradient: Floats
    search: Floats
    state: Floats


@kernel
def evaluate_trial(rows: Rows, sums: RowSums, work: Workspace, length: float) -> float:
    move_along(work.strengths, work.model.x, work.model.step, length, work.trial)
    loss: float = sum_gradient(rows, sums, work.trial, work.trial_gradient)
    return loss + add_penalty(work.strengths, work.trial, work.trial_gradient)


@entry
def adopt_hessian(work: Workspace, flat: float) -> None:
    """Make the loss's Hessian a Newton model's, and forget all that was known of the last."""
    model: Quadratic = work.model
    diagonal: Floats = work.trial
    for j in range(model.size):
        diagonal[j] = model.hessian[j * (model.size + 1)]
    damp_diagonal(work.strengths, model.x, work.gradient, flat, diagonal)
    jitter: float = GRAM_ROUNDING * sqrt(1.0 * model.size)
    for j in range(model.size):
        model.hessian[j * (model.size + 1)] = diagonal[j] * (1.0 + jitter)
        work.active.is_member[j] = 0
    work.active.n_members[0] = 0
    work.state[N_SECANTS] = 0.0
    work.state[SERVICE] = 0.0
    if work.n_models > 1:
        fix_references(
            model.hessian, model.l1, work.strengths.l2, work.n_models, model.size // work.n_models
        )


@kernel
def solve_model(work: Workspace) -> None:
    model: Quadratic = work.model
    sweeps: int = SWEEPS_PER_ROUND if work.strengths.has_l1 else 0
    for _ in range(MOST_ROUNDS):
        if active_set_round(model, work.active, sweeps, model.size + 1):
            break
    # The shift that fix_references leaves to be made.
    size: int = model.size // work.n_models
    for j in range(size if work.n_models > 1 else 0):
        mean: float = 0.0
        for k in range(work.n_models):
            mean += model.step[k * size + j] / work.n_models
        for k in range(work.n_models if model.l1[j] == 0.0 else 0):
            model.step[k * size + j] -= mean


@kernel
def keeps_signs(model: Quadratic, length: float) -> bool:
    """Whether the penalty is smooth along that much of the step."""
    for j in range(model.size):
        crosses: bool = model.x[j] * (model.x[j] + length * model.step[j]) <= 0.0
        if crosses and model.l1[j] > 0.0 and model.step[j] != 0.0:
            return False
    return True


@entry
def propose_step(work: Workspace) -> float:
    """Return the slope along it. Secants hold only for the signs under which they were taken."""
    model: Quadratic = work.model
    unwound: Floats = work.trial_gradient
    while True:
        n_pairs: int = int(work.state[N_SECANTS])
        fill_violations(work.strengths, model.x, work.gradient, work.trial)
        for j in range(model.size):
            unwound[j] = -work.trial[j]
        unwind_secants(work.secants, n_pairs, unwound)
        for j in range(model.size):
            model.gradient[j] = (work.gradient[j] - work.trial[j]) - unwound[j]
            model.step[j] = 0.0
        solve_model(work)
        if not n_pairs or keeps_signs(model, 1.0):
            rewind_secants(work.secants, n_pairs, model.step)
            return chord_slope(work.strengths, model.x, work.gradient, model.step)
        work.state[N_SECANTS] = 0.0


@kernel
def hessian_serves(state: Floats, terms: Terms, fall: float) -> bool:
    """Whether the steps that remain, at the last one's rate, cost less than a new Hessian."""
    if not fall > 0.0:
        return False
    if state[SERVICE] < LEAST_SERVICE * state[COST]:
        return True
    need: float = max(log(fall / terms.fall), 2.0 * log(state[GAP] / terms.gap))
    return need < log(state[LAST_FALL] / fall) * (RENEWAL_RATIO * state[COST] + 1.0)


@entry
def accept_trial(work: Workspace, terms: Terms, value: float, length: float) -> None:
    model: Quadratic = work.model
    state: Floats = work.state
    n_pairs: int = int(state[N_SECANTS])
    if not keeps_signs(model, length):
        state[N_SECANTS] = 0.0
    elif add_secant(work.secants, n_pairs, model.x, work.trial, work.gradient, work.trial_gradient):
        state[N_SECANTS] += 1.0
    for j in range(model.size):
        model.x[j] = work.trial[j]
        work.gradient[j] = work.trial_gradient[j]
    state[OBJECTIVE] = value
    state[GAP] = linearised_gap(work.strengths, model.x, work.gradient, 1.0, value) / value


@kernel
def search_along(rows: Rows, sums: RowSums, work: Workspace, terms: Terms, slope: float) -> bool:
    """Move to any lower point along the step. The last point evaluated is where it ends."""
    search: Floats = work.search
    start: float = work.state[OBJECTIVE]
    value: float = start
    begin_search(search, start, terms.noise, slope, work.state[SERVICE] == 0.0)
    is_best: bool = False
    while search[LENGTH]:
        value = evaluate_trial(rows, sums, work, search[LENGTH])
        slope = path_slope(work.strengths, work.trial, work.trial_gradient, work.model.step)
        is_best = judge_trial(search, value - start, slope)
        work.state[SERVICE] += 1.0
    if not is_best:
        value = evaluate_trial(rows, sums, work, search[BEST + LENGTH])
    if search[BEST + LENGTH]:
        accept_trial(work, terms, value, search[BEST + LENGTH])
    return search[BEST + LENGTH] > 0.0


@kernel
def iterate(rows: Rows, sums: RowSums, work: Workspace, terms: Terms, max_iter: int) -> int:
    state: Floats = work.state
    n_steps: int = 0
    while state[N_ITER] < max_iter and state[OBJECTIVE] > terms.negligible:
        value: float = state[OBJECTIVE]
        fall: float = -0.5 * propose_step(work) / value if state[COST] else -1.0
        is_near: bool = state[GAP] <= terms.gap
        is_new: bool = not (
            (is_near and abs(fall) <= terms.fall) or hessian_serves(state, terms, fall)
        )
        is_exact: bool = is_new and sums.fraction[0] == ALL_ROWS
        if is_new:
            count: float = sum_hessian(rows, sums, work.model.hessian)
            sums.fraction[0] = min(ALL_ROWS, 2.0 * sums.fraction[0])
            state[COST] = terms.fixed_cost + terms.row_cost * count
            adopt_hessian(work, terms.flat)
            fall = -0.5 * propose_step(work) / value
        if is_near and abs(fall) <= terms.fall:
            state[N_ITER] += 1.0
            return FINISHED
        has_stalled: bool = is_new and state[NEWTON_FALL] <= fall <= 1e-4 * terms.gap
        state[NEWTON_FALL] = fall if is_new else state[NEWTON_FALL]
        state[LAST_FALL] = fall
        if has_stalled or not search_along(rows, sums, work, terms, -2.0 * fall * value):
            if is_exact:
                return STALLED
            sums.fraction[0] = ALL_ROWS
            state[COST] = 0.0
            state[NEWTON_FALL] = 1.0
            continue
        n_steps += 1
        if ends_iteration(-work.search[BEST + RISE], fall * value, n_steps):
            state[N_ITER] += 1.0
            n_steps = 0
    state[N_ITER] += min(1, n_steps)
    return RUNNING if state[OBJECTIVE] > terms.negligible else FINISHED


@entry
def newton_steps(rows: Rows, sums: RowSums, work: Workspace, terms: Terms, max_iter: int) -> int:
    """Go on until max_iter, from model.x. An OBJECTIVE below 0 says that it is yet to be found."""
    if work.state[OBJECTIVE] < 0.0:
        accept_trial(work, terms, evaluate_trial(rows, sums, work, 0.0), 0.0)
    status: int = iterate(rows, sums, work, terms, max_iter)
    post_job(sums.board, DISMISSAL)
    return status
