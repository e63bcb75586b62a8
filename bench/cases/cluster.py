"""Dask arrays on a LocalCluster of two processes. The check is the gap to the optimum."""

from functools import partial

from bench import synthetic
from bench.cases import Case, logistic

TOLERANCES = [1e-2, 1e-4, 1e-6, 1e-8]


def on_cluster(task):
    import dask.array as da
    from distributed import Client, wait

    client = Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    step = len(task.y) // 8
    arrays = client.persist([da.from_array(task.X, (step, -1)), da.from_array(task.y, step)])
    wait(arrays)
    return arrays


def fitted(model, X, y):
    model.fit(X, y)
    return model.coef_, model.intercept_ if model.fit_intercept else 0.0


def ours(task):
    from fastlogit import LogisticRegression

    yield partial(
        fitted,
        LogisticRegression(C=task.C, l1_ratio=task.l1_ratio, fit_intercept=False),
        *on_cluster(task),
    )


def dask_ml(solver, task):
    from dask_ml.linear_model import LogisticRegression

    arrays = on_cluster(task)
    params = {
        "C": task.C,
        "penalty": "l1" if task.l1_ratio else "l2",
        "fit_intercept": False,
        "max_iter": 500,
    }
    for tol in TOLERANCES:
        yield partial(fitted, LogisticRegression(solver=solver, tol=tol, **params), *arrays)


def case(name, data, solvers, *traits, C=1.0):
    peers = {f"dask-ml {solver}": partial(dask_ml, solver) for solver in solvers}
    return Case(name, partial(logistic.make_task, data, C, traits), ours, peers, logistic.gap, 1e-6)


CASES = [
    case("1,000,000 × 50", partial(synthetic.dense, 1_000_000, 50), ["lbfgs", "newton", "admm"]),
    case(
        "L1, 400,000 × 50",
        partial(synthetic.dense, 400_000, 50, informative=10),
        ["proximal_grad"],
        "l1",
        C=0.01,
    ),
]
