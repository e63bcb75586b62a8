"""Partitions that stay where Dask put them. Only what a function makes of each one travels."""

import bisect
import collections
import contextlib
import dataclasses
import functools
import itertools
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import dask
import numpy as np

from fastlogit.data.blocks import Block, Shape, Summary
from fastlogit.data.resources import one_blas_thread
from fastlogit.data.threads import asked_jobs, thread_count

FAN_IN = 16  # results that one task adds up
LARGE_CALL = 1 << 16  # bytes
BUNDLE_BYTES = 1 << 28  # of average partitions, that one task may need in memory together
ROUND_TRIP = 3e7  # nanoseconds


class Partitions:
    """Kept by the current Client, or else in this process. A lost one is computed again."""

    def __init__(self, delayed: Sequence[Any], homes: Sequence[Any] | None = None) -> None:
        self.parts = list(delayed)
        self.homes = list(homes or [None] * len(self.parts))  # the workers that hold each

    @classmethod
    def of(cls, column: Any, sizes: Sequence[int]) -> "Partitions":
        """An array in memory, in parts of these sizes; or None for each."""
        if column is None:
            return cls([None] * len(sizes))
        pieces = np.split(column, np.cumsum(sizes)[:-1])
        return cls([dask.delayed(_Parcel(piece), traverse=False) for piece in pieces])

    def located(self) -> "Partitions":
        """The scheduler would move rows for tasks that it has not timed yet, unless told not to."""
        if not (client := _client()):
            return self
        holders = client.who_has()
        return Partitions(self.parts, [holders.get(part.key) for part in self.parts])

    def persisted(self) -> "Partitions":
        kept = Partitions(dask.persist(*self.parts, **_options()), self.homes)
        if any(self.homes) or not _client():
            return kept
        sys.modules["distributed"].wait(kept.parts)
        return kept.located()

    def map(
        self, function: Callable[..., Any], *args: Any, beside: Sequence[Any] = ()
    ) -> "Partitions":
        """function(part, *its parts of `beside`, *args), where each part is."""
        call, results = _Parcel((function, args)), []
        if call.__sizeof__() > LARGE_CALL:  # sent once to each worker, at the cost of one more hop
            call = dask.delayed(call, traverse=False)
        for home, *parts in zip(self.homes, self.parts, *beside, strict=True):
            with dask.annotate(**{"workers": home, "allow_other_workers": True} if home else {}):
                results.append(dask.delayed(_apply)(call, *parts))
        return Partitions(results, self.homes)

    def gather(self) -> list[Any]:
        return [*map(_opened, dask.compute(*self.parts, **_options()))]

    def delayed(self) -> list[Any]:
        return [*map(dask.delayed(_opened), self.parts)]

    def sum(self, function: Callable[..., Summary], *args: Any) -> Summary:
        """In a tree, so that nobody receives more than FAN_IN results."""
        parts = self.map(function, *args).parts
        while len(parts) > FAN_IN:
            parts = [
                dask.delayed(_add)(*parts[first : first + FAN_IN])
                for first in range(0, len(parts), FAN_IN)
            ]
        return functools.reduce(operator.add, Partitions(parts).gather())

    def bundled(self, most: int) -> "Partitions":
        """Lists of up to `most` parts that share a worker, but no fewer than it has threads."""
        threads = _client().nthreads() if any(self.homes) else {}
        by_worker = collections.defaultdict(list)
        for home, part in zip(self.homes, self.parts, strict=True):
            by_worker[home[0] if home else None].append(part)
        bundles, homes = [], []
        for worker, parts in by_worker.items():
            count = min(len(parts), max(threads.get(worker, len(parts)), -(-len(parts) // most)))
            bundles += [parts[first::count] for first in range(count)]
            homes += [worker and [worker]] * count
        return Partitions(bundles, homes)

    def cut(self, sizes: Sequence[int], wanted: Sequence[int]) -> "Partitions":
        """A column whose parts have `sizes` rows, as arrays of `wanted` rows."""
        if list(sizes) == list(wanted):
            return self
        edges, parts = np.cumsum([0, *sizes]).tolist(), []
        for first, last in itertools.pairwise(np.cumsum([0, *wanted]).tolist()):
            begin = min(bisect.bisect_right(edges, first), len(sizes)) - 1
            end = max(bisect.bisect_left(edges, last), begin + 1)
            pieces = self.parts[begin:end]
            parts.append(dask.delayed(_rows)(first - edges[begin], last - edges[begin], *pieces))
        return Partitions(parts)

    def where(self, keeps: Sequence[Any]) -> "Partitions":
        parts, homes = (list(itertools.compress(each, keeps)) for each in (self.parts, self.homes))
        return Partitions(parts, homes)


@dataclass
class Remote:
    """A Source whose blocks are Partitions, bundled because a task can cost more than its rows."""

    bundles: Partitions
    shape: Shape

    @classmethod
    def of(cls, blocks: Partitions, shape: Shape | None = None) -> "Remote":
        shape = dataclasses.replace(shape or blocks.sum(_shape), latency=ROUND_TRIP)
        most = max(1, BUNDLE_BYTES * len(blocks.parts) // max(1, shape.n_bytes))
        return cls(blocks.bundled(most), shape)

    def sum(self, function: Callable[..., Summary], *args: Any) -> Summary:
        return self.bundles.sum(_sum_of, function, *args)


class _Parcel:
    """A value that Dask neither searches for tasks nor sends as raw, perhaps unaligned, buffers."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(self.value, 4)

    def __setstate__(self, state: bytes) -> None:
        self.value = cloudpickle.loads(state)

    def __sizeof__(self) -> int:
        """By which the scheduler knows to bring tasks to the rows."""
        buffers: list[Any] = []
        skeleton = cloudpickle.dumps(self.value, 5, buffers.append)
        return len(skeleton) + sum(buffer.raw().nbytes for buffer in buffers)


def _client() -> Any:
    """The current one, if the caller has made any."""
    with contextlib.suppress(KeyError, ValueError):
        return sys.modules["distributed"].get_client()


def _options() -> dict[str, Any]:
    """Graphs are run as they are. n_jobs holds Dask's local scheduler, but not a cluster."""
    is_held = asked_jobs() and not _client()
    return {"optimize_graph": False} | ({"num_workers": thread_count(None)} if is_held else {})


def _opened(part: Any) -> Any:
    return part.value if isinstance(part, _Parcel) else part


def _apply(call: _Parcel, *parts: Any) -> _Parcel:
    function, args = call.value
    with one_blas_thread(), np.errstate(all="ignore"):
        return _Parcel(function(*map(_opened, parts), *args))


def _rows(first: int, last: int, *parts: Any) -> _Parcel:
    return _Parcel(np.concatenate([np.asarray(_opened(part)) for part in parts])[first:last].copy())


def _add(*results: _Parcel) -> _Parcel:
    return _Parcel(functools.reduce(operator.add, map(_opened, results)))


def _sum_of(bundle: list[Any], function: Callable[..., Summary], *args: Any) -> Summary:
    return functools.reduce(operator.add, (function(_opened(part), *args) for part in bundle))


def _shape(block: Block) -> Shape:
    return block.shape
