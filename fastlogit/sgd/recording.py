"""Training history for SGD."""

import numpy as np

from fastlogit.data.threads import Team
from fastlogit.kernels.runtime.language import MAX_WIDTH
from fastlogit.kernels.sgd.epochs import summed_loss
from fastlogit.kernels.sgd.step import Rule
from fastlogit.model.history import History
from fastlogit.sgd.data import SGDData
from fastlogit.sgd.state import SGDState


class Recorder:
    """An epoch's loss is the objective after it. An update's is that of its row before it."""

    def __init__(self, data: SGDData, rule: Rule, max_epochs: int, each_update: bool) -> None:
        self.data, self.rule, self.each_update = data, rule, each_update
        self.capacity = max_epochs * (data.samples.n_learned if each_update else 1)

    def begin(self, state: SGDState) -> History:
        self.history = History(self.capacity, len(state.models.weights), state.n_features)
        self.coef, self.intercept, _ = state.read()
        return self.history

    def after_update(self, state: SGDState, row: int) -> None:
        data, size = self.data, state.n_features
        coef = np.append(self.coef, np.zeros(MAX_WIDTH))
        loss = sum(
            summed_loss(
                data.matrix.rows,
                data.samples,
                self.rule,
                data.first_class + k,
                coef[k * size :],
                b,
                row,
                row + 1,
            )
            for k, b in enumerate(self.intercept.tolist())
        )
        self.coef, self.intercept, _ = state.read()
        self.history.add(self.coef, self.intercept, [loss])

    def after_epoch(self, state: SGDState, team: Team) -> None:
        coef, intercept, _ = state.read()
        loss = sum(
            self.data.loss(self.rule, k, coef[k], intercept[k], team) for k in range(len(coef))
        )
        with np.errstate(all="ignore"):  # a diverging run is dealt with at its end
            penalty = self.rule.l2 / 2 * np.vdot(coef, coef) + self.rule.l1 * np.abs(coef).sum()
        self.history.add(coef, intercept, [loss / self.data.samples.n_learned + penalty])
