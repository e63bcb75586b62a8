"""Which files a path, a pattern, a folder or a list of those stands for."""

import glob
import itertools
import os
import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

_WILDCARD = re.compile(r"[*?[]")
_MARKER = re.compile(r"\..*|_[^=]*|.*\.crc")  # hidden, or a job's record such as _SUCCESS
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def paths_in(data: Any) -> list[Any]:
    """Of a path or a list of paths. Anything else has none."""
    items = list(data) if isinstance(data, list | tuple) else [data]
    return items if all(map(is_path, items)) else []


def source_name(data: Any) -> str | None:
    """An absolute path, "-" for standard input, or None for a frame."""
    return None if not is_path(data) else "-" if data == "-" else os.path.abspath(data)


def input_names(data: Any) -> tuple[str, ...]:
    """The `source_name` of each file that `data` stands for."""
    return tuple(filter(None, map(source_name, expanded(paths_in(data)))))


def expanded(sources: Iterable[Any]) -> list[Any]:
    """With each pattern or folder replaced by its files."""
    return [each for source in sources for each in _files(source)]


def _files(source: Any) -> list[Any]:
    if not is_path(source) or source == "-":
        return [source]
    name = os.fspath(source)
    if os.path.isdir(name):
        found = _under(name)
    elif os.path.lexists(name):
        return [source]
    elif re.match(r"\w\w+://", name):
        raise ValueError(f"{name} is a URL. Only local files are read: download it first.")
    elif _WILDCARD.search(name):
        spelled = PurePath(name).parts
        asked = [part for part in spelled if _MARKER.fullmatch(part)]
        found = [
            file
            for match in glob.glob(name, recursive=True)
            if all(
                any(map(PurePath(part).match, asked)) or part in spelled
                for part in filter(_MARKER.fullmatch, PurePath(match).parts)
            )
            for file in (_under(match) if os.path.isdir(match) else [match])
        ]
    else:
        return [source]
    if not found:
        raise ValueError(f"There are no files of data in {name}.")
    return sorted(set(found), key=_natural)


def _under(folder: str) -> list[str]:
    names = os.listdir(folder)
    if {"_delta_log", ".hoodie"} & set(names):
        raise ValueError(
            f"{folder} is a Delta or Hudi table, whose files also hold deleted rows: export it."
        )
    paths = (os.path.join(folder, name) for name in names if not _MARKER.fullmatch(name))
    return [file for path in paths for file in (_under(path) if os.path.isdir(path) else [path])]


def _natural(path: str) -> tuple[list[Any], str]:
    """Puts part-2 before part-10."""
    runs = re.split(r"(\d+)", path)
    return [int(run) if k % 2 else run for k, run in enumerate(runs)], path


def partition_of(path: Any) -> dict[str, str | None]:
    """What the folders named like day=2024-01-01 say of a file in them."""
    pairs = (folder.partition("=") for folder in PurePath(os.path.abspath(path)).parent.parts)
    return {
        unquote(key): None if value in ("", _NO_VALUE) else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def partition_keys(given: Iterable[Any], files: Iterable[Any]) -> set[str]:
    """Those of the files, less any of the folder that holds all that was `given`."""
    paths = [PurePath(os.path.abspath(each)) for each in given if is_path(each) and each != "-"]
    if not paths:
        return set()
    levels = zip(*(path.parts for path in paths), strict=False)
    shared = itertools.takewhile(lambda names: len(set(names)) == 1, levels)
    common = PurePath(*(names[0] for names in shared))
    root = next((each for each in (common, *common.parents) if os.path.isdir(each)), common)
    keys = {key for file in files if is_path(file) and file != "-" for key in partition_of(file)}
    return keys - partition_of(root / "file").keys()
