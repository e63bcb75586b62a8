"""The names of a matrix's columns."""

from collections.abc import Iterable
from typing import NamedTuple


class Factor(NamedTuple):
    """Adjacent columns that mark a category's levels, but for one level that has no column."""

    reference: str  # that level's name
    columns: range


class Terms(list[str]):
    """Names that also know which columns belong together."""

    def __init__(self, names: Iterable[str], factors: list[Factor]) -> None:
        super().__init__(names)
        self.factors = factors
