"""An estimator as plain data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlogit.data.caching import cached_property
from fastlogit.kernels.linear.predict import ONE_VS_REST, SOFTMAX
from fastlogit.kernels.runtime.language import Floats
from fastlogit.model.linear import linked, modified_huber_probabilities


@dataclass
class SavedEstimator:
    kind: str  # the class's name
    params: dict[str, Any]
    fitted: dict[str, Any]  # attributes, with `coef_` dense

    @cached_property
    def coef(self) -> Floats:
        return np.ascontiguousarray(np.atleast_2d(self.fitted["coef_"]), float)

    @cached_property
    def intercept(self) -> Floats:
        return np.full(len(self.coef), self.fitted["intercept_"], float)

    @property
    def loss(self) -> str:
        return self.params.get("loss", "log_loss")

    @property
    def has_probabilities(self) -> bool:
        return self.loss in ("log_loss", "modified_huber")

    @property
    def link(self) -> int:
        return SOFTMAX if self.fitted.get("multi_class_") == "multinomial" else ONE_VS_REST

    def probabilities(self, scores: Floats, logarithm: bool = False) -> Floats:
        if self.loss == "log_loss":
            return linked(scores, self.link, logarithm)
        if not self.has_probabilities:
            raise ValueError(f"A model with the loss {self.loss} gives no probabilities.")
        shares = modified_huber_probabilities(scores)
        with np.errstate(divide="ignore"):
            return np.log(shares) if logarithm else shares
