"""Rows in the order of their scores: the ROC curve and the deciles, in bounded memory."""

from typing import Any

import numpy as np

from fastlogit.kernels.runtime.language import Floats

N_BINS = 10
EXACT_SCORES = 1 << 21  # in all; beyond that, scores that agree to ROUNDED_BITS count as ties
ROUNDED_BITS = 13


class ScoreCounts:
    """The weights of negative and positive rows with each score. Beyond `capacity`, they round."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.bits = capacity, 52
        self.parts: list[list[Any]] = []
        self.is_merged = False

    def add(
        self,
        scores: Floats,
        is_positive: Any,
        weight: Floats | None = None,
        stated: Floats | None = None,
    ) -> None:
        """`stated` are the model's probabilities that the rows are positive."""
        sums = [~is_positive, is_positive] + ([] if stated is None else [stated.copy()])
        self.parts.append([scores.copy(), *(x if weight is None else x * weight for x in sums)])
        self.is_merged = False
        if sum(len(part[0]) for part in self.parts) > self.capacity:
            self._merge()
            while len(self.parts[0][0]) > self.capacity // 2 and self.bits > 1:
                self.bits = min(ROUNDED_BITS, self.bits - 1)
                self._merge()

    def _merge(self) -> None:
        scores, *sums = zip(*self.parts, strict=True)
        rounded = (np.concatenate(scores).view(np.int64) & -(1 << 52 - self.bits)).view(float)
        distinct, places = np.unique(rounded, return_inverse=True)
        self.parts = [[distinct, *(np.bincount(places, np.concatenate(x)) for x in sums)]]
        self.is_merged = True

    def _from_highest(self) -> list[Floats]:
        if not self.is_merged:
            self._merge()
        return [column[::-1] for column in self.parts[0][1:]]

    def curve(self) -> Floats | None:
        """The ROC curve's false and true positive rates; None without both kinds of row."""
        totals = np.cumsum([np.append(0, counts) for counts in self._from_highest()[:2]], axis=1)
        return totals / totals[:, -1:] if totals[:, -1].all() else None

    def tenths(self) -> Floats:
        """From the highest scores down: each tenth's weight, positive weight and any `stated` sum.

        Rows that tie stay together, in the tenth that holds their middle, so some may be empty.
        """
        negative, *sums = self._from_highest()
        sizes = negative + sums[0]
        ends = np.cumsum(sizes)
        places = np.minimum(N_BINS * (ends - sizes / 2) / ends[-1], N_BINS - 1).astype(np.intp)
        return np.array([np.bincount(places, column, N_BINS) for column in (sizes, *sums)])


def decile_table(tenths: Floats) -> list[dict[str, Any]]:
    """A row for each of `ScoreCounts.tenths` that is not empty."""
    sizes, events, *stated = tenths.tolist()
    overall = sum(events) / sum(sizes)
    return [
        {
            "decile": k + 1,
            "rows": as_count(size),
            "events": as_count(events[k]),
            "predicted": stated[0][k] / size if stated else None,
            "rate": events[k] / size,
            "lift": events[k] / size / overall if overall else None,
            "cumulative_share": sum(events[: k + 1]) / sum(events) if overall else None,
        }
        for k, size in enumerate(sizes)
        if size
    ]


def as_count(weight: float) -> float:
    return int(weight) if weight.is_integer() else weight
