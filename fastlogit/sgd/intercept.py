"""Where an intercept starts: at zero, as in scikit-learn, if it can get from there.

docs/sgd.md gives the rule. Adagrad places its own intercept.
"""

import math
from dataclasses import replace

import numpy as np

from fastlogit.data.threads import Team
from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.kernels.sgd.epochs import slope_at, step_at
from fastlogit.kernels.sgd.losses import LOG_LOSS
from fastlogit.kernels.sgd.step import ADAGRAD, INTERCEPT, Rule
from fastlogit.model.linear import evaluate
from fastlogit.sgd.data import SGDData
from fastlogit.sgd.epochs import Run
from fastlogit.sgd.state import SGDState

SAMPLE_ROWS = 500  # their centre is good to a twentieth of a standard deviation
# In mean absolute deviations of the target.
CONVERGED_BIAS = 0.25  # costs 0.04 of R²
LARGE_BIAS = 1.25  # costs all of it
LARGE_ERROR = math.sqrt(2)  # twice a constant's, in squares
RARE = 0.1  # a share of the rows whose log-odds are over 2 from zero

FIRST_ROWS = 50  # no run is judged sooner, and a single pass is judged then
MANY_STEPS = 5000.0


def follows_targets(rule: Rule) -> bool:
    """Whether the intercept has to travel to wherever the targets are."""
    return bool(rule.intercept_rate) and not rule.classifies and rule.schedule != ADAGRAD


def better_start(
    data: SGDData, rule: Rule, start: SGDState, run: Run, team: Team
) -> SGDState | None:
    """`start` with the intercepts in place, if they lagged in the run from it."""
    if follows_targets(rule):
        return _amid_targets(data, rule, start, run)
    if rule.loss == LOG_LOSS and 0 < rule.intercept_rate < 1:
        return _at_log_odds(data, rule, start, run, team)
    return None


def _amid_targets(data: SGDData, rule: Rule, start: SGDState, run: Run) -> SGDState | None:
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


def _at_log_odds(
    data: SGDData, rule: Rule, start: SGDState, run: Run, team: Team
) -> SGDState | None:
    """For very rare or very common classes that ended worse than their constant."""
    samples, first = data.samples, data.first_class
    counts = np.bincount(samples.target.astype(np.intp), samples.weight, first + len(run.coef))
    state = None
    for k, count in enumerate(counts[first:].tolist()):
        rest = float(counts.sum()) - count
        if 0 < min(count, rest) < RARE * (count + rest):
            constant = count * math.log1p(rest / count) + rest * math.log1p(count / rest)
            if data.loss(rule, k, run.coef[k], run.intercept[k], team) > constant:
                state = state or start.copy_for(rule, align=False)
                state.models.scalars[k, INTERCEPT] = math.log(count / rest)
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
    speed = step_at(rule, MANY_STEPS) * rule.intercept_rate * abs(slope_at(rule, distance, 0.0))
    # An iterate forgets its start exponentially at best, and an average as 1 / t.
    ratio = distance / spread if spread else 100.0  # with equal targets, to within 1%
    lifetimes = ratio if rule.average_from < math.inf else max(1.0, math.log(ratio))
    return MANY_STEPS * speed >= lifetimes * distance


def _centred(start: SGDState, rule: Rule, shift: float) -> SGDState:
    state = start.copy_for(rule, align=False)
    state.models.scalars[:, INTERCEPT] += shift
    state.is_centred = True
    return state
