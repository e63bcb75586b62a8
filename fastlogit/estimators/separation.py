"""Tells the user of separation."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastlogit.data.wording import listed
from fastlogit.training.logistic.fit import Fit


class SeparationWarning(ConvergenceWarning):
    """Some columns predict the class perfectly, so their coefficients have no finite estimate."""


def name_separation(result: Fit, names: Callable[[], list[str]]) -> list[str]:
    """The names of the separating columns, with a warning if there are any."""
    separating = np.array(names())[list(result.separating)].tolist() if result.separating else []
    if separating:
        warnings.warn(
            f"Separation: {listed(separating)} can predict the class of some or all rows "
            "without error, so the likelihood has no maximum and those coefficients are "
            "arbitrarily large. Drop the columns, or penalise them with a finite C.",
            SeparationWarning,
            stacklevel=4,
        )
    return separating
