"""The order in which rows are visited, and fetching them ahead of time."""

from __future__ import annotations

from fastlogit.kernels.runtime.language import Ints, entry, kernel, per_line, present, start_of
from fastlogit.kernels.runtime.storage import Rows

LOW_32_BITS = 2**32 - 1
LOW_31_BITS = 2**31 - 1
CACHED_WEIGHTS = 1 << 17  # 1 MB, about a second-level cache; more are worth prefetching
LINES_IN_FLIGHT = 160  # cache lines: what memory delivers while one misses the TLB and the cache


@entry
def shuffle(items: Ints, size: int, seed: int) -> None:
    """scikit-learn's permutation: forward Fisher-Yates on Marsaglia's 32-bit xorshift."""
    state: int = seed if seed else 1
    for i in range(size - 1):
        state ^= (state << 13) & LOW_32_BITS
        state ^= state >> 17
        state ^= (state << 5) & LOW_32_BITS
        j: int = i + (state & LOW_31_BITS) % (size - i)
        item: int = items[i]
        items[i] = items[j]
        items[j] = item


@kernel
def rows_ahead(rows: Rows, n_rows: int) -> int:
    """How many rows in advance to prefetch one."""
    lines_per_row: int = start_of(rows, n_rows) // (n_rows * per_line(rows)) + 2
    return 2 + LINES_IN_FLIGHT // lines_per_row


@kernel
def row_at(order: Ints, position: int, size: int) -> int:
    """The row at this position of the order, or the last one."""
    position = min(position, size - 1)
    return order[position] if present(order) else position
