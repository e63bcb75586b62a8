"""Minimises g·d + dᵀH d / 2 + l1·|x + d|, within any bounds, for an explicit, positive definite H.

Coordinate descent finds which coordinates are off their kinks, but crawls where columns are nearly
collinear. So it alternates with an active-set method, whose Cholesky factor is updated as
coordinates come and go (Osborne, Presnell and Turlach, 2000). Without kinks that is one solve.
"""

from __future__ import annotations

from math import copysign, sqrt
from typing import NamedTuple

from fastlogit.kernels.linear.elementary import store_within
from fastlogit.kernels.linear.products import add_totals
from fastlogit.kernels.logistic.penalty import (
    Strengths,
    best_step,
    is_at_kink,
    is_smooth_in,
    next_kink,
)
from fastlogit.kernels.runtime.language import (
    WIDTH,
    Floats,
    Ints,
    Lanes,
    at,
    entry,
    fetch,
    kernel,
    splat,
    total,
)

GRAM_ROUNDING = 2e-15  # times the root of its size, the error of a Gram matrix of unit diagonal
KKT_SLACK = 1e-9  # of l1, by which rounding may lift the slope of a duplicate of an active column
IMMOVABLE = 1e300  # a curvature
SWEEPS_PER_ROUND, MOST_ROUNDS = 3, 40


class Quadratic(NamedTuple):
    hessian: Floats
    x: Floats
    strengths: Strengths
    step: Floats  # d
    gradient: Floats  # g + H d
    size: int


class ActiveSet(NamedTuple):
    """The coordinates that are not at a kink, in order of arrival, and their factor."""

    n_members: Ints  # one number
    members: Ints
    is_member: Ints
    lower: Floats  # rows as long as the Hessian's
    work: Floats  # two such rows


@kernel
def head_dot(a: Floats, b: Floats, size: int) -> float:
    sums: Lanes = splat(0.0)
    for j in range(0, size, WIDTH):
        sums += fetch(a, j, size) * fetch(b, j, size)
    return total(sums)


@kernel
def fill_dots(
    line: Floats, size: int, others: Floats, stride: int, count: int, out: Floats
) -> None:
    """head_dot with the first four of `count` other lines, at once."""
    a: Lanes = splat(0.0)
    b: Lanes = a
    c: Lanes = a
    d: Lanes = a
    for j in range(0, size, WIDTH):
        own: Lanes = fetch(line, j, size)
        a += own * fetch(others, j, size)
        b += own * fetch(at(others, min(1, count - 1) * stride), j, size)
        c += own * fetch(at(others, min(2, count - 1) * stride), j, size)
        d += own * fetch(at(others, min(3, count - 1) * stride), j, size)
    for m in range(min(4, count)):
        out[m] = 0.0
    add_totals(out, count, a, b, c, d)


@kernel
def add_head(out: Floats, line: Floats, factor: float, size: int) -> None:
    for j in range(0, size, WIDTH):
        store_within(out, j, size, fetch(out, j, size) + factor * fetch(line, j, size))


@kernel
def set_step(model: Quadratic, j: int, step: float) -> None:
    add_head(model.gradient, at(model.hessian, j * model.size), step - model.step[j], model.size)
    model.step[j] = step


@kernel
def is_active(model: Quadratic, j: int) -> bool:
    return not is_at_kink(model.strengths, j, model.x[j], model.step[j])


@kernel
def must_enter(model: Quadratic, j: int, curvature: float) -> bool:
    slope: float = model.gradient[j] * (1.0 - KKT_SLACK)
    best: float = best_step(model.strengths, j, model.x[j], model.step[j], slope, curvature)
    return best != model.step[j] and not is_active(model, j)


@entry
def sweep_gram(model: Quadratic) -> float:
    """One cycle of coordinate descent. Return Σ H_jj move², at most twice the model's fall."""
    gain: float = 0.0
    for j in range(model.size):
        curvature: float = model.hessian[j * (model.size + 1)]
        if is_active(model, j) or must_enter(model, j, curvature):
            step: float = model.step[j]
            best: float = best_step(
                model.strengths, j, model.x[j], step, model.gradient[j], curvature
            )
            gain += curvature * (best - step) * (best - step)
            set_step(model, j, best)
    return gain


