"""Standard errors and likelihoods of a fitted model."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from fastlogit.data.blocks import Block
from fastlogit.data.matrix import Matrix
from fastlogit.kernels.language import ABSENT, Floats
from fastlogit.kernels.predict import SOFTMAX
from fastlogit.model.linear import evaluate
from fastlogit.training.logistic import gram
from fastlogit.training.logistic.design import Design
from fastlogit.training.logistic.fit import Problem, fit
from fastlogit.training.logistic.objective import LogisticObjective
from fastlogit.training.logistic.solve import DEFAULTS

# A column is aliased if the ones before it leave less than this share of its square unexplained.
ALIASED, ALIASED_IN_FLOAT32 = 1e-12, 1e-10
UNDETERMINED = 50  # under separation: a standard error, over what it would be at even odds
FAR_FROM_OPTIMUM = 0.01  # the squared Newton decrement: a tenth of a standard error


class Estimates(NamedTuple):
    """A row for each class but the reference, the intercept last. NaN marks what is aliased."""

    coef: Floats
    std_err: Floats
    is_at_optimum: bool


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
        null = -unpenalised(empty).at(empty.from_coef(best)).value
    return -objective.at(design.from_coef(coef)).value, null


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
    is_separated: bool,
) -> Estimates:
    """With `weight_power`, sandwich errors in which each row's score counts by weight to it."""
    design, n_models, size = objective.design, objective.n_models, objective.design.size
    x = design.from_coef(coef)
    (hessian,) = objective.loss_hessian(x)
    # Separated rows have lost their curvature, yet still count in what is aliased.
    (even,) = objective.loss_hessian(np.zeros_like(x)) if is_separated else (hessian,)
    own = even.reshape(n_models, size, n_models, size).trace(axis1=0, axis2=2)
    kept = _independent(own, ALIASED_IN_FLOAT32 if design.shape.is_single else ALIASED)
    others = [k for k in range(n_models) if n_models == 1 or k != reference]
    chosen = (np.array(others)[:, None] * size + kept).ravel()

    # What the fit gave to aliased columns goes to those that they are made of.
    table = against(x.reshape(n_models, size), reference)
    aliased = np.setdiff1d(np.arange(size), kept)
    table[:, kept] += (
        table[:, aliased] @ (_inverse(own[np.ix_(kept, kept)]) @ own[np.ix_(kept, aliased)]).T
    )
    table[:, aliased] = 0

    covariance = _inverse(hessian[np.ix_(chosen, chosen)])
    gradient = objective.at(x).gradient[chosen]
    is_at_optimum = gradient @ covariance @ gradient <= FAR_FROM_OPTIMUM * design.mean_weight
    to_units = block_diag(*[design.to_coef(np.eye(size)[kept].ravel()).T] * len(others))

    def errors(covariance: Floats) -> Floats:
        return np.sqrt(np.abs(((to_units @ covariance) * to_units).sum(axis=1))).reshape(-1, size)

    std_err = errors(covariance)
    undetermined = is_separated and std_err > UNDETERMINED * errors(
        _inverse(even[np.ix_(chosen, chosen)])
    )
    if weight_power:
        request = gram.Request(
            objective.model(x),
            design.standard,
            [np.arange(size)] * n_models,
            True,
            True,
            math.inf,
            None,
        )
        meat = design.source.sum(_score_gram, request, weight_power)
        std_err = errors(covariance @ meat[np.ix_(chosen, chosen)] @ covariance)
    std_err = np.where(undetermined, np.nan, std_err)
    coef = design.to_coef(table.ravel())
    coef[:, aliased] = std_err[:, aliased] = np.nan
    return Estimates(coef, std_err, bool(is_at_optimum))


def against(table: Floats, reference: int) -> Floats:
    """Each other class's row less the reference's. A single row is class 1 against class 0."""
    if len(table) == 1:
        return table * (1 - 2 * reference)
    return np.delete(table - table[reference], reference, axis=0)


def _independent(matrix: Floats, least_share: float) -> np.ndarray:
    """The intercept, and each column in turn that adds to those before it; sorted."""
    size = len(matrix)
    factor, kept = np.zeros((size, size)), list[int]()
    for j in [size - 1, *range(size - 1)]:
        rest = matrix[j] - factor[: len(kept), j] @ factor[: len(kept)]
        if rest[j] > least_share * matrix[j, j] > 0:
            factor[len(kept)] = rest / math.sqrt(rest[j])
            kept.append(j)
    return np.array(sorted(kept), np.int64)


def _inverse(matrix: Floats) -> Floats:
    unit = np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(matrix / unit / unit[:, None])
    return (vectors / np.maximum(values, 1e-16)) @ vectors.T / unit / unit[:, None]


def _score_gram(block: Block, request: gram.Request, weight_power: int) -> Floats:
    coef, n_rows = request.model.coef, block.matrix.n_rows
    residuals = evaluate(
        block.matrix, coef[:, :-1], coef[:, -1], SOFTMAX, False, block.team.size, block.offset
    )
    residuals[np.arange(n_rows), block.target.astype(np.intp)] -= 1
    factors = residuals.T[-len(coef) :] * block.weights() ** (weight_power / 2)
    return gram.outer(block, request, np.arange(n_rows), factors, request.columns)
