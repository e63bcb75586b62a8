"""Writes a file whole or not at all, and never over an input."""

import contextlib
import errno
import io
import os
import re
import secrets
import shutil
import signal
import stat
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, NoReturn

PathLike = str | os.PathLike[str]

_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_MOST_LINKS = 40  # as in Linux
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def check_output(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuses a place that cannot be written, or is an input. "-" is standard input."""
    name = os.fspath(output)
    if os.path.isdir(name):
        raise ValueError(f"The output {name} is a folder.")
    if not os.path.isdir(os.path.dirname(name) or "."):
        raise ValueError(f"There is no folder {os.path.dirname(name)} to write to.")
    written = _file_identity(name)
    if written and any(
        written == _file_identity(sys.stdin if each == "-" else each) for each in inputs
    ):
        raise ValueError(f"The output {name} is also an input, and would be lost.")


def _file_identity(file: PathLike | IO[str]) -> tuple[int, int] | None:
    """Of a regular file, whichever link or descriptor leads to it."""
    try:
        status = os.stat(file if isinstance(file, str | os.PathLike) else file.fileno())
    except (OSError, ValueError, AttributeError):  # absent, closed, or a stream in memory
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def is_stream(path: PathLike) -> bool:
    """Whether it is a pipe, a device or an open descriptor, which is written and not replaced."""
    return bool(_descriptor(path)) or (os.path.exists(path) and not os.path.isfile(path))


def _descriptor(path: PathLike) -> re.Match[str] | None:
    """Follows links one by one, since realpath would go on to the file behind /dev/stdout."""
    name = os.fspath(path)
    for _ in range(_MOST_LINKS):
        folder = os.path.realpath(os.path.dirname(name))
        name = os.path.join(folder, os.path.basename(name))
        if (found := _DESCRIPTOR.fullmatch(name)) or not os.path.islink(name):
            break
        name = os.path.join(folder, os.readlink(name))
    return found


class _Unseekable(io.FileIO):
    """A writer that went back to fill in a header would corrupt a file opened by `>>`."""

    def seekable(self) -> bool:
        return False

    def tell(self) -> NoReturn:
        raise io.UnsupportedOperation("a stream has no position")


def _open_stream(path: PathLike) -> IO[bytes]:
    found = _descriptor(path)
    if found and found["process"] in (None, str(os.getpid())):
        # Opened again by name, it would not share its position with the shell's other commands.
        return io.BufferedWriter(_Unseekable(int(found["number"]), "w", closefd=False))
    return io.BufferedWriter(_Unseekable(path, "a"))


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path`, and its permissions, if the block succeeds."""
    final = Path(os.path.realpath(path))
    draft = final.parent / f".{final.name[:50]}.{secrets.token_hex(4)}.part"
    try:
        if is_stream(path):
            with _open_stream(path) as stream:
                yield stream
            return
        with _removed_at_end(draft):
            with open(draft, "xb") as file:
                with contextlib.suppress(FileNotFoundError):
                    shutil.copymode(final, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(final)
    except OSError as error:
        if error.errno and error.filename in (None, os.fspath(draft)):
            error.filename, error.filename2 = os.fspath(path), None
        raise


@contextlib.contextmanager
def _removed_at_end(draft: Path) -> Iterator[None]:
    """At the end of the block, or of the process if a signal that has no handler ends it first."""
    writer = os.getpid()

    def end(number: int, _: object) -> NoReturn:
        if os.getpid() == writer:  # a forked child inherits the handler
            draft.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        sys.exit(128 + number)  # a container's first process survives its own signal

    can_handle = threading.current_thread() is threading.main_thread()
    taken = [each for each in _ENDINGS if can_handle and signal.getsignal(each) == signal.SIG_DFL]
    with contextlib.ExitStack() as stack:
        for each in taken:
            stack.callback(signal.signal, each, signal.signal(each, end))
        stack.callback(draft.unlink, missing_ok=True)
        yield


def sync_folder(path: PathLike) -> None:
    """Makes the renaming of `path` outlast a power cut, on systems that can sync a folder."""
    try:
        folder = os.open(os.path.dirname(os.path.realpath(path)), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL):  # Windows; some network file systems
            raise
