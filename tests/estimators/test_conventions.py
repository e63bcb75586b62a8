"""What every estimator owes its users: scikit-learn's conventions, safety and thrift."""

import _thread
import pickle
import signal
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import expit, log_softmax
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from fastlogit import LogisticRegression, LogisticRegressionCV, SGDClassifier, SGDRegressor
from tests.datasets import STORAGES, assert_close, classification, theta

STEADY = {"tol": None, "max_iter": 4, "random_state": 0}
CLASSIFIERS = [SGDClassifier("log_loss", alpha=0.01, **STEADY), LogisticRegression()]
ESTIMATORS = [*CLASSIFIERS, SGDRegressor(**STEADY)]


@pytest.fixture(params=ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def estimator(request):
    return clone(request.param)


@pytest.fixture(params=CLASSIFIERS, ids=lambda estimator: type(estimator).__name__)
def classifier(request):
    return clone(request.param)


def expected_failures(estimator):
    reason = "one step of weight 2 is not two steps; scikit-learn's SGD is excused too"
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, reason) if type(estimator).__name__.startswith("SGD") else {}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        SGDClassifier(),
        SGDClassifier("log_loss"),
        SGDRegressor(),
        LogisticRegression(),
        LogisticRegression(l1_ratio=1),
        LogisticRegression(solver="liblinear"),
        LogisticRegressionCV(Cs=3, cv=3),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
    X, y = classification(d=2)
    assert not hasattr(
        estimator.fit(pd.DataFrame(X, columns=["a", "b"]), y).fit(X, y), "feature_names_in_"
    )


def test_pipeline_search_and_pickle(classifier):
    X, y = classification(300)
    step = type(classifier).__name__.lower()
    grid = {f"{step}__fit_intercept": [True, False]}
    search = GridSearchCV(make_pipeline(StandardScaler(), classifier), grid, cv=3).fit(X, y)
    assert search.best_score_ > 0.7
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def with_last(array, value):
    array = np.array(array, float)
    array.flat[-1] = value
    return array


def corrupt(X, field, position, value, form=sp.csr_array):
    X = form(X)
    getattr(X, field)[position] = value
    return X


X, y = classification(50, 4)
BAD_MATRICES = {
    "NaN, at row 49, column 3": with_last(X, np.nan),
    "infinity, at row 49, column 3": np.asfortranarray(with_last(X, np.inf)),
    "contains NaN": sp.csr_array(with_last(X, np.nan)),
    "0 sample": X[:0],
    "0 feature": X[:, :0],
    "2D array": X[:, 0],
    "could not convert": np.full(X.shape, "a"),
    "indices must lie in 0..3": corrupt(X, "indices", -1, 4),
    "indices must lie": corrupt(X, "indices", 0, -1),
    "indices must lie in 0..49": corrupt(X, "indices", 7, 2**30, sp.csc_array),
    "indptr": corrupt(X, "indptr", 9, 2**30),
    "corrupt: indptr": corrupt(X, "indptr", -1, 2**30),
    "differ in length": corrupt(X, "data", 0, [1.0] * 9999, sp.lil_array),
    "exceeds": corrupt(X, "col", 7, 2**30, sp.coo_array),
}
BAD_FITS = {
    **{message: (bad, y, None) for message, bad in BAD_MATRICES.items()},
    "y contains NaN": (X, with_last(y, np.nan), None),
    "inconsistent numbers": (X, y[1:], None),
    "sample_weight has shape": (X, y, np.ones(3)),
    "must not be negative": (X, y, with_last(np.ones(50), -1)),
    "sample_weight contains infinity": (X, y, with_last(np.ones(50), np.inf)),
    "at least one non-zero": (X, y, np.zeros(50)),
    "X contains NaN": (with_last(X, np.nan), y, with_last(np.ones(50), 0)),
}


@pytest.mark.parametrize("message", BAD_FITS)
def test_a_failed_fit_names_the_cause_and_keeps_the_model(estimator, message):
    before = pickle.dumps(estimator.fit(*classification(d=6, classes=3)))
    bad_X, bad_y, weight = BAD_FITS[message]
    with pytest.raises(ValueError, match=message):
        estimator.fit(bad_X, bad_y, sample_weight=weight)
    assert pickle.dumps(estimator) == before


