"""Plots of models and of their training. Each function draws on an Axes and returns it.

They need matplotlib, which the extra `plot` installs. For confusion matrices, ROC and calibration
curves, scikit-learn's displays take fastlogit's estimators as they are.
"""

from fastlogit.plot.models import (
    decision_boundary,
    loss_curve,
    loss_functions,
    regularisation_path,
    sigmoid,
    weight_trajectories,
)

__all__ = [
    "decision_boundary",
    "loss_curve",
    "loss_functions",
    "regularisation_path",
    "sigmoid",
    "weight_trajectories",
]
