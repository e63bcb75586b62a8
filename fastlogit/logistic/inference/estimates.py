"""Standard errors and likelihoods of a fitted model."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import qr

from fastlogit.data.blocks import Block
from fastlogit.data.matrix import Matrix
from fastlogit.data.shares import Expanded
from fastlogit.kernels.linear.predict import SOFTMAX
from fastlogit.kernels.runtime.language import ABSENT, Floats, Ints
from fastlogit.logistic.design import Design
from fastlogit.logistic.fit import Problem, fit
from fastlogit.logistic.hessians import gram
from fastlogit.logistic.inference import aliasing, overlap, separation
from fastlogit.logistic.inference.separation import Separation
from fastlogit.logistic.objective import LogisticObjective
from fastlogit.logistic.solve import DEFAULTS
from fastlogit.model.linear import evaluate
from fastlogit.solvers.penalty import Penalty

FAR_FROM_OPTIMUM = 0.01  # the squared Newton decrement: a tenth of a standard error
CLEARLY_INDEPENDENT = 1e6  # an inflation of variances, under which no column can be aliased
VANISHING_MARGIN, LONGEST_MOVE = 40, 1e6  # exp(-40) is lost in rounding; so are digits of x


class Estimates(NamedTuple):
    """A row for each class but the reference, the intercept last.

    NaN marks what is aliased or has no finite estimate.
    """

    coef: Floats
    std_err: Floats
    is_at_optimum: bool
    aliased: Ints  # columns
    separation: Separation | None


def likelihoods(objective: LogisticObjective, coef: Floats) -> tuple[float, float]:
    """The log-likelihood, and that of intercepts and any offsets alone."""
    design = objective.design
    totals = design.class_totals[design.class_totals > 0]
    null = float(totals @ np.log(totals / totals.sum()))
    block = design.source
    if isinstance(block, Block) and block.offset is not ABSENT:
        problem = Problem(design.n_classes)
        empty = problem.design(
            dataclasses.replace(block, matrix=Matrix(np.zeros((design.shape.n_rows, 1))))
        )
        best = fit(empty, problem, problem.penalty(1, 1.0, 0.0), DEFAULTS).coef
        null = -unpenalised(empty).value_of(best)
    return -objective.value_of(coef), null


def unpenalised(design: Design) -> LogisticObjective:
    problem = Problem(design.n_classes)
    return LogisticObjective(
        design, problem.penalty(design.size - 1, math.inf, 0.0), problem.positives[0]
    )


def estimates(
    objective: LogisticObjective,
    coef: Floats,
    reference: int,
    weight_power: int | None,
    may_separate: bool,
    is_held: Any,
) -> Estimates:
    """With `weight_power`, sandwich errors in which each row's score counts by weight to it.

    Under separation these are the estimates of the limiting model, in which the separated rows
    are fitted exactly and the others determine what they can. Coefficients that a bound holds
    (`is_held`) count as known.
    """
    design, n_models, size = objective.design, objective.n_models, objective.design.size
    is_varied = ~is_held
    if n_models > 1:  # only differences count, so a column that no bound pins needs a reference
        is_varied[reference] &= is_held.any(axis=0)
    every, fitted = np.arange(objective.size), design.from_coef(coef)
    point = objective.at(fitted)
    (hessian,) = point.hessian.matrices()

    def step_in(chosen: Ints) -> overlap.NewtonStep:
        return overlap.newton_step(point.hessian, hessian, every, point.gradient, chosen)

    table, is_kept = fitted.reshape(n_models, size).copy(), design.inverse_scale != 0
    is_free = ~is_held.any(axis=0)
    kept = np.flatnonzero(is_kept & is_free)
    newton = step_in(chosen := np.flatnonzero(is_varied & is_kept))
    if not newton.inflation < CLEARLY_INDEPENDENT:
        kept, made_of = aliasing.independent_columns(design, is_free)
        is_kept = np.isin(np.arange(size), kept) | ~is_free
        # What the fit gave to aliased columns goes to those that they are made of.
        table[:, kept] += table[:, ~is_kept] @ made_of
        table[:, ~is_kept] = 0
        newton = step_in(chosen := np.flatnonzero(is_varied & is_kept))

    found, is_missing = None, np.zeros((max(1, n_models - 1), size), bool) | ~is_kept
    if may_separate or not newton.proves_overlap():
        if found := _separation(design, table.ravel(), is_kept & is_free):
            move = min(VANISHING_MARGIN, LONGEST_MOVE / np.abs(found.direction).max())
            point = objective.at(fitted + move * found.direction.ravel())
            (hessian,) = point.hessian.matrices()
        basis = _flat_directions(design, found, kept, reference)
        if (flat := np.concatenate(basis[:, kept])).size:
            # Holding one coordinate for each of them changes nothing that has an estimate.
            chosen = chosen[np.sort(qr(flat.T, mode="r", pivoting=True)[1][flat.shape[1] :])]
            newton = step_in(chosen)
        is_missing |= _moved_by(basis, design)

    covariance = newton.covariance
    if not is_kept[:-1].all():  # the fit may have used what rounding left of aliased columns
        table.ravel()[chosen] += covariance @ (hessian @ (fitted - table.ravel()))[chosen]
    if weight_power:
        columns = [np.arange(size)] * n_models
        request = gram.Request(design.standard, columns, True, True, math.inf, None)
        rows = Expanded(design.source)
        meat = rows.sum(_score_gram, point.hessian.model.coef, request, weight_power)
        covariance = covariance @ meat[np.ix_(chosen, chosen)] @ covariance
    coef = design.to_coef(against(table, reference).ravel())
    std_err = _standard_errors(design, covariance, chosen, n_models, reference)
    std_err[np.isnan(against(np.where(is_held, np.nan, 0), reference))] = np.nan
    coef[is_missing] = std_err[is_missing] = np.nan
    is_at_optimum = newton.decrement <= FAR_FROM_OPTIMUM * design.mean_weight
    return Estimates(coef, std_err, is_at_optimum, np.flatnonzero(~is_kept), found)


def against(table: Floats, reference: int) -> Floats:
    """Each other class's row less the reference's. A single row is class 1 against class 0."""
    if len(table) == 1:
        return table * (1 - 2 * reference)
    return np.delete(table - table[reference], reference, axis=0)


def lacks_estimate(design: Design, coef: Floats, is_free: Any, reference: int) -> Any:
    """For a fit that penalises the other columns: where `against` has no finite value."""
    # Centring moves the intercept, which a penalty may forbid.
    design = Design(design.source, design.n_classes, design.fit_intercept, bool(is_free[-1]))
    found = _separation(design, design.from_coef(coef), is_free)
    return _moved_by(_flat_directions(design, found, np.flatnonzero(is_free), reference), design)


def _separation(design: Design, x: Floats, is_free: Any) -> Separation | None:
    plain = unpenalised(design)
    penalty = Penalty(np.zeros(design.size), np.where(is_free, 0.0, 1.0))
    return separation.find(LogisticObjective(design, penalty, plain.positive), x, exhaustive=True)


def _flat_directions(design: Design, found: Separation | None, free: Ints, reference: int) -> Any:
    """By class, column and direction: a basis of those in which the likelihood has no maximum.

    Besides separation, that is every free coefficient of a class without weight.
    """
    n_models, size = Problem(design.n_classes).n_models, design.size
    basis = found.space.toarray() if found else np.zeros((n_models * size, 0))
    for k in np.flatnonzero(design.class_totals == 0) if design.fit_intercept else ():
        basis = np.c_[basis, np.eye(len(basis), size, -int(k) * size)[:, free]]
    table = basis.reshape(n_models, size, -1)
    flat = against(table, reference)
    return flat * (np.abs(flat) > separation.NEGLIGIBLE * np.abs(table).max(axis=0))


def _moved_by(basis: Any, design: Design) -> Any:
    """Which coefficients change along some direction."""
    is_moved = basis.any(axis=2)
    factors = _intercept_of(design)
    is_moved[:, -1] = (
        np.abs(factors @ basis) > separation.NEGLIGIBLE * (np.abs(factors) @ np.abs(basis))
    ).any(axis=1)
    return is_moved


def _standard_errors(
    design: Design, covariance: Floats, chosen: Ints, n_models: int, reference: int
) -> Floats:
    """Of `against`, in X's units, from the covariance of the `chosen` coordinates of x."""
    models, columns = np.divmod(chosen, design.size)
    signs = against(1.0 * (models == np.arange(n_models)[:, None]), reference)
    variances = np.zeros((len(signs), design.size))
    for line, own in zip(variances, signs, strict=True):
        some = np.flatnonzero(own)
        square, places = (
            covariance[np.ix_(some, some)] * np.outer(own[some], own[some]),
            columns[some],
        )
        line += np.bincount(places, (square * (places == places[:, None])).sum(axis=1), len(line))
        line[-1] = (factors := _intercept_of(design)[places]) @ square @ factors
    return np.sqrt(np.abs(variances)) * design.inverse_scale


def _intercept_of(design: Design) -> Floats:
    """The intercept as a combination of one model's x. It absorbs the centres."""
    factors = -design.centre * design.inverse_scale
    factors[-1] = 1
    return factors


def _score_gram(block: Block, coef: Floats, request: gram.Request, weight_power: int) -> Floats:
    n_rows = block.matrix.n_rows
    residuals = evaluate(
        block.matrix, coef[:, :-1], coef[:, -1], SOFTMAX, False, block.team.size, block.offset
    )
    residuals[np.arange(n_rows), block.target.astype(np.intp)] -= 1
    factors = residuals.T[-len(coef) :] * block.weights() ** (weight_power / 2)
    return gram.outer(block, request, np.arange(n_rows), factors, request.columns)
