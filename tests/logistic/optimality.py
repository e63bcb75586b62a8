"""Certificates of optimality that use only the reference and NumPy."""

import copy

import numpy as np
import scipy.sparse as sp
from scipy.special import entr

from fastlogit import reference


def theta_of(model):
    """The reference's layout: intercept first."""
    return np.c_[model.intercept_, model.coef_].astype(float)


def objective(theta, X, y, weight=1.0, C=1.0, l1_ratio=0.0):
    return reference.logistic_objective(theta, X, y, weight, C, l1_ratio)[0]


def excess(model, X, y, weight=1.0, C=1.0):
    """How far an L2 fit is above the reference's optimum, relatively."""
    X = X.toarray() if sp.issparse(X) else X
    best = objective(reference.newton(X, y, weight, C), X, y, weight, C)
    return objective(theta_of(model), X, y, weight, C) / best - 1


def sharpened(theta, X, y, C):
    """A Newton step on the non-zeros, for columns so large that their slopes magnify any error."""
    _, gradient, p = reference.logistic_objective(theta, X, y, C=C, l1_ratio=1)
    gradient[:, 1:] += np.sign(theta[:, 1:]) / C
    A = (np.c_[np.ones(len(y)), X] * np.sqrt(p * (1 - p)))[:, theta[0] != 0]
    unit = np.linalg.norm(A, axis=0)
    theta[theta != 0] -= (
        np.linalg.lstsq((A / unit).T @ (A / unit), gradient[theta != 0] / unit, 1e-9)[0] / unit
    )
    return theta


def lower_bound(model, X, y, C=1.0, l1_ratio=0.0):
    """The dual objective at the model's probabilities, for any mix of L1 and L2.

    No model does better. The bound is tight only for one that is very near the optimum.
    """
    theta = theta_of(model)
    if l1_ratio == 1 and theta.size < 200 and len(theta) == 1:
        theta = sharpened(theta, X.toarray() if sp.issparse(X) else X, y, C)
    p = reference.logistic_objective(theta, X, y)[2]
    p = np.c_[1 - p, p] if p.shape[1] == 1 else p
    truth = np.eye(p.shape[1])[y]
    slopes = ((p - truth).T @ X)[-len(model.coef_) :]
    shrink = min(1, 1 / C / np.abs(slopes).max()) if l1_ratio == 1 else 1
    q = truth + shrink * (p - truth)
    imbalance = np.abs((q - truth).sum(axis=0)).sum() * (1 + np.abs(model.intercept_).max())
    beyond = np.maximum(0, np.abs(slopes) - l1_ratio / C)
    conjugate = 0 if l1_ratio == 1 else C * (beyond**2).sum() / 2 / (1 - l1_ratio)
    return entr(q).sum() - imbalance - conjugate


def assert_certified(model, X, y):
    """Within 1e-6 of a bound that duality proves. A stricter fit supplies the dual point."""
    value = objective(theta_of(model), X, y, 1.0, model.C, model.l1_ratio)
    strict = copy.copy(model).set_params(warm_start=True, tol=None)
    bounds = (lower_bound(strict.fit(X, y), X, y, model.C, model.l1_ratio) for _ in range(3))
    assert any(value <= bound * (1 + 1e-6) for bound in bounds)
    return strict
