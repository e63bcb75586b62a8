"""Rows in the order in which they come, without the machinery of epochs."""

from typing import Any

import numpy as np

from fastlogit.data.matrix import Matrix
from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.kernels.sgd.epochs import run_sweep
from fastlogit.kernels.sgd.models import begin_run
from fastlogit.kernels.sgd.rule import Rule
from fastlogit.kernels.sgd.step import Samples, Sweep
from fastlogit.sgd.spec import SGDSpec
from fastlogit.sgd.state import SGDState


class OnlineLearner:
    """Learns in place, so that weights that a batch skips cost nothing. `params` are adagrad's."""

    def __init__(self, params: dict[str, Any], state: SGDState, t: float) -> None:
        _, self.rule = SGDSpec(**params).rules
        self.state, self.t = state.copy_for(self.rule, align=True), t
        begin_run(self.state.models)

    def learn(self, matrix: Matrix, target: Floats, weight: Floats) -> Floats:
        """The scores that each row had just before it was learned. Weights must be positive."""
        scores = np.empty((matrix.n_rows, self.state.models.size))
        self.t = learn_in_order(self.state, self.rule, matrix, target, weight, self.t, scores)
        if not np.isfinite(scores).all():
            raise ValueError("Training overflowed: some numbers or weights are too large.")
        return scores


def learn_in_order(
    state: SGDState, rule: Rule, X: Matrix, y: Floats, weight: Floats, t: float, scores: Floats
) -> float:
    """One pass in place, on a state whose run has begun. Return t."""
    n, size = X.n_rows, state.models.size
    samples = Samples(y, weight, int(size == 1), n, n, n, ABSENT, False, scores)
    sweep = Sweep(np.arange(size), ABSENT, size, state.n_epochs, 0, n, t, False)
    return run_sweep(X.rows, samples, state.models, rule, sweep)
