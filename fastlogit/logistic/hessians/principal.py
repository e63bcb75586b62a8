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
    """Solves, by Woodbury's formula, with U A Uᵀ + D for each class. None if beyond float32."""
    n_models, U, width = hessian.n_models, basis.loadings, basis.vectors.shape[1]
    standard = hessian.design.standard._replace(inverse_scale=basis.inverse_scale)
    fraction = CURVATURE_ROWS * width / hessian.design.shape.n_rows
    sums = hessian.sum(_project, standard, basis.vectors, fraction)
    if not np.isfinite(sums.sum()):
        return None
    A = sums[:, :-1].reshape(n_models, width, width)
    A *= 1 + 10 * LEAST_NOISE * np.eye(width)  # or float32 could leave it indefinite
    inverse = 1 / hessian.damped((sums[:, -1:] * basis.noise).ravel()).reshape(n_models, -1)

    def to_cores(span: tuple[int, int]) -> None:
        """Each A becomes (A⁻¹ + Uᵀ D⁻¹ U)⁻¹; in place, since together they can rival X in size."""
        own = A[slice(*span)]
        overlaps = np.array([_square(U * np.sqrt(line)[:, None]) for line in inverse[slice(*span)]])
        own[:] = np.linalg.solve(np.eye(width) + own @ overlaps, own)

    parts = spans(n_models, n_models * U.size * width / 16, 8, multiple=1)
    hessian.design.team.map(to_cores, parts)

    def solve(residual: Floats) -> Floats:
        table = residual.reshape(inverse.shape) * inverse
        shares = (A @ (table @ U)[:, :, None])[:, :, 0]
        table -= (shares @ U.T) * inverse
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
    for line, own in zip(sums, running, strict=True):
        line[:-1] = _square(scores[own[:-1].searchsorted(marks * own[-1])]).ravel()
    sums[:, :-1] *= running[:, -1:] / count
    return sums
