"""Finds the columns that are combinations of earlier ones, from the rows with weight alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from fastlogit.data.blocks import Block, Shape, Source, Summary
from fastlogit.kernels.runtime.language import ABSENT, Floats, Ints
from fastlogit.logistic.design import Design
from fastlogit.logistic.inference import margins

# A column is aliased if the ones before it leave less than this share of its square unexplained.
ALIASED, ALIASED_IN_FLOAT32 = 1e-12, 1e-10
CLEARLY_INDEPENDENT = 1e-6  # the same share, in a sample
SAMPLE_ROWS = 20  # for each column, and for a hundred more


def independent_columns(design: Design) -> tuple[Ints, Floats]:
    """Sorted; and for each other column, the combination of them that it is, in x's coordinates.

    Columns that are independent in a sample of the rows are so in all, which spares a long sum.
    """
    if (stride := design.shape.n_rows // (SAMPLE_ROWS * (design.size + 100))) > 1:
        kept, made_of = _in_rows(design, _Strided(design.source, stride), CLEARLY_INDEPENDENT)
        if len(kept) == np.count_nonzero(design.inverse_scale):
            return kept, made_of
    return _in_rows(
        design, design.source, ALIASED_IN_FLOAT32 if design.shape.is_single else ALIASED
    )


def _in_rows(design: Design, source: Source, least_share: float) -> tuple[Ints, Floats]:
    """By Cholesky's method: the intercept, then each column that adds to those before it."""
    size = design.size
    pairs = margins.Pairs(
        np.arange(size), design.centre, design.inverse_scale, np.arange(design.n_classes)
    )
    pairs = margins.balanced(source, pairs)[0]
    gram = source.sum(margins.design_gram, pairs)
    factor, kept = np.zeros((size, size)), list[int]()
    for j in [size - 1, *range(size - 1)]:
        rest = gram[j] - factor[: len(kept), j] @ factor[: len(kept)]
        if rest[j] > least_share * gram[j, j] > 0:
            factor[len(kept)] = rest / math.sqrt(rest[j])
            kept.append(j)
    factor, aliased = factor[: len(kept)], np.delete(np.arange(size), kept)
    made_of = solve_triangular(factor[:, kept], factor[:, aliased]) if kept else factor[:, aliased]
    units = np.divide(pairs.scale, design.inverse_scale, np.ones(size), where=pairs.scale != 0)
    order = np.argsort(kept)
    return np.array(kept, np.int64)[order], (made_of.T * units[kept] / units[aliased, None])[
        :, order
    ]


@dataclass
class _Strided:
    """A source's every stride-th row."""

    source: Source
    stride: int

    @property
    def shape(self) -> Shape:
        return self.source.shape

    def sum(self, function: Callable[..., Summary], *args: Any) -> Summary:
        return self.source.sum(_on_strided, self.stride, function, *args)


def _on_strided(block: Block, stride: int, function: Callable[..., Any], *args: Any) -> Any:
    picks = np.arange(0, block.matrix.n_rows, stride)
    return function(
        block.take(picks, ABSENT if block.weight is ABSENT else block.weight[picks]), *args
    )
