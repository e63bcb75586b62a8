"""The rows of an SGD run: which are learned, in what order, and how a fixed model does on them."""

import numpy as np

from fastlogit.data.matrix import Matrix
from fastlogit.data.threads import Team
from fastlogit.kernels.linear.order import shuffle
from fastlogit.kernels.runtime.language import ABSENT, MAX_WIDTH, Floats, Ints
from fastlogit.kernels.sgd.epochs import Samples, summed_loss
from fastlogit.kernels.sgd.losses import MISCLASSIFIED, SQUARED_ERROR
from fastlogit.kernels.sgd.step import Rule


class SGDData:
    """Rows of weight 0 are left out before shuffling, so that it is as if they were deleted.

    Held-out rows are shuffled along with the rest and then passed over, as in scikit-learn.
    """

    def __init__(
        self,
        matrix: Matrix,
        target: Floats,
        weight: Floats | None,
        n_models: int,
        seed: int | None,
        held_out: Ints | None = None,
    ) -> None:
        self.matrix = matrix
        self.first_class = int(n_models == 1)
        n_rows = n_turns = matrix.n_rows
        self.first_order: Ints = ABSENT
        kept = None
        if weight is not None and not weight.all():
            self.first_order = kept = np.flatnonzero(weight)
            n_turns = len(kept)
        successor = ABSENT
        if seed is not None:
            self.first_order = successor = np.arange(n_turns) if kept is None else kept.copy()
            shuffle(self.first_order, n_turns, seed)
            if kept is not None:
                successor = np.zeros(n_rows, np.int64)
                successor[kept] = self.first_order

        n_learned = n_turns
        self.held_out_weight: Floats | None = None
        if held_out is not None:
            weight = np.ones(n_rows) if weight is None else weight.copy()
            self.held_out_weight = np.zeros(n_rows)
            self.held_out_weight[held_out] = weight[held_out]
            weight[held_out] = 0
            n_learned -= len(held_out)
        if n_learned < n_rows:  # no score would reveal a NaN in the others
            matrix.require_finite()
        self.samples = Samples(
            target,
            ABSENT if weight is None else weight,
            successor,
            n_rows,
            n_turns,
            n_learned,
            ABSENT,
        )

    def loss(
        self, rule: Rule, k: int, coef: Floats, intercept: float, team: Team, held_out: bool = False
    ) -> float:
        """The weighted sum of the losses of model k's task. `coef` may be ABSENT."""
        rows, samples = self.matrix.rows, self.samples
        if held_out and self.held_out_weight is not None:
            samples = samples._replace(weight=self.held_out_weight)
        if coef is not ABSENT:
            coef = np.concatenate([coef, np.zeros(MAX_WIDTH)])

        def part(first: int, last: int) -> float:
            return summed_loss(
                rows, samples, rule, self.first_class + k, coef, intercept, first, last
            )

        return sum(team.over_rows(part, samples.n_rows, self.matrix.work))

    def held_out_error(
        self, rule: Rule, k: int, coef: Floats, intercept: float, team: Team
    ) -> float:
        """1 - accuracy, or 1 - R², on the held-out rows."""
        weight = self.held_out_weight
        assert weight is not None
        rule = rule._replace(loss=MISCLASSIFIED if rule.classifies else SQUARED_ERROR)
        error = self.loss(rule, k, coef, intercept, team, held_out=True)
        if rule.classifies:
            return error / weight.sum()
        mean = float(np.average(self.samples.target, weights=weight))
        spread = self.loss(rule, k, ABSENT, mean, team, held_out=True)
        return error / spread if spread else float(error > 0)
