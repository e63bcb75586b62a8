"""The intercepts of a model whose training rows gave some class no weight.

The best intercept for such a class is minus infinity. A finite one stands in for that.
"""

from typing import Any

import numpy as np

from fastlogit.kernels.runtime.language import Floats

# The binary one is small, so that an ensemble's mean score keeps its digits. The multiclass one
# must lose to the other classes' scores even on unscaled data. Both are exact in float32.
BINARY_INTERCEPT, MULTICLASS_INTERCEPT = 128.0, 2.0**40


def limiting_intercepts(has_weight: Any) -> Floats:
    """One for each model; 0 for a model that is still to be fitted."""
    if len(has_weight) == 2:
        return BINARY_INTERCEPT * np.diff(has_weight.astype(float))
    return np.where(
        has_weight, MULTICLASS_INTERCEPT * (has_weight.sum() == 1), -MULTICLASS_INTERCEPT
    )


def is_limiting(coef: Floats, intercept: Floats) -> Any:
    """Which models have such an intercept, and nothing else."""
    score = BINARY_INTERCEPT if len(intercept) == 1 else MULTICLASS_INTERCEPT
    return (np.abs(intercept) == score) & ~coef.any(axis=1)
