"""Gives each column a slot when it is first used, so that weights in use lie side by side."""

from __future__ import annotations

from fastlogit.kernels.runtime.language import Indices, entry, prefetch

SLOTS_AHEAD = 96


@entry
def assign_slots(columns: Indices, size: int, slots: Indices, owners: Indices, count: int) -> int:
    """Replace each column by its slot, and return the new count of slots.

    `slots` has 1 more than each column's slot, or 0. `owners` has each slot's column.
    """
    for k in range(size):
        prefetch(slots, columns[min(k + SLOTS_AHEAD, size - 1)])
        j: int = columns[k]
        if slots[j] == 0:
            owners[count] = j
            count += 1
            slots[j] = count
        columns[k] = slots[j] - 1
    return count
