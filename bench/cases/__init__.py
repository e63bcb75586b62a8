"""What bench.race times. Each module lists its CASES."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Case:
    """`ours` and each peer take the data and yield calls to time, from loosest to strictest.

    The first call whose result has `error(data, result) <= allowed` is the one that counts.
    """

    name: str
    data: Callable
    ours: Callable
    peers: dict[str, Callable]
    error: Callable = lambda data, result: 0.0
    allowed: float = float("inf")


def real(name):
    from bench.real_data import load

    return load(Path(os.environ["FASTLOGIT_DATA"]), name)


def embeddings():
    from bench.real_data import banking

    return banking(Path(os.environ["FASTLOGIT_DATA"]))


def have_real_data():
    return bool(os.environ.get("FASTLOGIT_DATA"))