@pytest.mark.parametrize("message", BAD_MATRICES)
def test_prediction_and_partial_fit_refuse_bad_matrices(estimator, message):
    before = pickle.dumps(estimator.fit(X, y))
    with pytest.raises(ValueError, match=message):
        estimator.predict(BAD_MATRICES[message])
    if hasattr(estimator, "partial_fit"):
        with pytest.raises(ValueError, match=message):
            estimator.partial_fit(BAD_MATRICES[message], y)
    assert pickle.dumps(estimator) == before


@pytest.mark.parametrize(
    ("labels", "weight", "message"),
    [
        (np.ones(50), None, "one class"),
        (y, 0 * y, "non-zero"),
        (X[:, 0], None, "continuous"),
        (np.array(["a", None] * 25), None, "missing values"),
    ],
)
def test_unusable_labels_are_refused(classifier, labels, weight, message):
    with pytest.raises(ValueError, match=message):
        classifier.fit(X, labels, sample_weight=weight)


@pytest.mark.parametrize("names", [["a", "b", "é"], [-5, 0, 7], [1.0, 2.0, 9.0]])
@pytest.mark.parametrize("dtype", [None, object])
def test_a_class_of_one_row_is_found(classifier, names, dtype):
    X, y = classification(3000)
    y[1] = 2
    model = clone(classifier).fit(X, np.array(names, dtype)[y])
    assert model.classes_.tolist() == names
    np.testing.assert_array_equal(theta(model), theta(classifier.fit(X, y)))


def test_bad_parameters_are_named(estimator):
    with pytest.raises(ValueError, match=r"'max_iter' parameter .* got 2.5"):
        estimator.set_params(max_iter=2.5).fit(X, y)


def test_repeated_and_unsorted_sparse_entries_are_summed(estimator):
    A = sp.csr_array(X)
    order = np.lexsort((-A.indices, A.tocoo().row))
    parts = np.repeat(A.data[order] / 2, 2), np.repeat(A.indices[order], 2), A.indptr * 2
    repeated = sp.csr_array(parts, A.shape)
    assert_close(theta(clone(estimator).fit(repeated, y)), theta(estimator.fit(A, y)), 1e-12)
    assert repeated.nnz == 2 * A.nnz


@pytest.mark.parametrize("form", [*STORAGES.values(), np.asfortranarray])
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("n_rows", [1, 3, 261, 30_001])
def test_predictions_follow_their_formulas(classifier, form, classes, n_rows):
    model = classifier.fit(*classification(200, 13, classes))
    X = classification(n_rows, 13, seed=1, zeros=0.4)[0].astype(np.float32).astype(float)
    scores = X @ model.coef_.T + model.intercept_
    assert_close(
        model.decision_function(form(X)), scores.ravel() if classes == 2 else scores, 1e-14
    )
    if classes == 2:
        scores = np.c_[0 * scores, scores]
    elif isinstance(model, SGDClassifier):
        scores = np.log(expit(scores))
    assert_close(model.predict_log_proba(form(X)), log_softmax(scores, axis=1), 1e-14)
    assert_close(model.predict_proba(form(X)), np.exp(log_softmax(scores, axis=1)), 1e-14)
    np.testing.assert_array_equal(model.predict(form(X)), scores.argmax(axis=1))


@pytest.mark.parametrize("form", [*STORAGES.values(), np.asfortranarray])
def test_fit_does_not_copy_X(estimator, form):
    if form is np.asfortranarray and hasattr(estimator, "partial_fit"):
        pytest.skip("SGD needs contiguous rows")
    X, y = classification(40_000, 100)
    X = form(X / 4)
    clone(estimator).fit(X, y)  # any compilation happens here
    tracemalloc.start()
    estimator.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes) / 4


def test_an_interrupted_fit_keeps_the_model(request):
    # A shell's background jobs ignore SIGINT, and the fit would then never end.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    X, y = classification(5000, 50, classes=4)
    model = SGDClassifier(**STEADY).fit(X, y)
    before = theta(model)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(max_iter=10**9).fit(X, y)
    np.testing.assert_array_equal(theta(model), before)


def test_fit_leaves_other_attributes_alone(estimator):
    estimator.scaler_ = "set by a subclass"
    assert estimator.fit(X, y).scaler_ == "set by a subclass"
