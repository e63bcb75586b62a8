"""Lays out the memory in which the compiled loop works by columns."""

from typing import Any

import numpy as np

from fastlogit.data import copies
from fastlogit.data.matrix import Matrix, aligned_zeros
from fastlogit.kernels.linear.products import Vectors
from fastlogit.kernels.logistic.column_sums import ColumnSums
from fastlogit.kernels.logistic.column_sweeps import ColumnSteps
from fastlogit.kernels.runtime.language import Floats, Ints, padded
from fastlogit.kernels.runtime.waiting import BOARD_LINE
from fastlogit.logistic.design import Design
from fastlogit.logistic.methods.row_sums import MOST_PARTS, PART_COST
from fastlogit.logistic.objective import LogisticObjective
from fastlogit.logistic.passes import observations

LINE_LENGTH = 2000  # a column's values in one part, beside which starting on it costs little


def column_steps(
    objective: LogisticObjective, chosen: Ints, most_products: float
) -> tuple[Matrix, ColumnSteps, Floats]:
    """The transposed rows, the rest, and what centre each coordinate's line still lacks."""
    design, n_models, size = objective.design, objective.n_models, len(chosen)
    block, (classes, columns) = design.block, np.divmod(chosen, design.size)
    assert block
    scales = design.inverse_scale[columns]
    if design.shape.is_sparse:  # picking columns would cost about as much as transposing them all
        design = design.centred_if_far
        matrix, lines, centres = design.kept(_transposed), columns, design.centre[columns] * scales
    else:
        kept, lines = np.unique(columns, return_inverse=True)
        design = design.on_columns(kept) if len(kept) < design.size else design
        matrix, centres = _transposed(design), np.zeros(size)
    n_parts, length = matrix.n_rows // design.size, matrix.n_columns
    by_row = aligned_zeros(4 * n_models + 2, n_parts * length)
    table, curvature, scores, shifts = (
        Vectors(by_row[first], n_models, by_row.shape[1])
        for first in (0, n_models, 2 * n_models, 3 * n_models + 1)
    )
    parts = aligned_zeros(n_parts, padded(2 * size + 1))
    vectors: Any = np.zeros((11, size))
    sums = ColumnSums(
        observations(block, objective.kernel_class),
        design.shape.n_rows,
        length,
        design.size,
        lines,
        classes,
        scales,
        size,
        np.zeros(BOARD_LINE * (1 + n_parts), np.int64),
        vectors[0],
        vectors[1],
        Vectors(parts, *parts.shape),
        table,
        scores,
    )
    steps = ColumnSteps(
        sums,
        curvature,
        shifts,
        by_row[-1],
        design.centres and n_models == 1,
        np.array([most_products]),
        _groups(columns, n_models),
        np.empty(size + 1, np.int64),
        *vectors[2:],
    )
    return matrix, steps, centres


def _groups(columns: Ints, n_models: int) -> Ints:
    if n_models == 1:
        return np.zeros(1, np.int64)
    whole = np.flatnonzero(np.bincount(columns)[columns] == n_models)
    return np.append(len(whole) // n_models, whole.reshape(n_models, -1).T)


def _transposed(design: Design) -> Matrix:
    assert design.block
    shape = design.shape
    pairs = min(MOST_PARTS // 2, shape.n_stored // (2 * LINE_LENGTH * shape.n_columns))
    n_parts = 2 * max(1, pairs) if shape.n_stored > 2 * PART_COST else 1
    length = padded(-(-shape.n_rows // n_parts))
    return copies.transposed(design.block.matrix, design.team, length, design.centre[:-1])
