"""A preconditioner for wide dense data: the Hessian on its principal directions, plus a diagonal.

Dense columns tend to share strong factors. On those few directions each class gets its own true
curvature; all that they leave is treated as independent noise.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.blas import strsm

from fastlogit.data.blocks import Block
from fastlogit.data.threads import Team, spans
from fastlogit.kernels.linear.moments import Standard
from fastlogit.kernels.linear.products import Vectors
from fastlogit.kernels.logistic.triangular import solve_factored
from fastlogit.kernels.runtime.language import Floats, Ints
from fastlogit.logistic import passes
from fastlogit.logistic.hessians import gram
from fastlogit.logistic.hessians.hessian import LogisticHessian, balanced
from fastlogit.logistic.sampling import choose
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.contracts import Operator

# Rows sampled for each direction: to find the basis, and to measure a class's curvature on it.
SKETCH_ROWS, CURVATURE_ROWS = 4, 8
LEAST_NOISE = 1e-6  # of a column's square: float32 cannot tell less from none


class Basis(NamedTuple):
    inverse_scale: Floats  # which gives each column the same curvature, its penalty included
    vectors: Any  # orthonormal columns there, in float32; the last is the intercept's own
    loadings: Floats  # the same in the coordinates of x
    noise: Floats  # each column's share of the curvature that they leave


def find_basis(hessian: LogisticHessian, rank: int) -> Basis | None:
    """By subspace iteration on a sample of rows (Halko, Martinsson and Tropp, 2011).

    None if the sample has too few, or is beyond float32.
    """
    design, team = hessian.design, hessian.design.team
    squares = hessian.moments()[1]
    roots = np.sqrt(hessian.damped(squares, slice(design.size)))
    inverse = design.standard.inverse_scale.copy()
    inverse[: design.size] /= roots
    standard = design.standard._replace(inverse_scale=inverse)
    Z = np.concatenate(
        hessian.sum(
            _sketch, standard, SKETCH_ROWS * rank * hessian.n_models**0.5 / design.shape.n_rows
        )
    )
    rank = min(rank, len(Z))
    if not (rank and np.isfinite(Z.sum())):
        return None
    found = _orthonormal(Z[np.arange(rank) * len(Z) // rank].T)
    found = _orthonormal(_product(team, Z.T, _product(team, Z, found)))
    vectors = block_diag(found, np.float32(1))
    noise = squares / (squares / roots**2)[:-1].sum() / (1 - rank / design.size)
    noise[-1] *= 1e-3  # the intercept leaves none, but Woodbury's formula needs some
    return Basis(inverse, vectors, roots[:, None] * vectors, noise)


def principal(hessian: LogisticHessian, basis: Basis) -> Operator | None:
    """Solves with U A Uᵀ + s D for each class, which has its own A and s. None beyond float32.

    By Woodbury's formula the inverse is (D⁻¹ - P O Pᵀ) / s + P (A + s O⁻¹)⁻¹ Pᵀ, where
    O = Uᵀ D⁻¹ U and P = D⁻¹ U O⁻¹.
    """
    n_models, U, (size, width) = hessian.n_models, basis.loadings, basis.vectors.shape
    standard = hessian.design.standard._replace(inverse_scale=basis.inverse_scale)
    fraction = CURVATURE_ROWS * width / hessian.design.shape.n_rows
    sums = hessian.sum(_project, standard, basis.vectors, fraction)
    if not np.isfinite(sums.sum()):
        return None
    rest = sums[:, -1:]
    inverse = 1 / hessian.damped(rest.mean() * basis.noise, slice(size))
    scales = 1 + (rest - rest.mean()) * np.mean(basis.noise * inverse)
    scales = np.maximum(scales, LEAST_NOISE)
    overlap = _square(U * np.sqrt(inverse)[:, None])
    overlap_inverse = Cholesky(overlap + 1e-100 * np.eye(width)).inverse()
    for line, scale in zip(sums, scales, strict=True):  # in place: together they can rival X
        line[: -1 : width + 1] *= 1 + 10 * LEAST_NOISE  # or float32 could leave it indefinite
        line[:-1] += scale * overlap_inverse.ravel()
        Cholesky(line[:-1].reshape(width, width))
    factors = Vectors(sums, *sums.shape)

    def solve(residual: Floats) -> Floats:
        table = residual.reshape(n_models, size)
        shares = (table * inverse) @ U @ overlap_inverse
        solve_factored(factors, width, solved := shares.copy())
        table = table + (scales * solved @ overlap_inverse - shares) @ U.T
        table *= inverse
        table /= scales
        return balanced(table.ravel(), n_models)

    return solve


def _square(matrix: Any) -> Any:
    return matrix.T @ matrix


def _orthonormal(columns: Any) -> Any:
    """By Cholesky QR. A column that depends on those before it shrinks away."""
    square = _square(columns.astype(float))
    np.fill_diagonal(square, square.diagonal() * (1 + 1e-10) + 1e-60)
    return strsm(1, Cholesky(square).factor, columns, side=1, lower=1, trans_a=1)


def _product(team: Team, left: Any, right: Any) -> Any:
    parts = spans(len(left), left.size * right.shape[1] / 64, 2)
    return np.concatenate(team.map(lambda span: left[slice(*span)] @ right, parts))


def _sample(block: Block, table: Floats, fraction: float) -> tuple[Ints, Floats]:
    """Rows picked by their curvature, and that of each class over their chances."""
    own = passes.own_curvature(block, table)
    picks, chances = choose(own.sum(axis=0), block.matrix.n_rows, fraction)
    return picks, own.take(picks, axis=1) / chances


def _rows(block: Block, standard: Standard, picks: Ints, factor: Floats) -> Any:
    columns = [np.arange(block.matrix.n_columns + 1)]
    return gram.panel(block.matrix, standard, picks, factor[None], columns, False)


def _sketch(block: Block, table: Floats, standard: Standard, fraction: float) -> list[Any]:
    picks, curvature = _sample(block, table, fraction)
    return [_rows(block, standard, picks, np.sqrt(curvature.sum(axis=0)))[:, :-1]]


def _project(
    block: Block, table: Floats, standard: Standard, vectors: Any, fraction: float
) -> Floats:
    """For each class: its Hessian on the basis, flattened, and the trace of what that leaves."""
    n_models, width = len(table), vectors.shape[1]
    picks, curvature = _sample(block, table, fraction * max(1, n_models / 3))
    sums = np.zeros((n_models, width**2 + 1))
    if not len(picks):
        return sums
    scores, rest = np.empty((len(picks), width), np.float32), np.empty(len(picks))
    height = max(gram.FEWEST_PANEL_ROWS, width)

    def project(first: int, last: int) -> None:
        for start in range(first, last, height):
            some = slice(start, min(start + height, last))
            Z = _rows(block, standard, picks[some], np.ones(some.stop - start))
            squares = np.vecdot(Z, Z)
            T = np.matmul(Z, vectors, out=scores[some])
            rest[some] = np.maximum(squares - np.vecdot(T, T), LEAST_NOISE * squares)

    block.team.over_rows(project, len(picks), len(picks) * vectors.size / 32)
    sums[:, -1] = curvature @ rest
    # Each class draws its own rows, evenly along its running sum of curvature.
    count = min(len(picks), 1 + int(fraction * block.matrix.n_rows))
    running, marks = curvature.cumsum(axis=1), (np.arange(count) + 0.5) / count

    def add_squares(first: int, last: int) -> None:
        for line, own in zip(sums[first:last], running[first:last], strict=True):
            repeats = np.bincount(own[:-1].searchsorted(marks * own[-1]))
            drawn = np.flatnonzero(repeats)
            Z = scores.take(drawn, axis=0)
            Z *= np.sqrt(repeats[drawn], dtype=np.float32)[:, None]
            np.multiply(_square(Z).ravel(), own[-1] / count, out=line[:-1])

    parts = spans(n_models, n_models * count * width**2 / 64, 8, multiple=1)
    block.team.map(lambda span: add_squares(*span), parts)
    return sums
