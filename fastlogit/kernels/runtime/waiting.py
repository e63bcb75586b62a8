"""Waits for another thread without sleeping, and without the GIL."""

from __future__ import annotations

from fastlogit.kernels.runtime.language import Ints, entry, peek


@entry
def spin_until(counter: Ints, least: int, most_spins: int, linger: int) -> None:
    """Until counter[0] >= least, for at most so many reads; and then for `linger` more.

    The other thread holds the GIL when it counts. Lingering lets it get to its next kernel first,
    since a thread that finds the GIL taken goes to sleep.
    """
    for _ in range(most_spins):
        if peek(counter) >= least:
            break
    for _ in range(linger):
        peek(counter)
