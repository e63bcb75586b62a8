"""Minimises g·d + dᵀH d / 2 + l1·|x + d| for an explicit, positive definite H.

Coordinate descent finds which coordinates are non-zero, but crawls where columns are nearly
collinear. So it alternates with an active-set method, whose Cholesky factor is updated as
coordinates come and go (Osborne, Presnell and Turlach, 2000). Without l1 that is one solve.
"""

from __future__ import annotations

from math import copysign, sqrt
from typing import NamedTuple

from fastlogit.kernels.linear.elementary import store_within
from fastlogit.kernels.linear.products import add_totals
from fastlogit.kernels.logistic.penalty import best_move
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
    l1: Floats
    step: Floats  # d
    gradient: Floats  # g + H d
    size: int


class ActiveSet(NamedTuple):
    """The coordinates that are non-zero or have no l1, in order of arrival, and their factor."""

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
def move_coordinate(model: Quadratic, j: int, move: float) -> None:
    reaches_zero: bool = move == -(model.x[j] + model.step[j])
    model.step[j] = -model.x[j] if reaches_zero else model.step[j] + move
    add_head(model.gradient, at(model.hessian, j * model.size), move, model.size)


@kernel
def is_active(model: Quadratic, j: int) -> bool:
    return model.x[j] + model.step[j] != 0.0 or model.l1[j] == 0.0


@kernel
def must_enter(model: Quadratic, j: int) -> bool:
    return not is_active(model, j) and abs(model.gradient[j]) > model.l1[j] * (1.0 + KKT_SLACK)


@entry
def sweep_gram(model: Quadratic) -> float:
    """One cycle of coordinate descent. Return Σ H_jj move², at most twice the model's fall."""
    gain: float = 0.0
    for j in range(model.size):
        if is_active(model, j) or must_enter(model, j):
            curvature: float = model.hessian[j * (model.size + 1)]
            own: float = model.x[j] + model.step[j]
            move: float = best_move(own, model.gradient[j], curvature, model.l1[j])
            gain += curvature * move * move
            move_coordinate(model, j, move)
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
    """Delete the rows of members at zero, and restore the triangle by Givens rotations."""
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
    """Move towards the minimum for the members' signs. False if one reached zero on the way."""
    count: int = active.n_members[0]
    direction: Floats = active.work
    for k in range(count):
        j: int = active.members[k]
        line: Floats = at(active.lower, k * model.size)
        slope: float = model.gradient[j] + copysign(model.l1[j], model.x[j] + model.step[j])
        direction[k] = (-slope - head_dot(line, direction, k)) / line[k]
    length: float = 1.0
    blocking: int = -1
    for back in range(count):
        k = count - 1 - back
        line = at(active.lower, k * model.size)
        direction[k] /= line[k]
        add_head(direction, line, -direction[k], k)
        j = active.members[k]
        own: float = model.x[j] + model.step[j]
        if model.l1[j] > 0.0 and (own + length * direction[k]) / own <= 0.0:
            length = -own / direction[k]
            blocking = j
    for k in range(count):
        j = active.members[k]
        own = model.x[j] + model.step[j]
        move_coordinate(model, j, -own if j == blocking else length * direction[k])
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
                n_violations += must_enter(model, j)
            return n_violations == 0
    return False


@entry
def fix_references(hessian: Floats, l1: Floats, l2: Floats, n_models: int, size: int) -> None:
    """Hold one class still in each column without l1, of a softmax's Hessian with l2 added.

    Adding one number to every class changes no probability, so a step may leave any one class alone
    and be shifted to a sum of 0 afterwards. The class with most curvature is the one to hold: an
    outlier's then lies on the diagonal, where it cannot swamp the other rows'.
    """
    whole: int = n_models * size
    for j in range(size):
        if l1[j] == 0.0:
            corner: Floats = at(hessian, j * (whole + 1))
            reference: int = 0
            for k in range(n_models):
                for m in range(n_models):
                    corner[(k * whole + m) * size] -= l2[j] / n_models
                if corner[k * size * (whole + 1)] > corner[reference * size * (whole + 1)]:
                    reference = k
            corner[reference * size * (whole + 1)] = IMMOVABLE
