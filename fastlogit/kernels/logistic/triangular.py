"""Solves by Cholesky factors that LAPACK has made. Its own solve copies the factor first."""

from __future__ import annotations

from fastlogit.kernels.linear.products import Vectors, vector_of
from fastlogit.kernels.logistic.active_set import add_head, head_dot
from fastlogit.kernels.runtime.language import Floats, at, entry


@entry
def solve_factored(factors: Vectors, size: int, right: Floats) -> None:
    """Overwrite each row of `right` with its solution for RᵀR, where R is its upper triangle."""
    for number in range(factors.size):
        x: Floats = at(right, number * size)
        for k in range(size):
            line: Floats = at(vector_of(factors, number), k * (size + 1))
            x[k] /= line[0]
            add_head(at(x, k + 1), at(line, 1), -x[k], size - k - 1)
        for back in range(size):
            k = size - 1 - back
            line = at(vector_of(factors, number), k * (size + 1))
            x[k] = (x[k] - head_dot(at(line, 1), at(x, k + 1), back)) / line[0]
