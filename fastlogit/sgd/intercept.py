"""Where an intercept starts: at zero, as in scikit-learn, if it can get from there.

docs/sgd.md gives the rule. Adagrad places its own intercept.
"""

import math
from dataclasses import replace

import numpy as np

from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.kernels.sgd.losses import LOG_LOSS, slope_at
from fastlogit.kernels.sgd.models import INTERCEPT
from fastlogit.kernels.sgd.rule import ADAGRAD, Rule, step_at
from fastlogit.model.linear import evaluate
from fastlogit.sgd.data import SGDData, is_joint
from fastlogit.sgd.epochs import SGDResult
from fastlogit.sgd.state import SGDState

SAMPLE_ROWS = 500  # their centre is good to a twentieth of a standard deviation
# An intercept lags if the residuals pass these, in mean absolute deviations of the target.
CONVERGED_BIAS = 0.25  # their centre, in a run with a tol; this much costs 0.04 of R²
LARGE_BIAS = 1.25  # their centre, in any other run; this much brings R² to 0
LARGE_ERROR = math.sqrt(2)  # their mean size; this much is twice a constant's squared error
RARE = 0.1  # a share of the rows whose log-odds are over 2 from zero

FIRST_ROWS = 50  # no run is judged sooner, and a single pass is judged then
MANY_STEPS = 5000.0  # a single pass starts at zero if its intercept can arrive in so many rows


def follows_targets(rule: Rule) -> bool:
    """Whether the intercept has to travel to wherever the targets are."""
    return bool(rule.intercept_rate) and not rule.classifies and rule.update != ADAGRAD


def better_start(data: SGDData, rule: Rule, start: SGDState, run: SGDResult) -> SGDState | None:
    """`start` with the intercepts in place, if they lagged in the run from it."""
    if follows_targets(rule):
        return _amid_targets(data, rule, start, run)
    if rule.loss == LOG_LOSS and 0 < rule.intercept_rate < 1:
        place = _at_log_shares if is_joint(rule, len(run.coef)) else _at_log_odds
        return place(data, rule, start, run)
    return None


def _amid_targets(data: SGDData, rule: Rule, start: SGDState, run: SGDResult) -> SGDState | None:
    """Judges by evenly spaced rows, to spare a pass over them all."""
    samples, n_rows = data.samples, data.samples.n_rows
    step = -(-samples.n_learned // SAMPLE_ROWS)
    if samples.weight is ABSENT:
        picks = np.arange(0, n_rows, step)
        share = np.full(len(picks), 1 / len(picks))
    else:
        picks = np.flatnonzero(samples.weight)[::step]
        share = samples.weight[picks] / samples.weight[picks].sum()
    matrix = data.matrix if len(picks) == n_rows else data.matrix.take(picks)
    target = samples.target[picks]

    def residuals(coef: Floats, intercept: Floats) -> Floats:
        return target - evaluate(matrix, coef, intercept, n_jobs=1)[:, 0]

    def centre(values: Floats) -> float:
        """The mean under a squared loss, else the median."""
        if rule.curvature:
            return float(share @ values)
        order = values.argsort()
        return float(values[order[share[order].cumsum().searchsorted(0.5)]])

    errors, spread = residuals(run.coef, run.intercept), share @ np.abs(target - centre(target))
    bias = CONVERGED_BIAS if rule.tol > -math.inf else LARGE_BIAS
    if abs(centre(errors)) <= bias * spread and share @ np.abs(errors) <= LARGE_ERROR * spread:
        return None
    return _centred(start, rule, centre(residuals(*start.read()[:2])))


def _at_log_odds(data: SGDData, rule: Rule, start: SGDState, run: SGDResult) -> SGDState | None:
    """For very rare or very common classes that ended worse than their constant."""
    samples, first = data.samples, data.samples.first_class
    counts = np.bincount(samples.target.astype(np.intp), samples.weight, first + len(run.coef))
    state = None
    for k, count in enumerate(counts[first:].tolist()):
        rest = float(counts.sum()) - count
        if 0 < min(count, rest) < RARE * (count + rest):
            constant = count * math.log1p(rest / count) + rest * math.log1p(count / rest)
            if data.loss(rule, k, run.coef[k], run.intercept[k]) > constant:
                state = state or start.copy_for(rule)
                state.models.scalars[k, INTERCEPT] = math.log(count / rest)
    return state


def _at_log_shares(data: SGDData, rule: Rule, start: SGDState, run: SGDResult) -> SGDState | None:
    """Likewise for a softmax, as a whole. A class without rows starts with the rarest."""
    counts = np.bincount(data.samples.target.astype(np.intp), data.samples.weight, len(run.coef))
    logs = np.log(np.maximum(counts, counts[counts > 0].min()) / counts.sum())
    if logs.min() >= math.log(RARE) or sum(data.losses(rule, *run[:2])) <= -counts @ logs:
        return None
    state = start.copy_for(rule)
    state.models.scalars[:, INTERCEPT] = logs - logs.mean()
    return state


def start_of_pass(
    start: SGDState, rule: Rule, target: Floats, weight: Floats, t: float
) -> tuple[SGDState, Floats, float]:
    """The state, weights and t with which a single pass from zero takes its next batch.

    The choice rests on the first targets alone, and drops what those rows taught, so that it is
    the same wherever the batches end.
    """
    if start.first_targets is None or not follows_targets(rule):
        return start, weight, t
    rows = np.arange(len(target)) if weight is ABSENT else np.flatnonzero(weight)
    n_wanted = FIRST_ROWS - len(start.first_targets)
    first = np.concatenate([start.first_targets, target[rows[:n_wanted]]])
    start = replace(start, first_targets=first if len(rows) <= n_wanted else None)
    if start.first_targets is not None:
        return start, weight, t
    low, median, high = np.sort(first)[[FIRST_ROWS // 10, FIRST_ROWS // 2, -1 - FIRST_ROWS // 10]]
    if _arrives(rule, abs(median), high - low):
        return start, weight, t
    weight = np.ones(len(target)) if weight is ABSENT else weight.copy()
    weight[rows[:n_wanted]] = 0
    zero = SGDState.starting_at(np.zeros((1, start.n_features)), 0.0)
    return _centred(zero, rule, median), weight, FIRST_ROWS + 1.0


def _arrives(rule: Rule, distance: float, spread: float) -> bool:
    """Whether an intercept comes within `spread` of the targets in MANY_STEPS rows."""
    if distance <= spread:
        return True
    slope = slope_at(rule.loss, distance, 0.0, rule.epsilon)
    speed = step_at(rule, MANY_STEPS) * rule.intercept_rate * abs(slope)
    # An iterate forgets its start exponentially at best, and an average as 1 / t.
    ratio = distance / spread if spread else 100.0  # with equal targets, to within 1%
    time_constants = ratio if rule.average_from < math.inf else max(1.0, math.log(ratio))
    return MANY_STEPS * speed >= time_constants * distance


def _centred(start: SGDState, rule: Rule, shift: float) -> SGDState:
    state = start.copy_for(rule)
    state.models.scalars[:, INTERCEPT] += shift
    state.is_centred = True
    return state
