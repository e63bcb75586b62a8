"""Cholesky factors of matrices that may be singular, as collinear columns make a Hessian."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from fastlogit.kernels.language import Floats

ROUNDING = 1e-11  # on a unit diagonal: well above the error of a float64 Gram matrix


class Cholesky:
    """Of matrix + jitter * its diagonal, which must be positive. The matrix is overwritten."""

    def __init__(self, matrix: Floats, jitter: float = ROUNDING) -> None:
        diagonal = matrix.diagonal().copy()
        on_diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
        while True:
            on_diagonal[:] = diagonal * (1 + jitter)
            self.factor, failed = dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
            if not failed:
                break
            if jitter > len(matrix):
                raise FloatingPointError("the Hessian is not finite")
            jitter *= 1000
            matrix[:] = np.tril(matrix) + np.tril(matrix, -1).T  # LAPACK spared that triangle
            reach = np.sqrt(np.outer(diagonal, diagonal))  # which only rounding makes entries pass
            np.clip(matrix, -reach, reach, out=matrix)
        self.diagonal = diagonal

    def smallest_pivot(self) -> float:
        """The least share of a column's square that the columns before it leave unexplained."""
        return float((self.factor.diagonal() ** 2 / self.diagonal).min())

    def solve(self, right: Floats) -> Floats:
        return dpotrs(self.factor, right, lower=True)[0]
