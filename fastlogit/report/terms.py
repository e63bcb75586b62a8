"""From the names or positions that a user gives, to positions among the terms."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from fastlogit.data.wording import listed


def positions(wanted: Any, terms: list[str], groups: Mapping[str, list[int]]) -> list[int]:
    """Sorted and distinct. `wanted` is one or several; a group's name stands for all its terms."""
    found = set[int]()
    for each in [wanted] if isinstance(wanted, str) or not np.iterable(wanted) else wanted:
        if isinstance(each, str) and (groups.get(each) or each in terms):
            found.update(groups.get(each) or (j for j, term in enumerate(terms) if term == each))
        elif (
            isinstance(each, Integral)
            and not isinstance(each, bool)
            and 0 <= int(each) < len(terms)
        ):
            found.add(int(each))
        else:
            raise ValueError(
                f"{each!r} is neither a position from 0 to {len(terms) - 1} nor one of the terms "
                f"{listed(terms)}."
            )
    if not found:
        raise ValueError("A test needs at least one term.")
    return sorted(found)
