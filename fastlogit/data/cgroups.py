"""The limits that Linux's control groups, version 1 or 2, put on containers and batch jobs.

A group is bound by its own limits and by those of every ancestor: see cgroups(7).
"""

import math
import os
from collections.abc import Iterator
from pathlib import PurePosixPath

MOUNT, PROCESS = "/sys/fs/cgroup", "/proc/self"
_UNLIMITED = 1 << 62  # version 1 writes no limit as nearly 2⁶³


def memory_limits() -> Iterator[tuple[float, float]]:
    """Each limit in bytes, and what its group's processes hold, not counting cached files."""
    for folder, is_unified in _groups("memory"):
        names = ["max", "high"] if is_unified else ["limit_in_bytes"]
        limit = min(_limit(_read(f"{folder}/memory.{name}")) for name in names)
        if limit < math.inf or folder == f"{MOUNT}/memory":
            words = _read(f"{folder}/memory.stat").split()
            figures = dict(zip(words[::2], words[1::2], strict=True))
            held = ("anon", "shmem") if is_unified else ("total_rss", "total_shmem")
            # Version 1 also tells of the ancestors that a container cannot see.
            limit = min(limit, _limit(figures.get("hierarchical_memory_limit", "")))
            yield limit, sum(int(figures.get(name, 0)) for name in held)


def cpu_limits() -> Iterator[float]:
    """Each quota, in cores."""
    for folder, is_unified in _groups("cpu"):
        names = ["max"] if is_unified else ["cfs_quota_us", "cfs_period_us"]
        words = " ".join(_read(f"{folder}/cpu.{name}") for name in names).split()
        if len(words) == 2:
            yield _limit(words[0]) / int(words[1])


def _groups(controller: str) -> Iterator[tuple[str, bool]]:
    """The folders of this process's group and its ancestors, and whether they are of version 2."""
    entries = [line.split(":", 2) for line in _read(f"{PROCESS}/cgroup").splitlines()]
    paths = {name: path for _, names, path in entries for name in names.split(",")}
    is_unified = controller not in paths
    mount = MOUNT if is_unified else f"{MOUNT}/{controller}"
    group = PurePosixPath(paths.get("" if is_unified else controller, "/"))
    # A container may have only its own branch of the tree mounted, and still see the whole path.
    mounts = (line.split(" ", 5) for line in _read(f"{PROCESS}/mountinfo").splitlines())
    root = {fields[4]: fields[3] for fields in mounts}.get(os.path.realpath(mount), "/")
    steps = group.relative_to(root).parts if group.is_relative_to(root) else ()
    for depth in range(len(steps) + 1):
        yield "/".join([mount, *steps[:depth]]), is_unified


def _limit(text: str) -> float:
    """No limit is spelled max, -1, a huge number, or by a missing file."""
    return int(text) if text.strip().isdecimal() and int(text) < _UNLIMITED else math.inf


def _read(path: str) -> str:
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""
