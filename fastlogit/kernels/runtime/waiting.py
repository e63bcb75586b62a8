"""Threads that wait for each other without sleeping, and without the GIL.

On a *board*, a leader posts jobs by rising numbers. Any thread may claim any part of the latest, so
a helper that comes late, or never, holds nothing up.
"""

from __future__ import annotations

from fastlogit.kernels.runtime.language import (
    Ints,
    at,
    entry,
    kernel,
    peek,
    relax,
    swap_if,
    yield_core,
)

BOARD_LINE = 8  # a board has a cache line for the latest job's number, and one for each part
JOB_KINDS = 4
DISMISSAL = 1 << 60  # the job of leaving
TURN = 200  # reads, a few microseconds' worth, between offers of the core to other threads
MOST_IDLE_TURNS = 2000  # after which a helper leaves


@kernel
def reaches(counter: Ints, least: int) -> bool:
    """Within one turn. With more threads than cores, the one awaited may need this very core."""
    for _ in range(TURN):
        if peek(counter) >= least:
            return True
        relax()
    yield_core()
    return False


@entry
def spin_until(counter: Ints, least: int, most_turns: int, linger: int) -> None:
    """Until counter[0] >= least, for at most so many turns; and then for `linger` moments.

    The other thread holds the GIL when it counts. Lingering lets it get to its next kernel first,
    since a thread that finds the GIL taken goes to sleep.
    """
    for _ in range(most_turns):
        if reaches(counter, least):
            break
    for _ in range(linger):
        relax()


@entry
def claim_part(board: Ints, job: int, n_parts: int, thread: int, n_threads: int) -> int:
    """One that nobody has, or -1. Each thread starts at its own, which its cache may still hold."""
    for turn in range(n_parts):
        part: int = (turn + thread * n_parts // n_threads) % n_parts
        state: Ints = at(board, BOARD_LINE * (1 + part))
        earlier: int = peek(state)
        if earlier < 2 * job and swap_if(state, earlier, 2 * job):
            return part
    return -1


@kernel
def finish_part(board: Ints, job: int, part: int) -> None:
    swap_if(at(board, BOARD_LINE * (1 + part)), 2 * job, 2 * job + 1)


@kernel
def await_parts(board: Ints, job: int, n_parts: int) -> None:
    part: int = 0
    while part < n_parts:
        part += reaches(at(board, BOARD_LINE * (1 + part)), 2 * job + 1)


@kernel
def await_job(board: Ints, done: int) -> int:
    """The number of a later job than `done`."""
    for _ in range(MOST_IDLE_TURNS):
        if reaches(board, done + 1):
            return peek(board)
    return DISMISSAL


@kernel
def post_job(board: Ints, kind: int) -> int:
    """Return its number, of which `kind` is the remainder by JOB_KINDS."""
    swap_if(board, board[0], (board[0] // JOB_KINDS + 1) * JOB_KINDS + kind)
    return board[0]


@kernel
def dismiss_helpers(board: Ints) -> None:
    swap_if(board, board[0], DISMISSAL)
