"""Compiles kernels with Numba, on first use, and caches the machine code on disk."""

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import overload

from fastlogit.kernels.runtime.numba_types import Pointer
from fastlogit.kernels.runtime.storage import STORAGES, Rows

OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
TYPES = {
    "int": types.intp,
    "float": types.float64,
    "bool": types.boolean,
    "Floats": Pointer(types.float64),
    "Singles": Pointer(types.float32),
    "Ints": Pointer(types.int64),
    "Indices": Pointer(types.int32),
    "Bytes": Pointer(types.uint8),
}

if sys.platform != "win32":  # a child forked while another thread compiled could never compile
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def inlined(function: Callable[..., Any]) -> Any:
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(function)


def entry_point(function: Callable[..., Any]) -> Any:
    """Call the compiled function directly: its annotations fix every type but that of Rows."""

    @functools.cache
    @global_compiler_lock  # so that no other thread renames the function meanwhile
    def compiled(storage: int) -> Any:
        # Numba files its cache by this name, and numbers the variants under one name without a
        # lock: two processes can give one number to different code. So each gets its own name.
        function.__qualname__ = f"{function.__name__}_{storage}_{_build_digest()}"
        annotations = [kind for name, kind in function.__annotations__.items() if name != "return"]
        signature = tuple(_numba_type(kind, function.__globals__, storage) for kind in annotations)
        dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
        with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
            dispatcher.enable_caching()
        return dispatcher.compile(signature)

    def on_rows(rows: Rows, *args: Any) -> Any:
        return compiled(rows.storage)(rows, *args)

    def plain(*args: Any) -> Any:
        return compiled(0)(*args)

    call: Any = on_rows if function.__annotations__.get("rows") == "Rows" else plain
    options = OPTIONS | {"no_cpython_wrapper": True}
    overload(call, options, strict=False)(lambda *_: function)  # for kernels that call it
    return call


def _numba_type(annotation: str, namespace: dict[str, Any], storage: int) -> Any:
    if annotation in TYPES:
        return TYPES[annotation]
    if annotation == "Rows":
        value, index = STORAGES[storage]
        values, indices = (Pointer(getattr(types, name)) for name in (value, index or "uint8"))
        return types.NamedTuple([values, indices, indices, types.intp, types.intp], Rows)
    record = namespace[annotation]
    fields = [
        _numba_type(field.__forward_arg__, namespace, storage)
        for field in record.__annotations__.values()
    ]
    return types.BaseTuple.from_types(fields, record)


@functools.cache
def _build_digest() -> str:
    """Of the compiler, the processor and all kernels; Numba watches only a function's own file."""
    target = numba.__version__, cpu_target.target_context.codegen().magic_tuple()
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.parent.rglob("*.py"))]
    return hashlib.sha256(b"".join([repr(target).encode(), *sources])).hexdigest()[:16]
