"""Partitions that stay where Dask put them. Only what a function makes of each one travels."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import dask
import numpy as np

from fastlogit.data.blocks import Block, Shape, Summary
from fastlogit.data.resources import one_blas_thread

FAN_IN = 16  # results that one task adds up
ROUND_TRIP = 3e7  # nanoseconds


class Partitions:
    """Kept by the current Client, or else in this process. A lost one is computed again."""

    def __init__(self, delayed: Sequence[Any]) -> None:
        self.parts = list(delayed)

    def persisted(self) -> "Partitions":
        return Partitions(dask.persist(*self.parts, optimize_graph=False))

    def map(self, function: Callable[..., Any], *args: Any) -> "Partitions":
        call = dask.delayed(_Parcel((function, args)), traverse=False)
        return Partitions([dask.delayed(_apply)(call, part) for part in self.parts])

    def gather(self) -> list[Any]:
        return [*map(_opened, dask.compute(*self.parts, optimize_graph=False))]

    def delayed(self) -> list[Any]:
        return [*map(dask.delayed(_opened), self.parts)]

    def sum(self, function: Callable[..., Summary], *args: Any) -> Summary:
        """In a tree whose shape is fixed, so that the result is too."""
        parts = self.map(function, *args).parts
        while len(parts) > FAN_IN:
            parts = [
                dask.delayed(_add)(*parts[first : first + FAN_IN])
                for first in range(0, len(parts), FAN_IN)
            ]
        return Partitions([dask.delayed(_add)(*parts)]).gather()[0]

    def where(self, keeps: Sequence[Any]) -> "Partitions":
        return Partitions([part for part, keep in zip(self.parts, keeps, strict=True) if keep])


@dataclass
class Remote:
    """A Source whose blocks are Partitions."""

    blocks: Partitions
    shape: Shape

    @classmethod
    def of(cls, blocks: Partitions) -> "Remote":
        shape = blocks.sum(_shape)
        return cls(blocks, dataclasses.replace(shape, latency=ROUND_TRIP))

    def sum(self, function: Callable[..., Summary], *args: Any) -> Summary:
        return self.blocks.sum(function, *args)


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


def _opened(part: Any) -> Any:
    return part.value if isinstance(part, _Parcel) else part


def _apply(call: _Parcel, part: Any) -> _Parcel:
    function, args = call.value
    with one_blas_thread(), np.errstate(all="ignore"):
        return _Parcel(function(_opened(part), *args))


def _add(*results: _Parcel) -> _Parcel:
    return _Parcel(functools.reduce(operator.add, map(_opened, results)))


def _shape(block: Block) -> Shape:
    return block.shape
