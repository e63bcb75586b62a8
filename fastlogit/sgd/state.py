"""Everything that SGD needs in order to stop and go on later."""

import math
import operator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastlogit.data.matrix import aligned_zeros
from fastlogit.kernels.runtime.language import ABSENT, Floats, padded
from fastlogit.kernels.sgd.epochs import read_models
from fastlogit.kernels.sgd.step import (
    ADAGRAD,
    DAMPING,
    INTERCEPT,
    INTERCEPT_SUM,
    L1_DUE,
    N_ADAPTED,
    N_AVERAGED,
    N_OFF_CENTRE,
    N_SCALARS,
    RESIDUAL_HIGH,
    RESIDUAL_LOW,
    ROW_SQUARES,
    SCALE,
    SCALE_SUM,
    SLOPE_SQUARES,
    TARGET_CENTRE,
    TARGET_REACH,
    TARGET_SPREAD,
    TARGET_SQUARES,
    Models,
    Rule,
)

_ARRAYS = ("weights", "sums", "l1_paid", "reach", "gradient_squares", "last_penalised", "centre")
_COUNTERS = ("n_epochs", "safe_from", "zero_loss", "n_seen", "is_centred", "first_targets")
_counters_of = operator.attrgetter(*_COUNTERS)  # in the order of SGDState's fields
_LASTING = {
    "scale": SCALE,
    "intercept": INTERCEPT,
    "l1_due": L1_DUE,
    "scale_sum": SCALE_SUM,
    "intercept_sum": INTERCEPT_SUM,
    "n_averaged": N_AVERAGED,
    "damping": DAMPING,
    "n_adapted": N_ADAPTED,
    "slope_squares": SLOPE_SQUARES,
    "row_squares": ROW_SQUARES,
    "target_reach": TARGET_REACH,
}
# These, and the last two counters, are missing from the earliest model files.
_OPTIONAL = {
    "target_centre": TARGET_CENTRE,
    "target_squares": TARGET_SQUARES,
    "target_spread": TARGET_SPREAD,
    "n_off_centre": N_OFF_CENTRE,
    "residual_low": RESIDUAL_LOW,
    "residual_high": RESIDUAL_HIGH,
}
_LASTING |= _OPTIONAL
_DEFAULTS = dict.fromkeys(_OPTIONAL, 0.0) | {"is_centred": False, "first_targets": None}


@dataclass
class SGDState:
    """One model per row of each array; `kernels.sgd_step` explains them."""

    models: Models
    n_features: int
    n_epochs: int = 0
    safe_from: float = 0.0  # the t at which a run diverged, if one has
    zero_loss: float = 0.0  # of predicting zero for the n_seen rows so far, if runs can diverge
    n_seen: int = 0
    is_centred: bool = False  # whether the intercept started amid the targets; it is then undamped
    first_targets: Floats | None = (
        None  # of a regression's single pass from zero, until they are judged
    )

    @classmethod
    def starting_at(cls, coef: Any, intercept: Any) -> Self:
        n_models, n_features = coef.shape
        stride = padded(n_features)
        weights, scalars = np.zeros((n_models, stride)), np.zeros((n_models, N_SCALARS))
        state = cls(
            Models(weights, ABSENT, ABSENT, ABSENT, ABSENT, ABSENT, ABSENT, scalars, stride),
            n_features,
        )
        state.models.weights[:, :n_features] = coef
        state.models.scalars[:, SCALE] = 1
        state.models.scalars[:, INTERCEPT] = intercept
        return state

    def copy_for(self, rule: Rule, align: bool) -> "SGDState":
        """A copy to train, with the arrays that the rule needs. Training never touches `self`."""
        copy = _aligned_copy if align else np.ndarray.copy
        own, adapts = self.models, rule.schedule == ADAGRAD

        def kept(array: Floats) -> Floats:
            return aligned_zeros(*own.weights.shape) if array is ABSENT else copy(array)

        models = Models(
            copy(own.weights),
            kept(own.sums) if rule.average_from < math.inf else ABSENT,
            kept(own.l1_paid) if rule.l1 and not adapts else ABSENT,
            kept(own.reach) if adapts else ABSENT,
            kept(own.gradient_squares) if adapts else ABSENT,
            kept(own.last_penalised) if adapts and rule.l1 + rule.l2 else ABSENT,
            kept(own.centre) if rule.centres or (adapts and own.centre is not ABSENT) else ABSENT,
            copy(own.scalars),
            own.stride,
        )
        if models.sums is ABSENT and own.sums is not ABSENT:  # averaging was switched off
            models.scalars[:, [SCALE_SUM, INTERCEPT_SUM, N_AVERAGED]] = 0
        return SGDState(models, self.n_features, *_counters_of(self))

    def adjusted(self, rule: Rule) -> Rule:
        """The rule that this state trains by."""
        return (
            rule._replace(intercept_rate=1.0) if self.is_centred and rule.intercept_rate else rule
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
        saved = _DEFAULTS | saved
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
