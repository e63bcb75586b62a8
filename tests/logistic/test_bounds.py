"""Bounds on coefficients, against the reference, SciPy, glum and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import expit, softmax

import fastlogit
from fastlogit import LogisticRegression, LogisticRegressionCV, logistic_path, reference
from tests.datasets import assert_close, classification
from tests.logistic.optimality import objective, theta_of

INF = np.inf
LOWER = np.array([0, -INF, 0.3, -0.1, -INF, -0.7, 0.2, 0])
UPPER = np.array([INF, 0, INF, 0.1, INF, -0.25, 0.2, INF])
BOUNDS = {"lower_bounds": LOWER, "upper_bounds": UPPER}


def assert_within(coef, lower=LOWER, upper=UPPER):
    assert (lower <= coef).all() and (coef <= upper).all()


@pytest.mark.usefixtures("either_solver")
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("C", "l1_ratio"), [(1, 0), (0.1, 1), (0.2, 0.5), (INF, 0)])
def test_a_fit_matches_the_reference(storage, classes, C, l1_ratio):
    X, y = classification(300, 8, classes, zeros=0.3)
    weight = np.random.default_rng(0).exponential(size=300)
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, **BOUNDS).fit(storage(X), y, weight)
    want = reference.proximal_gradient(X, y, weight, C, l1_ratio, bounds=(LOWER, UPPER))
    ours, theirs = (objective(t, X, y, weight, C, l1_ratio) for t in (theta_of(model), want))
    assert_within(model.coef_)
    assert ours == pytest.approx(theirs, 1e-9)
    if classes == 2:
        assert_close(theta_of(model), want, 1e-5)
        np.testing.assert_array_equal(model.coef_ == LOWER, want[:, 1:] == LOWER)


def test_a_fit_matches_glum():
    glum = pytest.importorskip("glum")
    X, y = classification(500, 8)
    X = X * np.geomspace(0.1, 10, 8) + 3
    # glum strays outside bounds that exclude 0.
    bounds = {"lower_bounds": np.minimum(LOWER, 0), "upper_bounds": np.maximum(UPPER, 0)}
    peer = glum.GeneralizedLinearRegressor(
        family="binomial", alpha=1 / 500, l1_ratio=0.5, gradient_tol=1e-10, **bounds
    ).fit(X, y)
    model = LogisticRegression(l1_ratio=0.5, **bounds).fit(X, y)
    assert_close(model.coef_[0], peer.coef_, 1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_wide_and_unscaled_problems_match_scipy(seed):
    rng = np.random.default_rng(seed)
    X, y = classification(
        rng.choice([60, 900]), rng.choice([5, 400]), 2, seed, rng.choice([0, 0.97])
    )
    scales, d = 10.0 ** rng.integers(-2, 3, X.shape[1]), X.shape[1]
    lower = rng.choice([-INF, -0.3, 0, 0.01], d) / scales
    upper = np.maximum(lower, rng.choice([INF, 0.3, 0], d) / scales)
    given = X * scales
    model = LogisticRegression(lower_bounds=lower, upper_bounds=upper, penalty_factor=scales**2)
    model.fit(sp.csr_array(given) if seed % 2 else given, y)

    def value_and_slopes(theta):
        value, gradient, _ = reference.logistic_objective(theta[None], X, y, C=1.0)
        return value, gradient[0]

    limits = [(-INF, INF), *zip(lower * scales, upper * scales, strict=True)]
    start = np.clip(0, *np.transpose(limits))
    best = minimize(value_and_slopes, start, jac=True, bounds=limits, tol=1e-14)
    assert_within(model.coef_, lower, upper)
    ours = value_and_slopes(np.r_[model.intercept_, model.coef_[0] * scales])[0]
    assert ours == pytest.approx(best.fun, 1e-8)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_paths_folds_dask_and_float32_keep_to_them(l1_ratio):
    da = pytest.importorskip("dask.array")
    X, y = classification(400, 8)
    path = logistic_path(X, y, 12, l1_ratio=l1_ratio, **BOUNDS)
    for C, coef in zip(path.Cs, path.coef, strict=True):
        cold = LogisticRegression(C=C, l1_ratio=l1_ratio, **BOUNDS)
        assert_close(coef, cold.fit(X, y).coef_, 1e-6)
    assert_close(cold.fit(da.from_array(X, (100, 8)), da.from_array(y, 100)).coef_, coef, 1e-5)
    assert_within(cold.coef_)
    assert_within(cold.fit(X.astype(np.float32), y).coef_)
    for refit in True, False:
        search = LogisticRegressionCV(Cs=4, l1_ratios=[l1_ratio], refit=refit, **BOUNDS).fit(X, y)
        assert_within(search.coef_)


def test_an_unused_column_gets_the_nearest_value_to_zero():
    X, y = classification(100, 3000, zeros=0.999)
    model = LogisticRegression(lower_bounds=0.01).fit(sp.csr_array(X), y)
    assert (model.coef_[0, ~X.any(axis=0)] == 0.01).all()


def test_a_class_without_weight_leaves_the_softmax_of_the_others():
    X, y = classification(300, 8, 3)
    model = LogisticRegression(**BOUNDS).fit(X, y, y != 1)
    kept = np.flatnonzero(y != 1)

    def value(flat):
        w = flat.reshape(2, 9)
        p = softmax(X[kept] @ w[:, 1:].T + w[:, 0], axis=1)
        return (w[:, 1:] ** 2).sum() / 2 - np.log(p[np.arange(len(kept)), y[kept] // 2]).sum()

    limits = [(-INF, INF), *zip(LOWER, UPPER, strict=True)] * 2
    best = minimize(value, np.clip(0, *np.transpose(limits)), bounds=limits, tol=1e-13)
    assert_within(model.coef_)
    assert value(theta_of(model)[[0, 2]]) == pytest.approx(best.fun, 1e-8)


def test_only_separation_that_the_bounds_allow_is_reported():
    X, y = classification(200, 3)
    X[:, 0] = (y == 1) & (np.arange(200) < 30)
    for bounds in {"upper_bounds": [5, INF, INF]}, {"lower_bounds": -9, "upper_bounds": 60}:
        assert not LogisticRegression(C=INF, **bounds).fit(X, y).separating_columns_
    with pytest.warns(UserWarning, match="Separation: x0 "):
        LogisticRegression(C=INF, lower_bounds=[0, -INF, -INF]).fit(X, y)


@pytest.mark.parametrize("bounds", [{"upper_bounds": 0}, {"lower_bounds": -1}])
def test_one_bound_does_not_hide_the_separation_of_a_softmax(bounds):
    X, y = classification(300, 3, 3)
    X[:, 0] = (y == 1) & (np.arange(300) < 60)
    with pytest.warns(UserWarning, match="Separation: x0 "):
        LogisticRegression(C=INF, **bounds).fit(X, y)


def test_a_coefficient_at_its_bound_gets_no_test():
    api = pytest.importorskip("statsmodels.api")
    rng = np.random.default_rng(0)
    X = rng.normal(2, size=(800, 3))
    y = rng.random(800) < expit(X @ [1, -1, 0.5] - 1)
    model = LogisticRegression(C=INF, lower_bounds=[0, -0.5, 0]).fit(X, y)
    summary = model.summary(X, y)
    want = api.Logit(y, api.add_constant(X[:, [0, 2]]), offset=-0.5 * X[:, 1]).fit(disp=0)
    assert summary.coef[2] == -0.5 and np.isnan(summary.std_err[2])
    assert_close(np.delete(summary.std_err, 2), want.bse, 1e-7)
    assert summary.aic == pytest.approx(want.aic)
    assert "At a bound, and so without a test: x1." in summary.notes


def test_a_softmax_is_held_only_between_two_bounds():
    X, y = classification(2000, 2, 3, seed=3)
    plain = LogisticRegression(C=INF).fit(X, y).summary(X, y)
    shifted = LogisticRegression(C=INF, lower_bounds=0).fit(X, y).summary(X, y)
    assert_close(shifted.std_err, plain.std_err, 1e-6)

    model = LogisticRegression(C=INF, lower_bounds=[0, -INF], upper_bounds=[2, INF]).fit(X, y)
    (middle,) = np.flatnonzero((model.coef_[:, 0] > 0) & (model.coef_[:, 0] < 2))
    summary, p = model.summary(X, y, reference=middle), model.predict_proba(X)
    A, others = np.c_[np.ones(2000), X], np.delete(range(3), middle)
    bends = p[:, :, None] * (np.eye(3) - p[:, None])
    hessian = np.einsum("ikm,ia,ib->kamb", bends, A, A).reshape(9, 9)
    varied = [*3 * others, *3 * others + 2, 3 * middle + 1]
    errors = np.sqrt(np.linalg.inv(hessian[np.ix_(varied, varied)]).diagonal())
    assert np.isnan(summary.std_err[:, 1]).all()
    assert_close(summary.std_err[:, [0, 2]].T.ravel(), errors[:4], 1e-6)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"lower_bounds": 1, "upper_bounds": [2, 0.5, 2]}, "contradict each other: column 1"),
        ({"lower_bounds": [0, 0]}, "lower_bounds must be a number, or 3 numbers"),
        ({"lower_bounds": pd.Series({"c": 0, "a": -1, "b": -1})}, "by position, not by name"),
        ({"lower_bounds": [0, [0, 0], 0]}, "lower_bounds must be a number, or 3 numbers"),
        ({"lower_bounds": INF}, "no bound on a column, give -inf"),
        ({"upper_bounds": [0, np.nan, 0]}, "no bound on a column, give inf"),
        ({"upper_bounds": [0, None, 0]}, "upper_bounds must be"),
        ({"upper_bounds": 0, "solver": "lbfgs"}, "lbfgs takes no bounds"),
    ],
)
def test_bad_bounds_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**params).fit(*classification(50, 3))


def loans():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(50, 10, (600, 3)), columns=["income", "debt", "age"])
    scores = (frame @ [0.05, 0.1, -0.1]) - 2.5
    return frame.assign(town=rng.choice(["a", "b"], 600), bad=rng.random(600) < expit(scores))


@pytest.mark.parametrize("params", [{}, {"C": INF}, {"l1_ratio": 1, "cv": 3}])
def test_a_table_keeps_the_signs_that_it_is_given(params, tmp_path):
    frame = loans()
    fastlogit.fit(frame, "bad", increasing="Debt", decreasing=["income", 3], **params).save(
        tmp_path / "model"
    )
    model = fastlogit.load(tmp_path / "model")

    def rise(name):
        more = frame.assign(**{name: frame[name] + 5})
        return model.predict_proba(more)[:, 1] - model.predict_proba(frame)[:, 1]

    assert not rise("income").any()
    assert rise("debt").min() >= 0 < rise("debt").mean()  # flat beyond the training rows
    assert rise("age").max() <= 0 > rise("age").mean()


@pytest.mark.parametrize("bounds", [(-0.02, 0.03), ([0.07, -INF, -0.05], [INF, 0.04, INF])])
def test_a_table_takes_bounds_in_its_columns_own_units(bounds):
    frame = loans().drop(columns="town")
    params = {"C": INF, "lower_bounds": bounds[0], "upper_bounds": bounds[1]}
    plain = LogisticRegression(**params).fit(frame.drop(columns="bad"), frame["bad"])
    assert_close(fastlogit.fit(frame, "bad", **params).summary().coef, theta_of(plain)[0], 1e-7)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"increasing": "town"}, "town cannot be increasing or"),
        ({"increasing": "age", "drop": "age"}, "age cannot be increasing or"),
        ({"increasing": "wage"}, "no column 'wage'"),
        ({"increasing": "age", "decreasing": "a*"}, "age cannot be both"),
        ({"increasing": "age", "degree": 2}, "of degree 1"),
        ({"increasing": "age", "estimator": "sgd"}, "for logistic regression"),
        ({"increasing": "age", "lower_bounds": 0}, "either increasing and decreasing, or"),
    ],
)
def test_signs_that_cannot_hold_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        fastlogit.fit(loans(), "bad", **params)


@pytest.mark.parametrize("role", ["increasing", "drop"])
def test_columns_in_an_iterator_are_refused_and_not_lost(role):
    with pytest.raises(ValueError, match="as a list, not as an iterator"):
        fastlogit.fit(loans(), "bad", **{role: iter(["age"])})


def test_a_sign_takes_none_or_a_numpy_number():
    summary = fastlogit.fit(
        loans(), "bad", increasing=np.int64(3), decreasing=None, linear=True
    ).summary()
    assert summary.coef[summary.terms == "age"] == 0
