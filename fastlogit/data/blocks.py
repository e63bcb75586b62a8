"""Labelled rows, and the one thing that training asks of wherever they are kept."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from fastlogit.data.matrix import Matrix
from fastlogit.data.threads import Team
from fastlogit.kernels.language import ABSENT, Floats

Summary = TypeVar("Summary")


class Source(Protocol):
    """Rows in one or more blocks."""

    @property
    def shape(self) -> "Shape": ...

    def sum(self, function: Callable[..., Summary], *args: Any) -> Summary:
        """The `+` of function(block, *args) over the blocks, in a fixed order."""


@dataclass(frozen=True)
class Shape:
    n_rows: int
    n_columns: int
    n_stored: int
    is_sparse: bool
    n_bytes: int
    has_offset: bool = False


@dataclass
class Block:
    """Rows in memory: a Source of one block."""

    matrix: Matrix
    target: Floats  # class numbers
    weight: Floats = ABSENT
    offset: Floats = ABSENT  # a row for each row of the matrix, a column for each model
    team: Team = field(default_factory=lambda: Team(1))
    memo: dict[str, Any] = field(default_factory=dict, init=False)  # results worth keeping

    @property
    def shape(self) -> Shape:
        matrix = self.matrix
        n_bytes = matrix.n_stored * (matrix.dtype.itemsize + 4 * matrix.is_sparse)
        return Shape(
            matrix.n_rows,
            matrix.n_columns,
            matrix.n_stored,
            matrix.is_sparse,
            n_bytes,
            self.offset is not ABSENT,
        )

    def sum(self, function: Callable[..., Summary], *args: Any) -> Summary:
        return function(self, *args)

    def weights(self, rows: Any = slice(None)) -> Any:
        return 1.0 if self.weight is ABSENT else self.weight[rows]

    def take(self, picks: Any, weight: Floats) -> "Block":
        offset = ABSENT if self.offset is ABSENT else self.offset[picks]
        return Block(self.matrix.take(picks), self.target[picks], weight, offset, self.team)


def join(blocks: list[Block]) -> Block:
    """Blocks that `take` made, as one."""
    if len(blocks) == 1:
        return blocks[0]
    import scipy.sparse as sp

    stack = sp.vstack if blocks[0].matrix.is_sparse else np.vstack
    parts = ([getattr(block, name) for block in blocks] for name in ("target", "weight", "offset"))
    columns = [ABSENT if part[0] is ABSENT else np.concatenate(part) for part in parts]
    return Block(
        Matrix(stack([block.matrix.array for block in blocks])),
        columns[0],
        columns[1],
        columns[2],
        blocks[0].team,
    )
