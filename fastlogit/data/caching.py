"""A cached property that is safe to fork."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")


class cached_property(functools.cached_property[Value]):
    """Without the lock that Python 3.11 shares among all instances, and 3.12 dropped.

    A child forked while another thread held that lock would wait on it for ever.
    """

    def __init__(self, function: Callable[[Any], Value]) -> None:
        super().__init__(function)
        self.lock = contextlib.nullcontext()
