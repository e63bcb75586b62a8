"""A list of items: in memory while they fit a budget, and otherwise on disk."""

import errno
import functools
import operator
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, Self

import numpy as np

from fastlogit.data.blocks import Shape, Summary
from fastlogit.data.threads import ahead

ALIGNMENT = 64


class Spooled(NamedTuple):
    pickled: bytes  # without its arrays' contents, which are in the file
    start: int
    sizes: list[int]


class Store:
    """Its file is unlinked, so it is private and is freed however the process ends."""

    def __init__(self, budget: float) -> None:
        self.budget = budget
        self.n_bytes = 0
        self._items: list[Any] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._items = []
        if self._file:
            self._file.close()

    def __len__(self) -> int:
        return len(self._items)

    def add(self, item: Any, n_bytes: int) -> None:
        self.n_bytes += n_bytes
        self._items.append(item)
        if self.n_bytes <= self.budget:
            return
        try:
            first = len(self._items) - 1 if self._file else 0
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            for position in range(first, len(self._items)):
                self._items[position] = _write(self._file, self._items[position])
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            problem = "is full" if is_full else f"failed ({error.strerror})"
            raise OSError(
                error.errno,
                f"The data does not fit in memory, and the disk of {tempfile.gettempdir()} "
                f"{problem} after {self.n_bytes >> 20:,} MB. Set TMPDIR to a folder with more room",
            ) from None

    def map(
        self, function: Callable[..., Summary], *args: Any, consume: bool = False
    ) -> Iterator[Summary]:
        def run(position: int) -> Summary:
            item = self._items[position]
            if consume:
                self._items[position] = None
            return function(self._read(item) if self._file else item, *args)

        return ahead(run, range(len(self._items)))

    def sum(self, function: Callable[..., Summary], *args: Any) -> Summary:
        return functools.reduce(operator.add, self.map(function, *args))

    def _read(self, item: Spooled) -> Any:
        assert self._file
        edges = np.cumsum([0, *(size + -size % ALIGNMENT for size in item.sizes)])
        memory = memoryview(np.empty(edges[-1], np.uint8).data)
        with self._lock:
            self._file.seek(item.start)
            if self._file.readinto(memory) != len(memory):  # type: ignore[attr-defined]
                raise OSError(errno.EIO, "The spool on disk was cut short")
        buffers = (
            memory[edge : edge + size] for edge, size in zip(edges, item.sizes, strict=False)
        )
        return pickle.loads(item.pickled, buffers=buffers)


def _write(file: IO[bytes], item: Any) -> Spooled:
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(item, 5, buffer_callback=buffers.append)
    start, views = file.tell(), [buffer.raw() for buffer in buffers]
    for view in views:
        for rest in view, memoryview(bytes(-len(view) % ALIGNMENT)):
            while rest:  # an unbuffered write may be partial
                rest = rest[file.write(rest) :]
    return Spooled(pickled, start, [len(view) for view in views])


@dataclass
class StoredBlocks:
    """A Source whose blocks are in a Store."""

    store: Store
    shape: Shape

    def sum(self, function: Callable[..., Summary], *args: Any) -> Summary:
        return self.store.sum(function, *args)
