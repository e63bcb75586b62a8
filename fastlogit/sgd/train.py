"""Trains by SGD on rows in memory.

A block's target holds class numbers or, for a regression, values. Its weights already include any
class weights. `n_classes` is 0 for a regression.
"""

from typing import Any, NamedTuple

import numpy as np

from fastlogit.data.blocks import Block, class_totals
from fastlogit.data.threads import Team
from fastlogit.kernels.runtime.language import ABSENT, Floats, Ints
from fastlogit.kernels.sgd.step import STOPPED
from fastlogit.model.history import History
from fastlogit.model.linear import in_precision
from fastlogit.model.weightless import limiting_intercepts
from fastlogit.sgd import divergence
from fastlogit.sgd.data import SGDData
from fastlogit.sgd.epochs import Progress, Trainer
from fastlogit.sgd.intercept import follows_targets, start_of_pass
from fastlogit.sgd.online import learn_row
from fastlogit.sgd.recording import Recorder
from fastlogit.sgd.spec import SGDSpec
from fastlogit.sgd.state import SGDState

DIVERGED = (
    "SGD diverged, so it started again with steps too short to overshoot. "
    "Scaled features (StandardScaler) or a smaller eta0 would fit better and sooner."
)


class SGDResult(NamedTuple):
    coef: Floats  # a row for each model
    intercept: Floats
    state: SGDState
    t: float  # the number of the next step
    n_epochs: int
    history: History | None = None
    warnings: tuple[str, ...] = ()  # about convergence, for the caller to issue


def n_models(n_classes: int) -> int:
    """Two classes, or a regression, need one vector of coefficients."""
    return n_classes if n_classes > 2 else 1


def train(
    spec: SGDSpec,
    block: Block,
    n_classes: int,
    start: tuple[Floats, Floats] | None = None,
    held_out: Ints | None = None,
    progress: Progress | None = None,
) -> SGDResult:
    """Up to `max_iter` epochs from the coefficients and intercepts in `start`, or from zero.

    `early_stopping` needs the numbers of the rows that are `held_out`.
    """
    if spec.early_stopping and held_out is None:
        raise ValueError("early_stopping needs held-out rows.")
    matrix, weight, t = block.matrix.by_rows(), block.weight, 1.0
    state = SGDState.starting_at(*start) if start else _zero(block, n_classes)
    if spec.max_iter == 1 and not start and not spec.early_stopping:
        rule = spec.rules[matrix.is_sparse]
        state.first_targets = np.empty(0) if follows_targets(rule) else None
        state, weight, t = start_of_pass(state, rule, block.target, weight, t)
    seed = spec.draw_seed(matrix.n_rows)
    data = SGDData(matrix, block.target, weight, n_models(n_classes), seed, held_out)
    result = _run(spec, data, state, t, progress, is_batch=False)
    result = result._replace(t=t + result.n_epochs * data.samples.n_turns)
    if spec.tol is not None and not result.state.models.scalars[:, STOPPED].all():
        unfinished = (
            f"Maximum number of iteration reached before convergence "
            f"(max_iter={spec.max_iter}). Raise max_iter, or set tol=None."
        )
        result = result._replace(warnings=(*result.warnings, unfinished))
    if spec.classifies and spec.fit_intercept and block.weight is not ABSENT:
        limits = limiting_intercepts(class_totals(block, n_classes) > 0)
        result.coef[limits != 0], result.intercept[limits != 0] = 0, limits[limits != 0]
    return result


def train_more(
    spec: SGDSpec,
    block: Block,
    n_classes: int,
    state: SGDState | None = None,
    t: float = 1.0,
    history: History | None = None,
    progress: Progress | None = None,
) -> SGDResult:
    """One pass that goes on from an earlier result, or from zero. `history` is added to."""
    matrix, target = block.matrix.by_rows(), block.target
    rule = spec.rules[matrix.is_sparse]
    if state is None:
        state = _zero(block, n_classes)
        state.first_targets = np.empty(0) if follows_targets(rule) else None
    state, weight, t = start_of_pass(state, rule, target, block.weight, t)
    is_plain_row = matrix.n_rows == 1 and weight is ABSENT and not (spec.history or progress)
    if is_plain_row and (run := learn_row(state, rule, matrix, target, t)):
        return SGDResult(run.coef, run.intercept, run.state, run.t, 1)
    data = SGDData(matrix, target, weight, n_models(n_classes), spec.draw_seed(matrix.n_rows))
    result = _run(spec, data, state, t, progress, is_batch=True)
    if history and result.history:
        history.add(**result.history.entries())
        return result._replace(history=history)
    return result


def attributes(spec: SGDSpec, result: SGDResult, dtype: Any = np.float64) -> dict[str, Any]:
    """The estimator's fitted attributes, but for those that name the classes and the features."""
    coef, intercept = in_precision(result.coef, result.intercept, dtype)
    fitted = {
        "coef_": coef if spec.classifies else coef[0],
        "intercept_": intercept if len(intercept) > 1 else result.intercept,  # as in scikit-learn
        "n_iter_": result.n_epochs,
        "t_": result.t,
        "_state_": result.state,
    }
    if result.history:
        fitted["history_"] = entries = result.history.entries()
        entries["coef"] = entries["coef"] if spec.classifies else entries["coef"][:, 0]
    return fitted


def saved_attributes(spec: SGDSpec, result: SGDResult, dtype: Any = np.float64) -> dict[str, Any]:
    """`attributes` as the plain data of a model file. SGDState.from_dict reads `_state_` back."""
    return attributes(spec, result, dtype) | {"_state_": result.state.as_dict()}


def _zero(block: Block, n_classes: int) -> SGDState:
    return SGDState.starting_at(np.zeros((n_models(n_classes), block.matrix.n_columns)), 0.0)


def _run(
    spec: SGDSpec,
    data: SGDData,
    start: SGDState,
    t: float,
    progress: Progress | None,
    is_batch: bool,
) -> SGDResult:
    rule, max_epochs = spec.rules[data.matrix.is_sparse], 1 if is_batch else int(spec.max_iter)
    recorder = Recorder(data, rule, max_epochs, spec.history == "update") if spec.history else None
    with Team(spec.n_jobs) as team:
        trainer = Trainer(data, rule, t, max_epochs, team, progress, recorder)
        run, diverged = divergence.train(trainer, start, is_batch)
    if run.history:
        run.history.trim()
    return SGDResult(
        run.coef, run.intercept, run.state, run.t, run.n_epochs, run.history, (DIVERGED,) * diverged
    )
