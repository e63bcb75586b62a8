"""The intercepts of a model whose training rows gave some class no weight.

The best intercept for such a class is minus infinity. A finite one stands in for that.
"""

from typing import Any

import numpy as np

from fastlogit.kernels.runtime.language import Floats

# A lone score has no rival, and is kept small so that an ensemble's mean score keeps its digits.
# One of several must lose to the others even on unscaled data. Both are exact in float32.
LONE_SCORE, RIVAL_SCORE = 128.0, 2.0**40


def limiting_intercepts(has_weight: Any) -> Floats:
    """One for each model; 0 for a model that is still to be fitted."""
    if len(has_weight) == 2:
        return LONE_SCORE * np.diff(has_weight.astype(float))
    return np.where(has_weight, RIVAL_SCORE * (has_weight.sum() == 1), -RIVAL_SCORE)


def is_limiting(coef: Floats, intercept: Floats) -> Any:
    """Which models have such an intercept, and nothing else."""
    score = LONE_SCORE if len(intercept) == 1 else RIVAL_SCORE
    return (np.abs(intercept) == score) & ~coef.any(axis=1)
