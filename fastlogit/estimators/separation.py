"""Tells the user of separation."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastlogit.data.blocks import Block, Source
from fastlogit.data.terms import Factor, Terms
from fastlogit.data.wording import listed
from fastlogit.kernels.runtime.language import Floats
from fastlogit.logistic.fit import Fit
from fastlogit.logistic.inference.separation import Separation


class SeparationWarning(ConvergenceWarning):
    """Some columns predict the class perfectly, so the likelihood has no maximum."""


def name_separation(result: Fit, source: Source, names: Callable[[], list[str]]) -> list[str]:
    """The names of what separates, with a warning if anything does."""
    if not result.separating:
        return []
    separating = separating_names(result.separating, source, names(), max(2, len(result.coef)))
    warnings.warn(
        f"Separation: {listed(separating)} can predict the class of some or all rows "
        "without error, so the likelihood has no maximum and some coefficients are arbitrarily "
        "large. Penalise them with a finite C, merge such levels with others, or drop the columns.",
        SeparationWarning,
        stacklevel=4,
    )
    return separating


def separating_names(
    separations: Sequence[Separation], source: Source, names: list[str], n_classes: int
) -> list[str]:
    """Of the columns; but for a category, of the levels at fault, which may be its reference."""
    factors = names.factors if isinstance(names, Terms) else []
    counts = source.sum(_counts, n_classes) if factors else np.empty(0)
    factor_of = {column: factor for factor in factors for column in factor.columns}
    named = []
    for found in separations:
        for cause in dict.fromkeys(factor_of.get(column, column) for column in found.columns):
            if isinstance(cause, Factor):
                labels = [cause.reference, *(names[column] for column in cause.columns)]
                named += [labels[k] for k in _levels_at_fault(cause, found.direction, counts)]
            else:
                named.append(names[cause])
    return list(dict.fromkeys(named))


def _levels_at_fault(factor: Factor, direction: Floats, counts: Floats) -> list[int]:
    """Those that lack a class, and those that the direction moves apart from most of the others.

    The reference is level 0. Moving all levels together only moves the intercept.
    """
    own = counts[:, factor.columns]
    is_present = np.c_[counts[:, -1] - own.sum(axis=1), own][counts[:, -1] > 0] > 0
    is_whole = is_present.all(axis=0)
    is_at_fault = is_present.any(axis=0)
    if is_whole.any():
        moves = np.c_[np.zeros(len(direction)), direction[:, factor.columns]]
        moves = (moves / np.abs(direction).max()).round(7)
        kinds = np.unique(moves, axis=1, return_inverse=True)[1].ravel()
        usual = kinds[is_whole][np.bincount(kinds[is_whole])[kinds[is_whole]].argmax()]
        is_at_fault &= ~is_whole | (kinds != usual)
    return np.flatnonzero(is_at_fault).tolist()


def _counts(block: Block, n_classes: int) -> Floats:
    """For each class: its rows with weight that use each column, and then all of them."""
    members = np.eye(n_classes)[block.target.astype(np.intp)].T * (block.weights() > 0)
    return np.c_[members @ (block.matrix.array != 0), members.sum(axis=1)]
