"""Lines up the next epoch's rows, targets and weights on a spare thread.

A shuffled turn reads its row, its target and its successor from three unrelated places, and on
large data each waits for memory. This leaves the training thread only the first.
"""

import numpy as np

from fastlogit.kernels.runtime.language import ABSENT, Ints
from fastlogit.kernels.sgd.epochs import arrange_next
from fastlogit.kernels.sgd.visits import Samples
from fastlogit.sgd.data import SGDData

FEWEST_TURNS = 50_000  # below which those reads come from the cache


class Usher:
    def __init__(self, data: SGDData) -> None:
        self.given, self.order = data.samples, data.first_order
        self.samples = data.samples._replace(successor=ABSENT)  # for the epoch in progress
        self.next, self.spare = self._blank(), self._blank()

    @staticmethod
    def pays(data: SGDData, max_epochs: int) -> bool:
        samples = data.samples
        return (
            max_epochs > 1 and samples.successor is not ABSENT and samples.n_turns >= FEWEST_TURNS
        )

    def arrange(self, first: int, last: int) -> None:
        arrange_next(self.given, self.order, self.next, first, last)

    def advance(self) -> Ints:
        """Go on to the epoch that has been arranged, and return its order."""
        self.order, self.samples = self.next.successor, self.next._replace(successor=ABSENT)
        self.next, self.spare = self.spare, self.next
        return self.order

    def _blank(self) -> Samples:
        size = self.given.n_turns
        weight = ABSENT if self.given.weight is ABSENT else np.empty(size)
        return self.given._replace(
            target=np.empty(size), weight=weight, successor=np.empty(size, np.int64)
        )
