"""Seeded data with correlated or Zipf-distributed columns: independent ones flatter solvers."""

import numpy as np
import scipy.sparse as sp


def labels(X, rng, classes=2, informative=None, strength=2.0):
    coef = rng.standard_normal((X.shape[1], classes))
    if informative:
        coef[rng.permutation(len(coef))[informative:]] = 0
    scores = X @ coef
    scores = strength * (scores - scores.mean(axis=0)) / scores.std()
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def dense(n, d, classes=2, dtype=np.float64, scale=1.0, informative=None, factors=3):
    """Neighbouring columns correlate, and all share some common factors."""
    rng = np.random.default_rng(n + d)
    X = rng.standard_normal((n, d))
    X[:, 1:] += 0.6 * X[:, :-1]
    X += rng.standard_normal((n, factors)) @ rng.normal(0, 0.4, (factors, d))
    X *= scale / X.std()
    return X.astype(dtype), labels(X, rng, classes, informative)


def mixed(n):
    """Ten measurements in units from 1 to 3,000, and 44 indicators, some of them rare."""
    rng = np.random.default_rng(n)
    X = np.c_[dense(n, 10)[0], rng.random((n, 44)) < np.geomspace(0.4, 2e-5, 44)]
    y = labels(X, rng)
    X[:, :10] = (X[:, :10] + 3) * np.geomspace(1, 3000, 10)
    return X, y


def indicators(n, d, share):
    """A dense array of zeros and ones, some columns of which are far commoner than others."""
    rng = np.random.default_rng(n + d)
    X = (rng.random((n, d)) < share * rng.exponential(size=d)).astype(float)
    return X, labels(X, rng)


def clusters(n, d, classes):
    """Like embeddings: unit rows about their classes' centres, with a falling spectrum."""
    rng = np.random.default_rng(n + d)
    y = rng.integers(classes, size=n)
    X = (rng.standard_normal((classes, d))[y] + 1.3 * rng.standard_normal((n, d))) / (
        np.arange(d) + 8
    ) ** 0.7
    X = X @ np.linalg.qr(rng.standard_normal((d, d)))[0] + rng.normal(0, 0.02, d)
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), y


def _zipf(rng, size, n_values):
    """Ranks with probability falling as 1 / (rank + 10)."""
    return (10 * (1 + n_values / 10) ** rng.random(size) - 10).astype(np.int32)


def _csr(values, columns, d):
    n, per_row = columns.shape
    starts = np.arange(n + 1, dtype=np.int32) * per_row
    X = sp.csr_matrix((values.ravel(), columns.ravel().astype(np.int32), starts), (n, d))
    X.sum_duplicates()
    return X


def text(n, d, per_row, classes=2):
    """Like tf-idf: rows of unit length, in which rarer words weigh more."""
    rng = np.random.default_rng(n + d)
    ranks = _zipf(rng, (n, per_row), d)
    X = _csr(np.log(ranks + 3.0), rng.permutation(d)[ranks], d)
    X.data /= np.repeat(np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])), np.diff(X.indptr))
    return X, labels(X, rng, classes)


def clicks(n, fields=39, bits=20):
    """Hashed one-hot fields with 4 to 500,000 levels."""
    rng = np.random.default_rng(n)
    ranks = _zipf(rng, (n, fields), np.geomspace(4, 500_000, fields))
    X = _csr(
        np.ones(ranks.shape),
        rng.permutation(2**bits)[(ranks + 26_000 * np.arange(fields)) % 2**bits],
        2**bits,
    )
    return X, labels(X, rng, strength=1.0)


def census(n):
    """A data frame of 6 numbers and 8 categories in their own units, with gaps, and a label."""
    import pandas as pd

    rng = np.random.default_rng(n)
    numbers = dense(n, 6)[0]
    scores = numbers @ rng.normal(0, 0.4, 6)
    values = ((numbers + 4) * np.geomspace(1, 30_000, 6)).round(1)
    values[rng.random(n) < 0.05, 1] = np.nan
    frame = pd.DataFrame(values).add_prefix("number")
    for j, size in enumerate([2, 5, 6, 8, 14, 16, 40, 300]):
        codes = np.where(
            rng.random(n) < 0.3,
            np.abs(numbers[:, j % 6] * 3).astype(int) % size,
            _zipf(rng, n, size),
        )
        scores += rng.normal(0, 0.4, size)[codes]
        frame[f"field{j}"] = np.array([f"Level-{j}{k}" for k in range(size)], object)[codes]
    return frame.assign(label=np.where(scores + rng.logistic(size=n) > 1, "yes", "no"))


def click_log(n, fields=20):
    """An Arrow table of a label and hexadecimal fields with 4 to 500,000 levels."""
    import pyarrow as pa

    rng = np.random.default_rng(n)
    scores, columns = np.full(n, -1.5), {}
    for j, size in enumerate(np.geomspace(4, 500_000, fields).astype(int)):
        codes = _zipf(rng, n, size)
        scores += rng.normal(0, 0.35, size)[codes]
        columns[f"c{j}"] = pa.array([f"x{k:x}" for k in rng.permutation(size)]).take(codes)
    return pa.table({"click": (scores + rng.logistic(size=n) > 0).astype(int), **columns})
