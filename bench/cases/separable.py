"""Defaults against defaults, where classes all but separate. The error shown is the objective."""

import importlib
import os
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler

from bench.cases import Case, have_real_data, real
from bench.cases.logistic import objective, scaled_embeddings
from bench.cases.logistic_peers import Task, fitted
from bench.real_data import text


def defaults(module, task):
    params = {"C": task.C, "l1_ratio": task.l1_ratio}
    if task.l1_ratio and module != "fastlogit":
        params["solver"] = "liblinear"
    yield partial(fitted, importlib.import_module(module).LogisticRegression(**params), task)


def value(task, result):
    """In units of the loss, which without a penalty is all that there is."""
    C = min(task.C, 1e100)
    return objective(task._replace(C=C), result) / C


def standardised_embeddings():
    return scaled_embeddings(StandardScaler().fit_transform)


def word_pairs():
    vectoriser = partial(TfidfVectorizer, ngram_range=(1, 2), max_features=30_000)
    X, y = text("dblp_titles.tsv.gz", 0, 2, vectoriser)(Path(os.environ["FASTLOGIT_DATA"]))
    return X[::2], np.unique(y[::2], return_inverse=True)[1] % 2


def case(name, data, C, l1_ratio=0.0):
    def task():
        X, y = data()
        return Task(X, np.unique(y, return_inverse=True)[1], C, l1_ratio, True)

    peers = {"scikit-learn": partial(defaults, "sklearn.linear_model")}
    return Case(name, task, partial(defaults, "fastlogit"), peers, value)


CASES = []
if have_real_data():
    CASES += [
        case("Embeddings, 77 classes, standardised, C = 100", standardised_embeddings, 100),
        case("L1, DBLP words and word pairs, C = 10", word_pairs, 10, 1.0),
        case("No penalty, Mushroom", partial(real, "mushroom"), np.inf),
        case("No penalty, R8", partial(real, "r8"), np.inf),
    ]
