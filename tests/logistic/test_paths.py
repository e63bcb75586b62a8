"""L1 paths on working sets: each point is optimal, at little cost."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.model_selection import StratifiedKFold

import fastlogit
from bench import synthetic
from fastlogit import LogisticRegression, LogisticRegressionCV, logistic_path, reference
from fastlogit.logistic import passes
from tests.datasets import assert_close, classification

SETS = {
    "wide": lambda classes: synthetic.dense(120, 1500, classes, informative=10),
    "text": lambda classes: synthetic.text(1500, 3000, 20, classes),
}


@pytest.mark.usefixtures("either_solver")
@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(("classes", "l1_ratio", "intercept"), [(2, 1, 1), (2, 0.5, 0), (3, 1, 1)])
def test_every_point_meets_the_optimality_conditions(name, classes, l1_ratio, intercept):
    X, y = SETS[name](classes)
    rng = np.random.default_rng(0)
    weight, factor = rng.exponential(size=len(y)), rng.uniform(0.5, 2, X.shape[1])
    Cs = rng.permutation(np.geomspace(0.02, 1, 40) * (4 if name == "text" else 1))
    params = {"l1_ratio": l1_ratio, "fit_intercept": bool(intercept), "penalty_factor": factor}
    params["tol"] = 1e-4 if l1_ratio == 1 else 1e-6  # with L2, a small gap allows larger slopes
    path = logistic_path(X, y, Cs, sample_weight=weight, **params)
    assert np.count_nonzero(path.coef[Cs.argmax()]) > 40
    for C, coef, b in zip(Cs, path.coef, path.intercept, strict=True):
        slopes = reference.logistic_objective(np.c_[b, coef], X, y, weight, np.inf)[1][:, 1:]
        slopes = slopes * C / factor + (1 - l1_ratio) * coef
        assert np.abs(slopes).max() < l1_ratio + 1e-3
        assert np.abs(slopes + l1_ratio * np.sign(coef))[coef != 0].max(initial=0) < 1e-3


def test_many_penalties_are_checked_in_each_pass(monkeypatch):
    X, y = synthetic.dense(300, 4000, informative=10)
    counts, gradient = [], passes.loss_and_gradient

    def counted(block, model, *args, **kwargs):
        counts.append(len(model.coef))
        return gradient(block, model, *args, **kwargs)

    monkeypatch.setattr(passes, "loss_and_gradient", counted)
    logistic_path(X, y, np.geomspace(0.02, 1, 100), l1_ratio=1)
    assert sum(counts) >= 100 and len(counts) <= 25


def test_offsets_and_one_vs_rest_give_the_cold_fits():
    X, y = synthetic.dense(150, 600, 3, informative=10)
    offset, params = np.random.default_rng(0).normal(size=(150, 3)), {"multi_class": "ovr"}
    path = logistic_path(X, y, np.geomspace(0.05, 0.2, 20), l1_ratio=1, offset=offset, **params)
    for k in 5, 19:
        cold = LogisticRegression(C=path.Cs[k], l1_ratio=1, **params).fit(X, y, offset=offset)
        assert_close(path.coef[k], cold.coef_, 1e-4)
        assert_close(path.intercept[k], cold.intercept_, 1e-4)


def test_a_million_columns_need_no_dense_path():
    X, y = synthetic.text(1000, 1_000_000, 10)
    Cs = np.geomspace(0.5, 5, 40)
    logistic_path(X, y, Cs[:2], l1_ratio=1)  # compiles
    tracemalloc.start()
    path = logistic_path(X, y, Cs, l1_ratio=1)
    search = LogisticRegressionCV(Cs=Cs, l1_ratios=[1], cv=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.shape[1] * len(Cs) / 2
    assert path.sparse_coef.shape == (40, 1_000_000) and path.sparse_coef.nnz > 100
    assert_close(search.coef_[0], path.sparse_coef[[np.argmax(Cs == search.C_)]].toarray()[0], 1e-3)


def test_a_path_unpacks_and_has_its_coefficients_in_both_forms():
    path = logistic_path(*classification(classes=3), 5, l1_ratio=1)
    Cs, coef, intercept, n_iter, classes, names = path
    assert (Cs.shape, intercept.shape, n_iter.shape, len(classes), names) == (
        (5,),
        (5, 3),
        (5,),
        3,
        None,
    )
    assert sp.issparse(path.sparse_coef) and coef is path[1] is path[:2][1]
    np.testing.assert_array_equal(path.sparse_coef.toarray().reshape(5, 3, -1), coef)


@pytest.mark.parametrize("is_legacy", [True, False])
def test_the_folds_paths_follow_a_refit_and_a_file(is_legacy, tmp_path):
    X, y = classification()
    model = LogisticRegressionCV(Cs=3, cv=2, use_legacy_attributes=is_legacy)
    assert not hasattr(model, "coefs_paths_")
    assert len(model.fit(X, y).coefs_paths_)
    fastlogit.save(model.fit(X[:, :4], y), tmp_path / "model")
    paths = fastlogit.load(tmp_path / "model").coefs_paths_
    training = next(StratifiedKFold(2).split(X, y))[0]
    cold = LogisticRegression(C=model.Cs_[2]).fit(X[training, :4], y[training])
    assert_close(
        paths[1][0, 2] if is_legacy else paths[0, 0, 2, 0],
        np.c_[cold.coef_, cold.intercept_][0],
        1e-6,
    )


def test_a_grid_may_span_more_than_a_float_can():
    X, y = classification(100, 3)
    path = logistic_path(X, y, [1e-300, 1, 1e300])
    assert_close(path._asdict()["coef"][1], LogisticRegression().fit(X, y).coef_, 1e-5)
    assert_close(path.coef[2], LogisticRegression(C=np.inf).fit(X, y).coef_, 1e-5)
