"""An unpenalised fit with its standard errors; and a cross-validated L1 path."""

from functools import partial

import numpy as np

from bench import synthetic
from bench.cases import Case, have_real_data, real

Cs = np.geomspace(1e-3, 1, 10)


def summary(data):
    from fastlogit import LogisticRegression

    yield lambda: LogisticRegression(C=np.inf).fit(*data).summary(*data)


def statsmodels_summary(data):
    import statsmodels.api as sm

    yield lambda: sm.Logit(data[1], sm.add_constant(data[0])).fit(disp=0).bse


def clustered_rows():
    X, y = TALL()
    return X, y, np.random.default_rng(0).integers(10_000, size=len(y))


def clustered(data):
    from fastlogit import LogisticRegression

    X, y, groups = data
    yield lambda: LogisticRegression(C=np.inf).fit(X, y).summary(X, y, cluster=groups).std_err


def statsmodels_clustered(data):
    import statsmodels.api as sm

    X, y, groups = data
    options = {"disp": 0, "cov_type": "cluster", "cov_kwds": {"groups": groups}}
    yield lambda: sm.Logit(y, sm.add_constant(X)).fit(**options).bse


def heart():
    X, y = real("SAheart")
    return X[:, :-1], y  # the last two columns are the levels of one category


def resamples(data):
    picks = np.random.RandomState(0).randint(len(data[1]), size=(1000, len(data[1])))
    return ((data[0][rows], data[1][rows]) for rows in picks)


def bootstrap(data):
    from fastlogit import LogisticRegression

    yield lambda: LogisticRegression(C=np.inf).fit(*data).bootstrap(*data, random_state=0)


def refits(data):
    from fastlogit import LogisticRegression

    yield lambda: [LogisticRegression(C=np.inf).fit(X, y).coef_ for X, y in resamples(data)]


def statsmodels_bootstrap(data):
    import statsmodels.api as sm

    yield lambda: [sm.Logit(y, sm.add_constant(X)).fit(disp=0).params for X, y in resamples(data)]


def glum_summary(data):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial", alpha=0, robust=False)
    yield lambda: model.fit(*data).std_errors(*data)


def search(module, data, **params):
    kind = __import__(module, fromlist=["_"]).LogisticRegressionCV
    yield partial(kind(Cs=Cs, l1_ratios=[1], scoring="neg_log_loss", n_jobs=2, **params).fit, *data)


def glum_search(data):
    from glum import GeneralizedLinearRegressorCV

    params = {"family": "binomial", "l1_ratio": 1, "alphas": 1 / (Cs * len(data[1])), "cv": 5}
    yield partial(GeneralizedLinearRegressorCV(**params).fit, *data)


TALL = partial(synthetic.dense, 1_000_000, 30)
CASES = [
    Case("Fit and summary, 1,000,000 × 30", TALL, summary, {"statsmodels": statsmodels_summary}),
    Case("The same", TALL, summary, {"glum": glum_summary}),
    Case(
        "Fit and clustered errors, 1,000,000 × 30",
        clustered_rows,
        clustered,
        {"statsmodels": statsmodels_clustered},
    ),
    Case(
        "5-fold L1 path, 20,000 × 100",
        partial(synthetic.dense, 20_000, 100, informative=20),
        partial(search, "fastlogit"),
        {
            "glum": glum_search,
            "scikit-learn": partial(search, "sklearn.linear_model", solver="liblinear"),
        },
    ),
]
if have_real_data():
    CASES += [
        Case(
            f"1,000 bootstrap refits of SAheart, {name}",
            heart,
            ours,
            {"statsmodels": statsmodels_bootstrap},
        )
        for name, ours in [("by `bootstrap`", bootstrap), ("by `fit`", refits)]
    ]
