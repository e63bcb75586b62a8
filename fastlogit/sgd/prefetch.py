"""Gathers the next epoch's order, targets and weights on a spare thread.

A shuffled step reads its row, its target and its successor from three unrelated places, and on
large data each waits for memory. This leaves the training thread only the first.
"""

import numpy as np

from fastlogit.kernels.runtime.language import ABSENT, Ints
from fastlogit.kernels.sgd.epochs import gather_next
from fastlogit.kernels.sgd.step import Samples
from fastlogit.sgd.data import SGDData

FEWEST_ROWS = 50_000  # with fewer, those arrays (about 1 MB) stay in the cache


class Prefetcher:
    def __init__(self, data: SGDData) -> None:
        self.given, self.order = data.samples, data.first_order
        self.samples = data.samples._replace(successor=ABSENT)  # for the epoch in progress
        self.next, self.spare = self._blank(), self._blank()

    def gather(self, first: int, last: int) -> None:
        gather_next(self.given, self.order, self.next, first, last)

    def advance(self) -> Ints:
        """Go on to the epoch that has been gathered, and return its order."""
        self.order, self.samples = self.next.successor, self.next._replace(successor=ABSENT)
        self.next, self.spare = self.spare, self.next
        return self.order

    def _blank(self) -> Samples:
        size = self.given.n_positions
        weight = ABSENT if self.given.weight is ABSENT else np.empty(size)
        return self.given._replace(
            target=np.empty(size),
            weight=weight,
            successor=np.empty(size, np.int64),
            by_position=True,
        )
