"""Partitions that stay on Dask's workers. Only the results of functions are sent."""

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

from fastlogit.data.blocks import Shape, Summary
from fastlogit.data.resources import one_blas_thread
from fastlogit.data.threads import asked_jobs, thread_count

FAN_IN = 16  # results that one task adds up
LARGE_CALL = 1 << 16  # bytes
BUNDLE_BYTES = 1 << 28  # the most that one task reads, if partitions are of average size
ROUND_TRIP = 3e7  # nanoseconds


class Partitions:
    """Kept by the current Client, or else in this process. A lost one is computed again."""

    def __init__(self, delayed: Sequence[Any], workers: Sequence[Any] | None = None) -> None:
        self.parts = list(delayed)
        self.workers = list(workers or [None] * len(self.parts))  # the workers that hold each

    @classmethod
    def of(cls, column: Any, sizes: Sequence[int]) -> "Partitions":
        """An array in memory, in parts of these sizes; or None for each."""
        if column is None:
            return cls([None] * len(sizes))
        pieces = np.split(column, np.cumsum(sizes)[:-1])
        return cls([dask.delayed(_Opaque(piece), traverse=False) for piece in pieces])

    def located(self) -> "Partitions":
        """Pinned to their workers, or the scheduler would move rows to tasks not yet timed."""
        if not (client := _client()):
            return self
        held = client.who_has()
        return Partitions(self.parts, [held.get(part.key) for part in self.parts])

    def persisted(self) -> "Partitions":
        kept = Partitions(dask.persist(*self.parts, **_options()), self.workers)
        if any(self.workers) or not _client():
            return kept
        sys.modules["distributed"].wait(kept.parts)
        return kept.located()

    def map(
        self, function: Callable[..., Any], *args: Any, beside: Sequence[Any] = ()
    ) -> "Partitions":
        """function(part, *its parts of `beside`, *args), where each part is."""
        call, results = _Opaque((function, args)), []
        if call.__sizeof__() > LARGE_CALL:  # sent once to each worker, at the cost of one more hop
            call = dask.delayed(call, traverse=False)
        for held_by, *parts in zip(self.workers, self.parts, *beside, strict=True):
            with dask.annotate(
                **{"workers": held_by, "allow_other_workers": True} if held_by else {}
            ):
                results.append(dask.delayed(_apply)(call, *parts))
        return Partitions(results, self.workers)

    def gather(self) -> list[Any]:
        return [*map(_unwrapped, dask.compute(*self.parts, **_options()))]

    def delayed(self) -> list[Any]:
        return [*map(dask.delayed(_unwrapped), self.parts)]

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
        threads = _client().nthreads() if any(self.workers) else {}
        by_worker = collections.defaultdict(list)
        for held_by, part in zip(self.workers, self.parts, strict=True):
            by_worker[held_by[0] if held_by else None].append(part)
        bundles, workers = [], []
        for worker, parts in by_worker.items():
            count = min(len(parts), max(threads.get(worker, len(parts)), -(-len(parts) // most)))
            bundles += [parts[first::count] for first in range(count)]
            workers += [worker and [worker]] * count
        return Partitions(bundles, workers)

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
        return Partitions(*([*itertools.compress(x, keeps)] for x in (self.parts, self.workers)))


@dataclass
class Remote:
    """A Source whose blocks are Partitions, bundled because a task can cost more than its rows."""

    bundles: Partitions
    shape: Shape

    @classmethod
    def of(cls, blocks: Partitions, shape: Shape | None = None) -> "Remote":
        shape = dataclasses.replace(
            shape or blocks.sum(operator.attrgetter("shape")), latency=ROUND_TRIP
        )
        most = max(1, BUNDLE_BYTES * len(blocks.parts) // max(1, shape.n_bytes))
        return cls(blocks.bundled(most), shape)

    def sum(self, function: Callable[..., Summary], *args: Any) -> Summary:
        return self.bundles.sum(_sum_of, function, *args)


class _Opaque:
    """A value that Dask neither searches for tasks nor sends as raw, perhaps unaligned, buffers."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(self.value, 4)

    def __setstate__(self, state: bytes) -> None:
        self.value = cloudpickle.loads(state)

    def __sizeof__(self) -> int:
        """The scheduler uses this size to decide to move tasks to the rows, not the reverse."""
        buffers: list[Any] = []
        pickled = cloudpickle.dumps(self.value, 5, buffers.append)
        return len(pickled) + sum(buffer.raw().nbytes for buffer in buffers)


def _client() -> Any:
    """The current one, if the caller has made any."""
    with contextlib.suppress(KeyError, ValueError):
        return sys.modules["distributed"].get_client()


def _options() -> dict[str, Any]:
    """Graphs are not optimised. n_jobs limits Dask's local scheduler, but not a cluster."""
    is_limited = asked_jobs() and not _client()
    return {"optimize_graph": False} | ({"num_workers": thread_count(None)} if is_limited else {})


def _unwrapped(part: Any) -> Any:
    return part.value if isinstance(part, _Opaque) else part


def _apply(call: _Opaque, *parts: Any) -> _Opaque:
    function, args = call.value
    with one_blas_thread(), np.errstate(all="ignore"):
        return _Opaque(function(*map(_unwrapped, parts), *args))


def _rows(first: int, last: int, *parts: Any) -> _Opaque:
    return _Opaque(
        np.concatenate([np.asarray(_unwrapped(part)) for part in parts])[first:last].copy()
    )


def _add(*results: _Opaque) -> _Opaque:
    return _Opaque(functools.reduce(operator.add, map(_unwrapped, results)))


def _sum_of(bundle: list[Any], function: Callable[..., Summary], *args: Any) -> Summary:
    return functools.reduce(operator.add, (function(_unwrapped(part), *args) for part in bundle))
