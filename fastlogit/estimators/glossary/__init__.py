"""The parameters and attributes that estimators share, described once for their docstrings."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

Described = TypeVar("Described")


def documented(*glossaries: str, attributes: str = "") -> Callable[[Described], Described]:
    """Add a NumPy-style section of parameters to a function, or to a class and its methods.

    A glossary has the form of such a section, less the defaults. Later ones override earlier ones.
    """
    parts = (part for text in glossaries for part in re.split(r"\n(?=\S)", text.strip()))
    entries = {entry.split()[0].lstrip("*"): entry for entry in parts}

    def describe(owner: Any, function: Any, more: str) -> None:
        text = inspect.cleandoc(owner.__doc__ or "")
        parameters = inspect.signature(function).parameters.values()
        lines = [_with_default(entries[own.name], own) for own in parameters if own.name != "self"]
        sections = _section("Parameters", "\n".join(lines)) + _section("Attributes", more.strip())
        summary, *rest = re.split(r"(?=\n\n\w+\n---)", text, maxsplit=1)
        owner.__doc__ = "".join([summary, sections, *rest])

    def decorate(described: Any) -> Any:
        if not isinstance(described, type):
            describe(described, described, attributes)
            return described
        for name, member in vars(described).items():
            method = getattr(member, "fn", member)  # as `available_if` holds it
            if name == "__init__":
                describe(described, method, attributes)
            elif inspect.isfunction(method) and method.__doc__ and not name.startswith("_"):
                describe(method, method, "")
        return described

    return decorate


def _with_default(entry: str, parameter: inspect.Parameter) -> str:
    if parameter.default is parameter.empty:
        return entry
    return entry.replace("\n", f", default={parameter.default!r}\n", 1)


def _section(title: str, body: str) -> str:
    return f"\n\n{title}\n{'-' * len(title)}\n{body}" if body else ""
