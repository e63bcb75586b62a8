"""The L2 engine from outside: each kind of problem, its threads and its memory."""

import threading
import tracemalloc
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit, softmax

from fastlogit import LogisticRegression
from fastlogit.data.blocks import Block
from fastlogit.data.matrix import Matrix
from fastlogit.data.threads import Team
from fastlogit.logistic.fit import Problem
from fastlogit.logistic.hessians import principal
from fastlogit.logistic.objective import LogisticObjective

SHAPES = {  # rows, columns, classes and density
    "compiled": (200, 5, 3, None),
    "compiled, sampled": (30_000, 12, 2, None),
    "compiled, sparse": (12_000, 60, 4, 0.1),
    "used columns": (500, 20_000, 2, 3e-4),
    "row space": (80, 3000, 3, None),
    "binary dual": (3000, 2000, 2, 0.01),
    "softmax dual": (2000, 1000, 5, 0.02),
    "many classes": (1500, 40, 13, None),
    "float32 stage": (1500, 500, 2, None),
}


def problem(n, d, k, density):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    if density:
        X = sp.csr_array(X * (rng.random((n, d)) < density))
    scores = X @ rng.normal(size=(d, k))
    y = (2 * scores / scores.std() + rng.gumbel(size=(n, k))).argmax(axis=1)
    weight = rng.exponential(size=n) * (rng.random(n) < 0.7)
    return X, y, weight, rng.normal(size=(n, k if k > 2 else 1))


@pytest.mark.parametrize("name", SHAPES)
def test_weights_and_offsets_reach_a_stationary_point(name):
    X, y, weight, offset = problem(*SHAPES[name])
    model = LogisticRegression(tol=1e-7).fit(X, y, weight, offset=offset)
    scores = X @ model.coef_.T + model.intercept_ + offset
    if len(model.coef_) == 1:
        residuals = expit(scores) - y[:, None]
    else:
        residuals = softmax(scores, axis=1) - np.eye(len(model.coef_))[y]
    residuals *= weight[:, None]
    assert np.abs(X.T @ residuals + model.coef_.T).max() < 1e-3
    assert np.abs(residuals.sum(axis=0)).max() < 1e-3


@pytest.mark.parametrize("max_iter", [1, 2, 100])
@pytest.mark.parametrize("name", SHAPES)
def test_threads_and_history_change_no_bit(name, max_iter, recwarn):
    X, y, _, _ = problem(*SHAPES[name])
    plain = LogisticRegression(max_iter=max_iter, n_jobs=1).fit(X, y)
    watched = LogisticRegression(max_iter=max_iter, n_jobs=5, history="epoch").fit(X, y)
    np.testing.assert_array_equal(watched.coef_, plain.coef_)
    assert len(watched.history_.loss) == plain.n_iter_[0] <= max_iter


def test_ctrl_c_while_a_helper_starts_leaves_no_thread(monkeypatch):
    start, started = threading.Thread.start, []

    def interrupted(thread):
        start(thread)
        started.append(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt), Team(2) as team:
        team.map(abs, [1, 2])
    assert [thread.is_alive() for thread in started] == [False]


def test_an_idle_helper_holds_no_results():
    both, freed = threading.Barrier(2), threading.Event()

    def work(size):
        both.wait(10)
        return np.zeros(size)

    with Team(2) as team:
        weakref.finalize(team.map(work, [1, 2])[0], freed.set)
        assert freed.wait(10)


def test_the_principal_preconditioner_keeps_one_copy_of_its_squares():
    n_classes, rank = 400, 60
    X, y = np.random.default_rng(0).normal(size=(800, 128)), np.arange(800.0) % n_classes
    many = Problem(n_classes)
    objective = LogisticObjective(many.design(Block(Matrix(X), y)), many.penalty(128, 1, 0), None)
    hessian = objective.at(np.zeros(objective.size)).hessian
    basis = principal.find_basis(hessian, rank)
    principal.principal(hessian, basis)  # compiles
    tracemalloc.start()
    principal.principal(hessian, basis)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * 8 * n_classes * rank**2
