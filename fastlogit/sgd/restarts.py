"""Repeats a run that diverged, or whose intercept lagged. docs/sgd.md gives the rules.

Each diagnosis proposes another start, whose run is kept only if it is clearly better.
"""

from collections.abc import Iterable

import numpy as np

from fastlogit.kernels.linear.rows import squared_norms
from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.kernels.sgd.models import DAMPING, NOT_FINITE
from fastlogit.kernels.sgd.rule import PA2, Rule, step_at
from fastlogit.sgd.epochs import SGDResult, Trainer
from fastlogit.sgd.intercept import FIRST_ROWS, better_start
from fastlogit.sgd.state import SGDState

# Stable steps near their limit can leave the loss somewhat above a constant predictor's.
SUSPECT_RATIO = 2.0
# A small batch says little: a sound run's residual may be a hundred times the usual on one row.
ONE_ROW_RATIO, MANY_ROWS = 1e4, 100
# The share of the loss that a second run must get below. One that is merely slow gains nothing from
# shorter steps, and a small gain is no reason to depart from scikit-learn's run.
SAFE_STEPS_SHARE, NEW_INTERCEPT_SHARE = 0.5, 0.95
DIVERGED = (
    "SGD diverged, so it started again with steps too short to overshoot. "
    "Scaled features (StandardScaler) or a smaller eta0 would fit better and sooner."
)
OVERFLOWED = (
    "Training overflowed: X, y or the weights are too large for floating point. "
    "Scale them, for example with StandardScaler."
)


def can_diverge(rule: Rule) -> bool:
    return bool(rule.curvature) or rule.update == PA2


def best_run(trainer: Trainer, start: SGDState, is_batch: bool) -> SGDResult:
    """`is_batch` says that the rows are only a part of the data, as in partial_fit."""
    run = _stable_run(trainer, start, is_batch)
    n_steps = trainer.max_epochs * trainer.data.samples.n_learned
    is_judged = trainer.max_epochs > 1 and n_steps > FIRST_ROWS  # one pass has chosen its start
    if is_judged and (other := better_start(trainer.data, trainer.rule, start, run)):
        second = _stable_run(trainer, other, is_batch)
        return _better(trainer, run, second, NEW_INTERCEPT_SHARE, range(start.models.size))
    return run


def _stable_run(trainer: Trainer, start: SGDState, is_batch: bool) -> SGDResult:
    if start.safe_from:  # an earlier batch diverged; this one has its own scale
        damped = np.flatnonzero(start.models.scalars[:, DAMPING]).tolist()
        start = _with_safe_steps(trainer, start, damped) or start
    run = trainer.run(start)
    if not run.is_finite:
        trainer.data.matrix.require_finite()
    if can_diverge(trainer.rule) and run.n_epochs:
        limit = _limit(trainer, run.state, is_batch)
        suspects = [k for k, loss in enumerate(_losses(trainer, run)) if not loss <= limit]
        if suspects and (other := _with_safe_steps(trainer, start, suspects)):
            safe = trainer.run(other)._replace(warnings=() if start.safe_from else (DIVERGED,))
            safe.state.zero_loss, safe.state.n_seen = run.state.zero_loss, run.state.n_seen
            run = _better(trainer, run, safe, SAFE_STEPS_SHARE, suspects)
    if not run.is_finite:
        raise ValueError(OVERFLOWED)
    return run


def _better(
    trainer: Trainer, first: SGDResult, second: SGDResult, share: float, models: Iterable[int]
) -> SGDResult:
    """The second run, if any of these models has under that share of its first loss, or a NaN."""
    old, new = _losses(trainer, first), _losses(trainer, second)
    return first if all(share * old[k] <= new[k] for k in models) else second


def _losses(trainer: Trainer, run: SGDResult) -> list[float]:
    """NaN for a model that ever had a score that was not finite."""
    losses = trainer.data.losses(trainer.rule, run.coef, run.intercept)
    return [loss + run.state.models.scalars.item(k, NOT_FINITE) for k, loss in enumerate(losses)]


def _limit(trainer: Trainer, state: SGDState, is_batch: bool) -> float:
    """The loss above which a model is suspect. Adds these rows to the state's running sums."""
    data, rule = trainer.data, trainer.rule
    samples, n_rows = data.samples, data.samples.n_learned
    baseline = data.loss(rule, 0, ABSENT, 0.0)  # the same for every class
    state.zero_loss += baseline
    state.n_seen += n_rows
    ratio = SUSPECT_RATIO
    if is_batch and n_rows < MANY_ROWS:
        baseline = max(baseline, state.zero_loss * n_rows / state.n_seen)
        ratio += ONE_ROW_RATIO / n_rows**2
    elif rule.intercept_rate and not rule.classifies:
        mean = float(np.average(samples.target, weights=samples.weight))
        baseline = data.loss(rule, 0, ABSENT, mean)
    return ratio * baseline


def _with_safe_steps(trainer: Trainer, start: SGDState, models: list[int]) -> SGDState | None:
    """`start` with safe steps for those models; None if no step could overshoot anyway."""
    matrix, samples, rule = trainer.data.matrix, trainer.data.samples, start.adjusted(trainer.rule)
    norms = np.empty(matrix.n_rows)
    trainer.data.team.over_rows(
        lambda *span: squared_norms(matrix.rows, norms, *span), matrix.n_rows, matrix.work
    )
    if not np.isfinite(norms).all():
        matrix.require_finite()
        raise ValueError(OVERFLOWED)
    weight: Floats | float = 1.0 if samples.weight is ABSENT else samples.weight
    safe_from = start.safe_from or trainer.t
    step = (
        1 / (norms + 0.5 / rule.eta0)
        if rule.update == PA2
        else step_at(rule, safe_from) * rule.curvature
    )
    # A step multiplies its row's residual by 1 - gain, so a gain over 1 overshoots.
    gain = step * weight * (norms + rule.intercept_rate)
    if gain.max() <= 1 and not start.safe_from:
        return None
    state = start.copy_for(rule)
    state.safe_from = safe_from
    # The kernel's cap deals with unusual rows, so the schedule need only suit a typical one.
    typical = float(np.median(gain[gain > 0])) if rule.curvature and gain.any() else 1.0
    state.models.scalars[models, DAMPING] = 1 / max(1.0, typical)
    return state
