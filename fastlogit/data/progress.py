"""Progress bars. tqdm is imported only to show one."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def progress_bar(verbose: Any, label: str, unit: str, **options: Any) -> Iterator[Any]:
    """A tqdm bar with these options if `verbose`, and otherwise None."""
    if not verbose:
        yield None
        return
    from tqdm import tqdm

    with tqdm(desc=label, unit=unit, **options) as bar:
        yield bar
        bar.total = bar.n  # a run that stops early is complete too


def mover(bar: Any) -> Callable[[float], None] | None:
    """A function that moves the bar, if there is one, to a count."""
    return None if bar is None else lambda done: bar.update(int(done) - bar.n)
