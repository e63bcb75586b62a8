"""Everything that SGD needs in order to stop and go on later."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastlogit.data.matrix import aligned_zeros
from fastlogit.kernels.language import ABSENT, Floats, padded
from fastlogit.kernels.sgd_epochs import read_models
from fastlogit.kernels.sgd_step import (
    DAMPING,
    INTERCEPT,
    INTERCEPT_SUM,
    L1_DUE,
    N_AVERAGED,
    N_SCALARS,
    SCALE,
    SCALE_SUM,
    Models,
    Rule,
)

_ARRAYS = ("weights", "sums", "l1_paid")
_COUNTERS = ("n_epochs", "safe_from", "zero_loss", "n_seen")
_LASTING = {
    "scale": SCALE,
    "intercept": INTERCEPT,
    "l1_due": L1_DUE,
    "scale_sum": SCALE_SUM,
    "intercept_sum": INTERCEPT_SUM,
    "n_averaged": N_AVERAGED,
    "damping": DAMPING,
}


@dataclass(slots=True)
class SGDState:
    """One model per row of each array; `kernels.sgd_step` explains them."""

    models: Models
    n_features: int
    n_epochs: int = 0
    safe_from: float = 0.0  # the t at which a run diverged, if one has
    zero_loss: float = 0.0  # of predicting zero for the n_seen rows so far, if runs can diverge
    n_seen: int = 0

    @classmethod
    def starting_at(cls, coef: Any, intercept: Any) -> Self:
        n_models, n_features = coef.shape
        stride = padded(n_features)
        state = cls(
            Models(
                np.zeros((n_models, stride)),
                ABSENT,
                ABSENT,
                np.zeros((n_models, N_SCALARS)),
                stride,
            ),
            n_features,
        )
        state.models.weights[:, :n_features] = coef
        state.models.scalars[:, SCALE] = 1
        state.models.scalars[:, INTERCEPT] = intercept
        return state

    def copy_for(self, rule: Rule, align: bool) -> "SGDState":
        """A copy to train, with the arrays that the rule needs. Training never touches `self`."""
        weights, sums, l1_paid, scalars, stride = self.models
        if sums is not None and rule.average_from == math.inf:  # averaging was switched off
            sums, scalars = ABSENT, scalars.copy()
            scalars[:, [SCALE_SUM, INTERCEPT_SUM, N_AVERAGED]] = 0
        elif sums is None and rule.average_from < math.inf:
            sums = np.zeros_like(weights)
        if l1_paid is None and rule.l1:
            l1_paid = np.zeros_like(weights)
        copy = _aligned_copy if align else np.ndarray.copy
        models = Models(
            copy(weights),
            ABSENT if sums is None else copy(sums),
            ABSENT if l1_paid is None else copy(l1_paid),
            copy(scalars),
            stride,
        )
        return SGDState(
            models, self.n_features, self.n_epochs, self.safe_from, self.zero_loss, self.n_seen
        )

    def as_dict(self) -> dict[str, Any]:
        """What a model file holds: no padding or scratch, so that those may change."""
        arrays = {name: getattr(self.models, name) for name in _ARRAYS}
        return (
            {name: None if a is None else a[:, : self.n_features] for name, a in arrays.items()}
            | {name: self.models.scalars[:, slot].copy() for name, slot in _LASTING.items()}
            | {name: getattr(self, name) for name in _COUNTERS}
        )

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        state = cls.starting_at(saved["weights"], 0.0)
        for name in _ARRAYS[1:]:
            if saved[name] is not None:
                array = np.zeros_like(state.models.weights)
                array[:, : state.n_features] = saved[name]
                state.models = state.models._replace(**{name: array})  # type: ignore[arg-type]
        for name, slot in _LASTING.items():
            state.models.scalars[:, slot] = saved[name]
        for name in _COUNTERS:
            setattr(state, name, saved[name])
        return state

    def read(self) -> tuple[Floats, Floats, bool]:
        """The coefficients and intercepts (averages, once averaging has begun), and if finite."""
        n_models = len(self.models.weights)
        coef, intercept = np.empty((n_models, self.n_features)), np.empty(n_models)
        return coef, intercept, read_models(self.models, n_models, self.n_features, coef, intercept)


def _aligned_copy(array: Floats) -> Floats:
    copy = aligned_zeros(*array.shape)
    copy[...] = array
    return copy
