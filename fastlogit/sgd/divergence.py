"""Trains so that a run that diverges or lags is never returned. docs/sgd.md gives the rule."""

import numpy as np

from fastlogit.kernels.linear.rows import squared_norms
from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.kernels.sgd.epochs import step_at
from fastlogit.kernels.sgd.step import DAMPING, PA2, POISON
from fastlogit.sgd.epochs import Run, Trainer
from fastlogit.sgd.intercept import FIRST_ROWS, better_start
from fastlogit.sgd.state import SGDState

# Stable steps near their limit can leave the loss somewhat above a constant predictor's.
SUSPECT_RATIO = 2.0
# A few rows of a stream say little: a sound run may be a hundred times out on one of them.
ONE_ROW_RATIO = 1e4
MANY_ROWS = 100
CLEAR_GAIN = 0.95  # of the loss; less is no reason to depart from scikit-learn's run


def train(trainer: Trainer, start: SGDState, streams: bool) -> tuple[Run, bool]:
    """The run, and whether it has newly taken to safe steps."""
    run, is_damped = _stable(trainer, start, streams)
    n_visits = trainer.max_epochs * trainer.data.samples.n_learned
    is_judged = trainer.max_epochs > 1 and n_visits > FIRST_ROWS  # one pass has chosen its start
    if is_judged and (
        start_in_place := better_start(trainer.data, trainer.rule, start, run, trainer.team)
    ):
        second, second_is_damped = _stable(trainer, start_in_place, streams)
        if np.less(_losses(trainer, second), CLEAR_GAIN * np.array(_losses(trainer, run))).any():
            return second, second_is_damped
    return run, is_damped


def _stable(trainer: Trainer, start: SGDState, streams: bool) -> tuple[Run, bool]:
    rule = trainer.rule
    if start.safe_from:  # an earlier batch diverged; this one has its own scale
        start = (
            _damped(trainer, start, np.flatnonzero(start.models.scalars[:, DAMPING]).tolist())
            or start
        )
    run = trainer.run(start)
    if not run.finite:
        trainer.data.matrix.require_finite()
    restarted = False
    if (rule.curvature or rule.schedule == PA2) and run.n_epochs:
        losses = _losses(trainer, run)
        limit = _limit(trainer, run.state, streams)
        suspects = [k for k, loss in enumerate(losses) if not loss <= limit]
        if suspects and (safe_start := _damped(trainer, start, suspects)):
            safe = trainer.run(safe_start)
            safe_losses = _losses(trainer, safe)
            # A run that is merely slow, or has far to go, gains nothing from shorter steps.
            if restarted := any(not losses[k] <= SUSPECT_RATIO * safe_losses[k] for k in suspects):
                safe.state.zero_loss, safe.state.n_seen = run.state.zero_loss, run.state.n_seen
                run = safe
    if not run.finite:
        raise _overflow()
    return run, restarted and not start.safe_from


def _losses(trainer: Trainer, run: Run) -> list[float]:
    poisons = run.state.models.scalars[:, POISON].tolist()
    return [
        trainer.data.loss(trainer.rule, k, run.coef[k], intercept, trainer.team) + poisons[k]
        for k, intercept in enumerate(run.intercept.tolist())
    ]


def _limit(trainer: Trainer, state: SGDState, streams: bool) -> float:
    """The loss above which a model is suspect. Adds these rows to the state's running sums."""
    data, rule, team = trainer.data, trainer.rule, trainer.team
    samples, n_rows = data.samples, data.samples.n_learned
    baseline = data.loss(rule, 0, ABSENT, 0.0, team)  # the same for every class
    state.zero_loss += baseline
    state.n_seen += n_rows
    ratio = SUSPECT_RATIO
    if streams and n_rows < MANY_ROWS:
        baseline = max(baseline, state.zero_loss * n_rows / state.n_seen)
        ratio += ONE_ROW_RATIO / n_rows**2
    elif rule.intercept_rate and not rule.classifies:
        mean = float(np.average(samples.target, weights=samples.weight))
        baseline = data.loss(rule, 0, ABSENT, mean, team)
    return ratio * baseline


def _damped(trainer: Trainer, start: SGDState, models: list[int]) -> SGDState | None:
    """`start` with safe steps for those models; None if no step could overshoot anyway."""
    matrix, samples, rule = trainer.data.matrix, trainer.data.samples, start.adjusted(trainer.rule)
    norms = np.empty(matrix.n_rows)
    trainer.team.over_rows(
        lambda *span: squared_norms(matrix.rows, norms, *span), matrix.n_rows, matrix.work
    )
    if not np.isfinite(norms).all():
        matrix.require_finite()
        raise _overflow()
    weight: Floats | float = 1.0 if samples.weight is ABSENT else samples.weight
    safe_from = start.safe_from or trainer.t
    step = (
        1 / (norms + 0.5 / rule.eta0)
        if rule.schedule == PA2
        else step_at(rule, safe_from) * rule.curvature
    )
    # A step multiplies a residual by 1 - reach.
    reach = step * weight * (norms + rule.intercept_rate)
    if reach.max() <= 1 and not start.safe_from:
        return None
    state = start.copy_for(rule, align=False)
    state.safe_from = safe_from
    # The kernel's cap deals with unusual rows, so the schedule need only suit a typical one.
    typical = float(np.median(reach[reach > 0])) if rule.curvature and reach.any() else 1.0
    state.models.scalars[models, DAMPING] = 1 / max(1.0, typical)
    return state


def _overflow() -> ValueError:
    return ValueError(
        "Training overflowed: X, y or the weights are too large for floating point. "
        "Scale them, for example with StandardScaler."
    )
