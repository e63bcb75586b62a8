"""Inputs that tend to be forgotten. Each should be at least twice as fast as the fastest peer."""

import gzip
import importlib
from functools import partial
from pathlib import Path

import numpy as np

from bench import synthetic
from bench.cases import Case, have_real_data, logistic, real, sgd

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


def converted(convert, *shape, **options):
    X, y = synthetic.dense(*shape, **options)
    return convert(X), y


def counts(X):
    return (3 * X).astype(np.int32)


def named_and_weighted():
    X, y = synthetic.dense(200_000, 45, scale=0.15)
    return X, np.array(["no", "yes"], object)[y], np.random.default_rng(0).exponential(size=len(y))


def fashion(n_rows):
    images, labels = (
        np.frombuffer(gzip.decompress((FASHION / f"train-{name}-ubyte.gz").read_bytes()), np.uint8)
        for name in ("images-idx3", "labels-idx1")
    )
    return images[16:].reshape(-1, 784)[:n_rows] / 255, labels[8:][:n_rows]


def grid_search(module, params, data):
    from sklearn.model_selection import GridSearchCV

    model = importlib.import_module(module).LogisticRegression(**params)
    yield partial(GridSearchCV(model, {"C": np.geomspace(0.01, 100, 5)}, n_jobs=2).fit, *data)


def fit(name, data, *traits, **options):
    return logistic.case(name, data, "intercept", *traits, **options)


def as_frame(library, X):
    return importlib.import_module(library).DataFrame({f"x{j}": x for j, x in enumerate(X.T)})


dense = logistic.dense
CASES = [
    sgd.case("SGD, 300 × 7", sgd.dense(300, 7)),
    sgd.case("SGD, defaults, 100,000 × 17", sgd.dense(100_000, 17), **sgd.DEFAULTS),
    sgd.case("SGD, regression, 200,000 × 45", sgd.dense(200_000, 45), loss="squared_error"),
    sgd.case(
        "SGD, Fortran order, 200,000 × 45",
        partial(converted, np.asfortranarray, 200_000, 45, scale=0.15),
    ),
    sgd.case("SGD, integers, 200,000 × 45", partial(converted, counts, 200_000, 45), alpha=0.01),
    *(
        sgd.case(
            f"SGD, {library} frame, 170,000 × 37",
            partial(converted, partial(as_frame, library), 170_000, 37, scale=0.15),
        )
        for library in ("pandas", "polars")
    ),
    sgd.case("SGD, string labels and weights", named_and_weighted),
    sgd.case("SGD, 20,000 × 64, 100 classes", sgd.dense(20_000, 64, 100)),
    sgd.case(
        "SGD, text, 50,000 × 30,000, 12 classes", partial(synthetic.text, 50_000, 30_000, 60, 12)
    ),
    fit("150 × 4, 3 classes", dense(150, 4, 3), "classes"),
    fit("10,000 × 60", dense(10_000, 60)),
    fit("2,000 × 600", dense(2000, 600)),
    fit("float32, 300,000 × 45", dense(300_000, 45, dtype=np.float32)),
    fit("Fortran order, 300,000 × 45", partial(converted, np.asfortranarray, 300_000, 45)),
    fit("Integers, 300,000 × 45", partial(converted, counts, 300_000, 45)),
    fit("String labels and weights, 300,000 × 45", dense(300_000, 45), "strings", "weights"),
    fit(
        "Text, 40,000 × 30,000, C = 100",
        partial(synthetic.text, 40_000, 30_000, 60),
        "sparse",
        "wide",
        C=100,
    ),
    fit("20,000 × 64, 100 classes", dense(20_000, 64, 100), "classes", "wide"),
    fit("500 × 10,000", dense(500, 10_000), "wide"),
    fit("L1, 1,000 × 20", dense(1000, 20), "l1"),
    fit(
        "L1, 10,000 × 120, 6 classes",
        dense(10_000, 120, 6, informative=25),
        "classes",
        "l1",
        C=0.05,
    ),
    Case(
        "GridSearchCV, 2 jobs, 100,000 × 45",
        dense(100_000, 45),
        partial(grid_search, "fastlogit", {}),
        {
            f"scikit-learn {solver}": partial(
                grid_search, "sklearn.linear_model", {"solver": solver}
            )
            for solver in ("lbfgs", "newton-cholesky")
        },
    ),
]
if have_real_data():
    CASES += [
        fit("DBLP titles, 4 classes", partial(real, "dblp"), "classes", "sparse", "wide"),
        fit("SMS word counts", partial(real, "sms"), "sparse", "wide"),
        fit("L1, SMS word counts", partial(real, "sms"), "l1", "sparse", "wide"),
        fit("L1, titanic", partial(real, "titanic"), "l1"),
        fit("L1, Statlog heart", partial(real, "heart"), "l1", "sparse"),
        fit("L1, a9a", partial(real, "a9a"), "l1", "sparse"),
        fit("L1, HIGGS sample", partial(real, "higgs"), "l1"),
    ]
if FASHION.exists():
    CASES += [
        sgd.case("SGD, Fashion-MNIST", partial(fashion, 60_000)),
        logistic.case(
            "Fashion-MNIST, 20,000 rows",
            partial(fashion, 20_000),
            "intercept",
            "classes",
            "wide",
            "probe",
        ),
    ]
