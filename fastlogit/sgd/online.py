"""Rows in the order in which they come, without the machinery of epochs."""

from typing import Any

import numpy as np

from fastlogit.data.matrix import Matrix
from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.kernels.sgd.epochs import begin_run, take_turns
from fastlogit.kernels.sgd.step import PA2, Rule
from fastlogit.kernels.sgd.visits import Crew, Samples
from fastlogit.sgd.epochs import Run
from fastlogit.sgd.rule import make_rule
from fastlogit.sgd.spec import SGDSpec
from fastlogit.sgd.state import SGDState


class OnlineLearner:
    """Learns in place, so that weights that a batch skips cost nothing. `params` are adagrad's."""

    def __init__(self, params: dict[str, Any], state: SGDState, t: float) -> None:
        self.rule = make_rule(SGDSpec(**params), sparse=True)
        self.state, self.t = state.copy_for(self.rule, align=True), t
        self.n_models = len(state.models.weights)
        begin_run(self.state.models, self.n_models)

    def learn(self, matrix: Matrix, target: Floats, weight: Floats) -> Floats:
        """The scores that each row had just before it was learned. Weights must be positive."""
        n_rows, size = matrix.n_rows, self.n_models
        scores = np.empty((n_rows, size))
        samples = Samples(target, weight, ABSENT, n_rows, n_rows, n_rows, scores)
        crew = Crew(np.arange(size), size, int(size == 1), ABSENT, False, False, 0)
        self.t = take_turns(
            matrix.rows, samples, self.state.models, self.rule, crew, 0, n_rows, self.t
        )
        if not np.isfinite(scores).all():
            raise ValueError("Training overflowed: some numbers or weights are too large.")
        return scores


def learn_row(start: SGDState, rule: Rule, row: Matrix, target: Floats, t: float) -> Run | None:
    """One step on a copy of `start`; None if a Trainer has to judge it."""
    if rule.curvature or rule.schedule == PA2 or start.safe_from:
        return None
    state, size = start.copy_for(rule, False), len(start.models.weights)
    begin_run(state.models, size)
    crew = Crew(np.arange(size), size, int(size == 1), ABSENT, False, False, state.n_epochs)
    samples = Samples(target, ABSENT, ABSENT, 1, 1, 1, ABSENT)
    t = take_turns(row.rows, samples, state.models, state.adjusted(rule), crew, 0, 1, t)
    state.n_epochs += 1
    coef, intercept, is_finite = state.read()
    return Run(state, coef, intercept, True, 1, t, None) if is_finite else None
