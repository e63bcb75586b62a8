"""The machine's memory, and its BLAS threads."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

_SURELY_FREE = 1 << 27
_lock = threading.Lock()
_holders: list[list[int]] = []  # one for each fit in progress: the thread counts to put back


def fits_in_memory(n_bytes: float) -> bool:
    if n_bytes < _SURELY_FREE:
        return True
    import psutil

    return n_bytes < psutil.virtual_memory().available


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
