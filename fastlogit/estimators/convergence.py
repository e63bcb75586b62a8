"""Issues training's warnings in scikit-learn's categories."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from fastlogit.model.saved import Trained


class SeparationWarning(ConvergenceWarning):
    """Some columns predict the class perfectly, so the likelihood has no maximum.

    Examples
    --------
    >>> import warnings
    >>> from fastlogit import LogisticRegression
    >>> with warnings.catch_warnings(action="ignore", category=SeparationWarning):
    ...     model = LogisticRegression(C=float("inf")).fit([[0], [1]], [0, 1])
    >>> model.separating_columns_
    ['x0']
    """


def warned(trained: Trained) -> dict[str, Any]:
    """The fitted attributes, after any warnings."""
    if trained.separation:
        warnings.warn(trained.separation, SeparationWarning, stacklevel=3)
    for message in trained.warnings:
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return trained.fitted
