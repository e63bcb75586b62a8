"""Sets the hot kernels beside the speed of memory: python -m bench.bandwidth"""

import os
import subprocess
import sys
import tempfile
import timeit
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import fastlogit
from bench import synthetic


def seconds(call):
    return min(timeit.repeat(call, number=1, repeat=4))


def sgd(**params):
    return fastlogit.SGDClassifier("log_loss", max_iter=5, tol=None, **params)


def passes():
    X, y = synthetic.dense(500_000, 100, scale=0.1)
    text, labels = synthetic.text(300_000, 50_000, 80)
    theta, model = np.zeros(101), sgd().fit(X, y)
    with ThreadPoolExecutor(2) as pool:
        cases = {
            "NumPy's `max`, one core": (X.nbytes, X.max),
            "NumPy's `max`, two cores": (X.nbytes, lambda: list(pool.map(np.max, np.split(X, 2)))),
            "Loss and gradient, two cores": (
                X.nbytes,
                partial(fastlogit.logistic_cost, theta, X, y),
            ),
            "`predict_proba`, two cores": (X.nbytes, partial(model.predict_proba, X)),
            "SGD in order, one core": (5 * X.nbytes, partial(sgd(shuffle=False).fit, X, y)),
            "SGD shuffled, one core": (5 * X.nbytes, partial(sgd().fit, X, y)),
            "SGD shuffled on text, one core": (60 * text.nnz, partial(sgd().fit, text, labels)),
        }
        print("| Pass | GB/s |\n|---|---|")
        for name, (n_bytes, call) in cases.items():
            print(f"| {name} | {n_bytes / seconds(call) / 1e9:.1f} |")


def scaling():
    print("\n| 28 columns | Rows | Seconds | Extra MB |\n|---|---|---|---|")
    for n_rows in 1_000_000, 10_000_000:
        X, y = synthetic.dense(n_rows, 28, scale=0.2)
        for model in sgd(), fastlogit.LogisticRegression():
            time = seconds(partial(model.fit, X, y))
            tracemalloc.start()
            model.fit(X, y)
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
            print(f"| {type(model).__name__} | {n_rows:,} | {time:.2f} | {peak:.0f} |")


def first_calls():
    print("\n| Numba, a whole process | First, seconds | Later |\n|---|---|---|")
    for name in "SGDClassifier", "LogisticRegression":
        code = f"import fastlogit; fastlogit.{name}().fit([[0], [1]], [0, 1])"
        with tempfile.TemporaryDirectory() as cache:
            settings = os.environ | {"FASTLOGIT_BACKEND": "numba", "NUMBA_CACHE_DIR": cache}
            run = partial(subprocess.run, [sys.executable, "-c", code], env=settings, check=True)
            print("| {} | {:.1f} | {:.1f} |".format(name, *timeit.repeat(run, number=1, repeat=2)))


if __name__ == "__main__":
    passes()
    scaling()
    first_calls()
