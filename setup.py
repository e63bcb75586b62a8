"""Builds the kernels once per instruction set. Without a compiler, fastlogit runs on Numba."""

import os
import runpy
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

GENERATED = Path("build", "generated")
PLATFORM = sysconfig.get_platform()
GNU_STYLE = not PLATFORM.startswith("win")

# Never -ffast-math: it would undo the rounding step of exp and hide NaN from the checks.
FLAGS = ["-O3", "-g0", "-fno-wrapv", "-fno-math-errno", "-ffp-contract=fast"] if GNU_STYLE else []
MODULES: dict[str, list[str]] = {"cpu": [], "baseline": []}
if GNU_STYLE and PLATFORM.endswith("x86_64"):
    # Exactly the features that cpu.pyx tests for.
    MODULES["avx2"] = ["-mavx2", "-mfma"]
    MODULES["avx512"] = [*MODULES["avx2"], "-mavx512f", "-mavx512dq", "-mavx512vl"]

runpy.run_path("src_ext/translate.py")["write"](Path("fastlogit", "kernels"), GENERATED)
extensions = cythonize(
    [
        Extension(
            f"fastlogit.kernels._{name}",
            [f"src_ext/{name}.pyx"],
            depends=["src_ext/lanes.h"],
            include_dirs=["src_ext", numpy.get_include()],
            define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
            extra_compile_args=FLAGS + flags,
        )
        for name, flags in MODULES.items()
    ],
    build_dir=str(GENERATED),
    include_path=["src_ext", str(GENERATED)],
    compiler_directives={"language_level": 3, "cdivision": True, "binding": False},
)
for extension in extensions:  # set here because cythonize() drops it
    extension.optional = os.environ.get("FASTLOGIT_REQUIRE_EXT") != "1"

setup(ext_modules=extensions, options={"build_ext": {"parallel": os.cpu_count()}})
