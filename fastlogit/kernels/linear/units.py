"""Between the solvers' coordinates x and coefficients in X's own units, a row for each model."""

from __future__ import annotations

from fastlogit.kernels.linear.elementary import store_within
from fastlogit.kernels.linear.moments import Standard
from fastlogit.kernels.runtime.language import (
    WIDTH,
    Floats,
    Lanes,
    at,
    entry,
    fetch,
    load,
    splat,
    total,
)


@entry
def fill_coefficients(standard: Standard, x: Floats, n_models: int, size: int, out: Floats) -> None:
    """x * inverse_scale, where the intercept, which is last, absorbs the centres."""
    for k in range(n_models):
        shift: Lanes = splat(0.0)
        for j in range(0, size, WIDTH):
            coef: Lanes = fetch(at(x, k * size), j, size) * load(standard.inverse_scale, j)
            shift += coef * load(standard.centre, j)
            store_within(at(out, k * size), j, size, coef)
        out[k * size + size - 1] -= total(shift)


@entry
def standardise_gradient(standard: Standard, n_models: int, size: int, gradient: Floats) -> None:
    """The transpose of that map, in place."""
    for k in range(n_models):
        line: Floats = at(gradient, k * size)
        intercept: float = line[size - 1]
        for j in range(0, size, WIDTH):
            centred: Lanes = fetch(line, j, size) - intercept * load(standard.centre, j)
            store_within(line, j, size, centred * load(standard.inverse_scale, j))
