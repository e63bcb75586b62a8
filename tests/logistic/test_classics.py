"""The textbook results, each of which was derived separately in plain NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import confusion_matrix
from sklearn.preprocessing import PolynomialFeatures, minmax_scale

from fastlogit import LogisticRegression, SGDClassifier, SGDRegressor, logistic_cost, reference
from tests.datasets import assert_close, classification, real, real_file, regression
from tests.logistic.optimality import objective, theta_of

IRIS = load_iris()
IRIS_X, IRIS_Y = IRIS.data[IRIS.target != 1, :2], IRIS.target[IRIS.target != 1] // 2
SAWTOOTH = {"learning_rate": "sawtooth", "eta0": 4, "eta_min": 0.0001, "max_iter": 150}


def batch(rate, steps, **params):
    return LogisticRegression(
        **{"C": np.inf, "tol": None} | params, solver="gd", learning_rate=rate, max_iter=steps
    )


def online(**params):
    params = {"learning_rate": "constant", "eta0": 0.01, "max_iter": 1, "shuffle": False} | params
    return SGDClassifier("log_loss", penalty=None, tol=None, **params)


def from_ones(model, X, y):
    return model.fit(X, y, coef_init=np.ones(X.shape[1]), intercept_init=float(model.fit_intercept))


def assert_weights(model, want, tolerance=1e-8):
    np.testing.assert_allclose(theta_of(model)[0], want, rtol=0, atol=tolerance)


def squared_error(model, X, y):
    return np.mean((model.predict_proba(X)[:, 1] - y) ** 2)


def errors(model, X, y):
    return np.sum(model.predict(X) != y)


@pytest.mark.parametrize(
    ("X", "weights", "error"),
    [
        (IRIS_X, [-1.63471768, 3.70887189, -6.09819597], 0.0101887949),
        (minmax_scale(IRIS_X), [-0.94488803, 7.92897489, -4.76163748], 0.0238842116),
    ],
)
def test_iris_by_batch_descent(X, weights, error):
    model = batch(0.02, 10_000).fit(X, IRIS_Y)
    assert_weights(model, weights)
    assert squared_error(model, X, IRIS_Y) == pytest.approx(error, abs=1e-10)
    assert errors(model, X, IRIS_Y) == 1


def test_scaled_iris_only_needs_a_longer_step():
    X = minmax_scale(IRIS_X)
    assert round(squared_error(batch(1, 10_000).fit(X, IRIS_Y), X, IRIS_Y), 4) == 0.0025


def test_iris_splits_fall_in_their_ranges():
    rng, runs = np.random.default_rng(0), []
    for _ in range(200):
        rows, start = rng.permutation(100)[:80], rng.random(3)
        model = batch(0.02, 10_000).fit(IRIS_X[rows], IRIS_Y[rows], None, start[1:], start[0])
        runs.append(theta_of(model)[0])
    inside = (np.array(runs) >= [-1.84, 3.60, -6.48]) & (np.array(runs) <= [-0.58, 3.82, -5.98])
    assert (inside.mean(axis=0) > 0.9).all()  # 95%, less three standard errors


def test_the_books_points():
    X, y = real("testSet")
    assert_weights(from_ones(batch(0.1, 500), X, y), [4.12414349, 0.48007329, -0.61684820])
    assert_weights(from_ones(batch(0.1, 10_000), X, y), [11.23563998, 1.00904922, -1.53611810])
    assert_weights(model := from_ones(online(), X, y), [1.01702007, 0.85914348, -0.36579921])
    assert errors(model, X, y) == 28
    assert_weights(
        model := from_ones(online(**SAWTOOTH), X, y), [14.27970163, 1.05190314, -1.98803719]
    )
    assert errors(model, X, y) == 5
    shuffled = [online(**SAWTOOTH, shuffle=True, random_state=seed) for seed in range(100)]
    counts = [errors(from_ones(model, X, y), X, y) for model in shuffled]
    assert sum(3 <= count <= 5 for count in counts) >= 90
    assert_weights(
        LogisticRegression(C=np.inf).fit(X, y), [14.75214744, 1.25358296, -2.00267269], 1e-6
    )


def test_horse_colic():
    train, table = real("horse colic"), np.loadtxt(real_file("horseColicTest.txt"))
    test = table[:, :-1], table[:, -1]
    assert errors(from_ones(online(fit_intercept=False), *train), *test) == 40
    runs = [
        online(**SAWTOOTH, shuffle=True, random_state=seed, fit_intercept=False)
        for seed in range(60)
    ]
    assert np.mean([errors(from_ones(run, *train), *test) for run in runs]) / 67 == pytest.approx(
        0.33, abs=0.04
    )
    assert errors(LogisticRegression(C=np.inf, fit_intercept=False).fit(*train), *test) == 18
    with pytest.warns(ConvergenceWarning, match="too large to converge"):
        from_ones(batch(0.299, 500, fit_intercept=False), *train)


def test_three_blobs():
    X, y = make_blobs(150, centers=3, cluster_std=0.8, shuffle=False, random_state=12345)
    tables = [
        confusion_matrix(y, SGDClassifier(random_state=seed).fit(X, y).predict(X))
        for seed in range(100)
    ]
    assert sum((table == 50 * np.eye(3)).all() for table in tables) >= 99


def test_the_exam_scores():
    X, y = real("ex2data1")
    cost, gradient = logistic_cost(np.zeros(3), X, y)
    np.testing.assert_allclose(
        [cost, *gradient], [0.69314718, -0.1, -12.00921659, -11.26284221], atol=1e-8
    )
    for solver in "cg", "bfgs", "lbfgs":
        model = LogisticRegression(C=np.inf, solver=solver).fit(X, y)
        assert_weights(model, [-25.16133357, 0.20623171, 0.20147160], 1e-5)
        assert logistic_cost(theta_of(model)[0], X, y)[0] == pytest.approx(0.2034977016, abs=1e-10)
        assert errors(model, X, y) == 11


@pytest.mark.parametrize(
    "solver", ["auto", "cg", "bfgs", "lbfgs", "newton-cg", "newton-cholesky", "gd"]
)
def test_the_microchips(solver):
    X, y = real("ex2data2")
    X = PolynomialFeatures(6, include_bias=False).fit_transform(X)
    model = LogisticRegression(solver=solver).fit(X, y)
    assert logistic_cost(theta_of(model)[0], X, y, C=1)[0] == pytest.approx(0.5290027297, abs=1e-10)
    assert errors(model, X, y) == 118 - 98


@pytest.mark.parametrize("shape", [(60, 3), (60, 21), (30_000, 9)])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_fixed_steps_and_their_history_match_the_reference(shape, classes, form):
    X, y = classification(*shape, classes, zeros=0.3)
    model = batch(0.3, 7, C=0.5, history="epoch").fit(form(X), y)
    theta = np.zeros_like(theta_of(model))
    for coef, intercept, loss in zip(*model.history_.values(), strict=True):
        theta = reference.gradient_descent(theta, X, y, 0.3, 1, C=0.5)
        assert_close(np.c_[intercept, coef], theta, 1e-12)
        assert loss == pytest.approx(objective(theta, X, y, C=0.5) / len(y), rel=1e-12)
    assert_close(theta_of(model), reference.gradient_descent(0 * theta, X, y, 0.3, 7, C=0.5), 1e-12)


def test_fixed_steps_stop_at_tol_or_say_that_they_did_not():
    X, y = classification()
    model = batch(1, 10_000, C=1, tol=1e-4).fit(X, y)
    assert model.n_iter_ < 1000
    assert objective(theta_of(model), X, y) < objective(reference.newton(X, y), X, y) * (1 + 1e-6)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        batch(0.001, 300, tol=1e-4).fit(X, y)
    with pytest.raises(ValueError, match="learning_rate may be too large"):
        batch(1e9, 300, C=1e-3).fit(X, y)


def test_the_cost_matches_the_reference():
    X, y = classification()
    theta = np.linspace(-1, 1, 12)
    value, gradient, _ = reference.logistic_objective(theta[None], X, y, C=0.1)
    assert_close(np.r_[logistic_cost(theta, X, y, 0.1)], np.r_[value, gradient[0]] / len(y), 1e-13)


@pytest.mark.parametrize("classes", [2, 3])
def test_sgd_history_by_epoch_and_by_update(classes):
    X, y = classification(50, 4, classes)
    params = {"loss": "log_loss", "alpha": 0.1, "tol": None, "random_state": 0}
    epochs, updates = (
        SGDClassifier(max_iter=3, history=h, **params).fit(X, y).history_
        for h in ("epoch", "update")
    )
    for epoch in range(3):
        model = SGDClassifier(max_iter=epoch + 1, **params).fit(X, y)
        assert_close(epochs.coef[epoch], model.coef_, 1e-12)
        assert_close(updates.intercept[50 * epoch + 49], model.intercept_, 1e-12)
    truth = y[:, None] == model.classes_[classes == 2 :]
    loss = reference.log_loss(truth, X @ model.coef_.T + model.intercept_).sum() / 50
    assert epochs.loss[-1] == pytest.approx(loss + 0.05 * (model.coef_**2).sum())
    assert updates.loss[0] == pytest.approx(np.log(2) * len(model.coef_))
    assert len(updates.loss) == 150


def test_partial_fit_adds_to_the_history_and_a_plain_fit_drops_it():
    X, y = regression(30)
    model = SGDRegressor(history="update", shuffle=False)
    for rows in np.split(np.arange(30), 3):
        model.partial_fit(X[rows], y[rows])
    assert_close(
        model.history_.coef,
        SGDRegressor(history="update", shuffle=False).partial_fit(X, y).history_.coef,
        1e-12,
    )
    assert not hasattr(model.set_params(history=None).fit(X, y), "history_")


@pytest.mark.parametrize("kind", [SGDClassifier, LogisticRegression])
def test_too_large_a_history_is_refused(kind):
    with pytest.raises(ValueError, match="history of up to"):
        kind(history="update", max_iter=10**12).fit(*classification())