@kernel
def admit_active(model: Quadratic, active: ActiveSet) -> None:
    """Extend the factor, column by column, to the active coordinates that it lacks."""
    old: int = active.n_members[0]
    count: int = old
    for j in range(model.size):
        if is_active(model, j) and not active.is_member[j]:
            active.is_member[j] = 1
            active.members[count] = j
            count += 1
    active.n_members[0] = count
    for k in range(count):
        line: Floats = at(active.lower, k * model.size)
        entries: Floats = at(model.hessian, active.members[k] * model.size)
        if k >= old:
            own: float = entries[active.members[k]]
            pivot: float = own - head_dot(line, line, k)
            # A pivot that rounding has swallowed is made large, which holds its coordinate back.
            line[k] = sqrt(pivot if pivot > 0.1 * GRAM_ROUNDING * own else own)
        inverse: float = 1.0 / line[k]
        for i in range(max(old, k + 1), count, 4):
            fill_dots(line, k, at(active.lower, i * model.size), model.size, count - i, active.work)
            for m in range(i, min(count, i + 4)):
                rest: float = entries[active.members[m]] - active.work[m - i]
                active.lower[m * model.size + k] = rest * inverse


@kernel
def drop_inactive(model: Quadratic, active: ActiveSet) -> None:
    """Delete the rows of members at kinks, and restore the triangle by Givens rotations."""
    cosines: Floats = active.work
    sines: Floats = at(active.work, model.size)
    k: int = active.n_members[0]
    while k:
        k -= 1
        if is_active(model, active.members[k]):
            continue
        active.is_member[active.members[k]] = 0
        active.n_members[0] -= 1
        for i in range(k, active.n_members[0]):
            active.members[i] = active.members[i + 1]
            line: Floats = at(active.lower, i * model.size)
            old: Floats = at(line, model.size)
            for m in range(k):
                line[m] = old[m]
            carried: float = old[k]
            for m in range(k, i):
                line[m] = cosines[m] * carried + sines[m] * old[m + 1]
                carried = cosines[m] * old[m + 1] - sines[m] * carried
            line[i] = sqrt(carried * carried + old[i + 1] * old[i + 1])
            cosines[i] = carried / line[i]
            sines[i] = old[i + 1] / line[i]


@kernel
def follow_signs(model: Quadratic, active: ActiveSet) -> bool:
    """Move towards the minimum for the members' signs. False if one met a kink on the way."""
    count: int = active.n_members[0]
    direction: Floats = active.work
    for k in range(count):
        j: int = active.members[k]
        line: Floats = at(active.lower, k * model.size)
        slope: float = model.gradient[j] + copysign(
            model.strengths.l1[j], model.x[j] + model.step[j]
        )
        direction[k] = (-slope - head_dot(line, direction, k)) / line[k]
    length: float = 1.0
    blocking: int = -1
    blocked_at: float = 0.0
    for back in range(count):
        k = count - 1 - back
        line = at(active.lower, k * model.size)
        direction[k] /= line[k]
        add_head(direction, line, -direction[k], k)
        j = active.members[k]
        kink: float = next_kink(model.strengths, j, model.x[j], model.step[j], direction[k])
        if length * abs(direction[k]) >= abs(kink - model.step[j]):
            length = (kink - model.step[j]) / direction[k]
            blocking, blocked_at = j, kink
    for k in range(count):
        j = active.members[k]
        set_step(model, j, blocked_at if j == blocking else model.step[j] + length * direction[k])
    return blocking < 0


@entry
def active_set_round(model: Quadratic, active: ActiveSet, sweeps: int, most_solves: int) -> bool:
    """Sweep, and then solve on the active set. Return whether that is the minimum."""
    for _ in range(sweeps):
        sweep_gram(model)
    for _ in range(most_solves):
        drop_inactive(model, active)
        admit_active(model, active)
        if follow_signs(model, active):
            n_violations: int = 0
            for j in range(model.size):
                n_violations += must_enter(model, j, model.hessian[j * (model.size + 1)])
            return n_violations == 0
    return False


@entry
def fix_references(hessian: Floats, strengths: Strengths, n_models: int, size: int) -> None:
    """Hold one class still in each column without kinks, of a softmax's Hessian with l2 added.

    Adding one number to every class changes no probability, so a step may leave any one class alone
    and be shifted to a sum of 0 afterwards. The class with most curvature is the one to hold: an
    outlier's then lies on the diagonal, where it cannot swamp the other rows'.
    """
    whole: int = n_models * size
    for j in range(size):
        if is_smooth_in(strengths, j):
            corner: Floats = at(hessian, j * (whole + 1))
            reference: int = 0
            for k in range(n_models):
                for m in range(n_models):
                    corner[(k * whole + m) * size] -= strengths.l2[j] / n_models
                if corner[k * size * (whole + 1)] > corner[reference * size * (whole + 1)]:
                    reference = k
            corner[reference * size * (whole + 1)] = IMMOVABLE
