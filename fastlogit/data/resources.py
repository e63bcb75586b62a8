"""The machine's memory, and its BLAS threads."""

import contextlib
import functools
import math
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_SURELY_FREE = 1 << 27
_lock = threading.Lock()
_holders: list[list[int]] = []  # one for each fit in progress: the thread counts to put back


def fits_in_memory(n_bytes: float) -> bool:
    return n_bytes < _SURELY_FREE or n_bytes < spare_memory()


def spare_memory(limit: float | None = None) -> float:
    """The bytes that this process can still take, within any limit on its whole size."""
    import psutil

    with contextlib.suppress(OSError, ValueError):  # a container's limit, which psutil does not see
        limit = min(limit or math.inf, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    allowed = limit - psutil.Process().memory_info().rss if limit else math.inf
    return min(allowed, psutil.virtual_memory().available)


@functools.cache
def reuse_freed_memory() -> None:
    """Spares temporary arrays their page faults, which can triple the time of a small, wide fit.

    glibc returns freed blocks to the system until it has seen a larger one freed: see
    M_MMAP_THRESHOLD in mallopt(3). This one is never touched.
    """
    bytes(1 << 24)


def as_bytes(size: str | float) -> float:
    """700M, 1.5 GB and so on, in powers of 1024."""
    parts = re.fullmatch(r"(\d+\.?\d*) *([kmgt]?)i?b?", str(size).strip().lower())
    if not parts or not float(parts[1]):
        raise ValueError(f"A size of memory looks like 700M or 4G; got {size!r}.")
    return float(parts[1]) * 1024 ** " kmgt".index(parts[2] or " ")


@functools.cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that it is found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS threads spin while idle, on the cores that a Team needs, and make sums vary.

    The limit is process-wide, so it lasts until the last of any overlapping fits has ended.
    """
    with _lock:
        libraries = _blas_libraries()
        _holders.append(_holders[0] if _holders else [blas.num_threads for blas in libraries])
        for blas in libraries:
            blas.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            counts = _holders.pop()
            if not _holders:
                for blas, count in zip(libraries, counts, strict=True):
                    blas.set_num_threads(count)
