"""Defaults against scikit-learn's defaults, on problems that seeds draw.

python -m bench.random_race FIRST_SEED COUNT

A fixed list of shapes gets tuned to, so use new seeds each time. scikit-learn has the better of one
BLAS thread and all. It may stop short of the optimum; fastlogit must end within 1e-6 of it.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.preprocessing import StandardScaler, normalize
from threadpoolctl import threadpool_limits

import fastlogit
from bench import real_data, synthetic
from bench.cases import embeddings, have_real_data, real
from bench.cases.logistic import objective
from bench.cases.logistic_peers import Task, fitted
from bench.cases.logistic_peers import ours as our_calls
from bench.race import duration

MOST_VALUES = 10_000_000  # of generated data
REPEAT_FOR = 0.3  # seconds; the best time counts
SCALINGS = {
    "as stored": lambda X: X,
    "standardised": lambda X: StandardScaler(with_mean=not sp.issparse(X)).fit_transform(X),
    "unit rows": normalize,
}


def log_uniform(rng, low, high):
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def generated(rng):
    n, classes = log_uniform(rng, 300, 300_000), rng.choice([2, 2, 2, 3, 8, 30])
    if rng.random() < 0.3:
        per_row = log_uniform(rng, 5, min(150, MOST_VALUES / n))
        return "text", *synthetic.text(n, log_uniform(rng, 1000, 100_000), per_row, classes)
    return "dense", *synthetic.dense(n, log_uniform(rng, 4, min(3000, MOST_VALUES / n)), classes)


def sampled(rng):
    name = rng.choice([*real_data.SETS, *["embeddings"] * 4])
    X, y = embeddings() if name == "embeddings" else real(name)
    rows = rng.permutation(len(y))[: log_uniform(rng, max(100, len(y) // 8), len(y))]
    return name, X[rows], y[rows]


def draw(seed):
    """A description and a Task."""
    rng = np.random.default_rng(seed)
    name, X, y = sampled(rng) if have_real_data() and rng.random() < 0.6 else generated(rng)
    scaling, dtype = rng.choice(list(SCALINGS)), rng.choice(["float64", "float32"])
    X, y = SCALINGS[scaling](X).astype(dtype), np.unique(y, return_inverse=True)[1]
    task = Task(X, y, float(rng.choice([0.01, 0.1, 1, 1, 10, 100])), 0.0, bool(rng.random() < 0.85))
    shape = f"{X.shape[0]:,} × {X.shape[1]:,}, {y.max() + 1} classes"
    return f"{name}, {shape}, {scaling}, {dtype}, C = {task.C:g}", task


def timed(kind, task):
    """The best time, and the objective's value."""
    call = partial(fitted, kind(C=task.C, fit_intercept=task.intercept), task)
    times = []
    while sum(times) < REPEAT_FOR:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), objective(task, result)


def race(seed):
    """How many times as fast fastlogit was, and a row of the table."""
    description, task = draw(seed)
    exact = task._replace(X=task.X.astype(float))
    optimum = objective(exact, next(our_calls(exact, tol=5e-6))())
    ours, our_value = timed(fastlogit.LogisticRegression, task)
    with threadpool_limits(1):
        alone = timed(linear_model.LogisticRegression, task)
    theirs, their_value = min(alone, timed(linear_model.LogisticRegression, task))
    assert our_value <= optimum * (1 + 1e-6), f"seed {seed} ended above the optimum"
    assert their_value >= optimum * (1 - 1e-8), f"seed {seed}: the peer beat the supposed optimum"
    cells = seed, description, duration(theirs), duration(ours), f"**{theirs / ours:.1f}x**"
    row = f"| {' | '.join(map(str, cells))} | {max(0, their_value / optimum - 1):.0e} |"
    return theirs / ours, row


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    ratios, rows = zip(*sorted(race(args.first_seed + k) for k in range(args.count)), strict=True)
    mean, n_slower = np.exp(np.log(ratios).mean()), sum(ratio < 1 for ratio in ratios)
    print(f"| Seed | Problem | scikit-learn | fastlogit | Ratio | Its gap |\n{'|---' * 6}|")
    print(*rows, sep="\n")
    print(f"| All | Slower on {n_slower} of {len(rows)}; geometric mean | | | **{mean:.1f}x** | |")


if __name__ == "__main__":
    main()
