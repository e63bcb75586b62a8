"""Chooses, once per process, what compiles the kernels."""

import importlib
import os
from importlib.util import find_spec
from types import ModuleType


def runnable_builds() -> list[str]:
    """The installed Cython builds that this processor can run, widest first."""
    try:
        cpu = importlib.import_module("fastlogit.kernels._cpu")
    except ImportError:
        return []
    return [name for name in cpu.runnable() if find_spec(f"fastlogit.kernels._{name}")]


def _choose(wanted: str) -> tuple[str, ModuleType | None]:
    """The back end's name, and its extension module unless it is Numba."""
    if wanted == "numba":
        return "numba", None
    builds = {f"cython-{build}": build for build in runnable_builds()}
    for name, build in builds.items():
        if wanted in ("", "cython", name):
            return name, importlib.import_module(f"fastlogit.kernels._{build}")
    if not wanted:
        return "numba", None
    if wanted == "cython":
        raise ImportError(
            "FASTLOGIT_BACKEND=cython, but this copy of fastlogit has no compiled extension. "
            "Reinstall with FASTLOGIT_REQUIRE_EXT=1 to see why the build failed."
        )
    choices = ", ".join(["cython", *builds, "numba"])
    raise ImportError(f"FASTLOGIT_BACKEND={wanted} is not available here; choose from {choices}.")


NAME, EXTENSION = _choose(os.environ.get("FASTLOGIT_BACKEND", "").strip().lower())


def backend() -> str:
    """What runs the kernels. The variable FASTLOGIT_BACKEND can force one.

    Returns
    -------
    str
        "cython-avx512", "cython-avx2", "cython-baseline" or "numba".

    Examples
    --------
    >>> backend().startswith(("cython", "numba"))
    True
    """
    return NAME
