"""Time to within 1e-6 (relative) of the optimum. The error shown is that gap."""

from functools import partial

import numpy as np
from scipy.special import logsumexp
from sklearn.preprocessing import StandardScaler, normalize

from bench import synthetic
from bench.cases import Case, embeddings, have_real_data, real
from bench.cases.logistic_peers import Task, ours, peers_for


def objective(task, result):
    coef = np.atleast_2d(result[0]).astype(float)
    scores = task.X @ coef.T + result[1]
    scores = np.c_[0 * scores, scores] if len(coef) == 1 else scores
    losses = logsumexp(scores - scores[np.arange(len(task.y)), task.y][:, None], axis=1)
    loss = losses.sum() if task.weight is None else losses @ task.weight
    return (
        task.C * loss + (1 - task.l1_ratio) / 2 * (coef**2).sum() + task.l1_ratio * abs(coef).sum()
    )


def gap(task, result):
    excess = objective(task, result) / task.optimum - 1
    assert excess > -1e-8, "a contestant beat the supposed optimum"
    return max(0.0, excess)


def make_task(data, C, traits):
    X, y = data()
    task = Task(
        X, np.unique(y, return_inverse=True)[1], C, float("l1" in traits), "intercept" in traits
    )
    if "strings" in traits:
        task = task._replace(labels=np.array(["no", "yes"], object)[task.y])
    if "weights" in traits:
        task = task._replace(weight=np.random.default_rng(0).exponential(size=len(y)))
    exact = task._replace(X=X.astype(float))
    return task._replace(optimum=objective(exact, next(ours(exact, tol=5e-6))()))


def case(name, data, *traits, C=1.0):
    binary, l1, intercept = "classes" not in traits, "l1" in traits, "intercept" in traits
    peers = peers_for(binary, "sparse" in traits, l1, intercept, "wide" not in traits)
    if "probe" in traits:  # the likely leader first, so that the others can be stopped early
        peers = {"scikit-learn newton-cg": peers["scikit-learn newton-cg"]} | peers
    if {"strings", "weights"} & set(traits):
        peers = {peer: call for peer, call in peers.items() if peer.startswith("scikit-learn")}
    return Case(name, partial(make_task, data, C, traits), ours, peers, gap, 1e-6)


def dense(*shape, **options):
    return partial(synthetic.dense, *shape, **options)


def scaled_embeddings(transform):
    X, y = embeddings()
    return transform(X), y


TEXT = partial(synthetic.text, 200_000, 50_000, 80)
CASES = [
    case("1,000 × 20", dense(1000, 20)),
    case("1,000,000 × 28", dense(1_000_000, 28)),
    case("1,000,000 × 28, intercept", dense(1_000_000, 28), "intercept"),
    case("200,000 × 300", dense(200_000, 300)),
    case("500,000 × 54, mixed units, rare indicators", partial(synthetic.mixed, 500_000)),
    case("20,000 × 2,000, C = 0.01", dense(20_000, 2000), "wide", C=0.01),
    case("The same with 250 factors", dense(20_000, 2000, factors=250), "wide", C=0.01),
    case("50,000 × 200, 10 classes, C = 0.1", dense(50_000, 200, 10), "classes", "wide", C=0.1),
    case(
        "15,000 × 384, 150 clusters",
        partial(synthetic.clusters, 15_000, 384, 150),
        "intercept",
        "classes",
        "wide",
        "probe",
    ),
    case("3,800 × 1,600, 9% ones", partial(synthetic.indicators, 3800, 1600, 0.09), "wide"),
    case("Text, 200,000 × 50,000", TEXT, "sparse", "wide"),
    case("Text, 200,000 × 50,000, intercept", TEXT, "sparse", "wide", "intercept"),
    case(
        "Clicks, 500,000 × 2²⁰, C = 0.1",
        partial(synthetic.clicks, 500_000),
        "sparse",
        "wide",
        C=0.1,
    ),
    case("L1, 20,000 × 1,000", dense(20_000, 1000, informative=100), "l1", C=0.01),
    case(
        "L1, text, 100,000 × 50,000",
        partial(synthetic.text, 100_000, 50_000, 80),
        "l1",
        "sparse",
        "wide",
    ),
]
REAL = {
    "titanic": (),
    "bank": (),
    "higgs": (),
    "credit": (),
    "adult": (),
    "covertype": ("classes",),
    "a9a": ("sparse",),
    "rcv1": ("sparse", "wide"),
    "r8": ("sparse", "wide", "classes"),
}
if have_real_data():
    CASES += [
        case(f"Real: {name}, intercept", partial(real, name), "intercept", *traits)
        for name, traits in REAL.items()
    ]
    CASES += [
        case(f"Embeddings, 77 classes, {name}", data, "intercept", "classes", "wide", "probe")
        for name, data in {
            "unit rows": partial(scaled_embeddings, normalize),
            "as stored": embeddings,
            "standardised": partial(scaled_embeddings, StandardScaler().fit_transform),
        }.items()
    ]
