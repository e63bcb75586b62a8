"""Public data sets as matrices, unscaled. docs/performance.md says where they come from."""

import functools

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder


def table(file, target=-1, drop=(), **options):
    def read(folder):
        frame = pd.read_csv(folder / file, **options).drop(columns=list(drop))
        y = frame.pop(frame.columns[target]).to_numpy()
        X = pd.get_dummies(frame, dtype=float)
        return np.ascontiguousarray(X.fillna(X.median()), float), y

    return read


def libsvm(file):
    def read(folder):
        X, y = load_svmlight_file(folder / file)
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        return X, y

    return read


def text(file, words, target, vectoriser):
    def read(folder):
        frame = pd.read_csv(folder / file, sep="\t", header=None, quoting=3)
        return vectoriser(dtype=np.float64).fit_transform(frame[words]), frame[target].to_numpy()

    return read


def criteo(folder):
    import scipy.sparse as sp

    frame = pd.read_csv(folder / "criteo_sample.csv")
    counts, levels = frame.filter(regex=r"^I\d").fillna(0), frame.filter(regex=r"^C\d")
    X = sp.hstack([sp.csr_matrix(counts), OneHotEncoder().fit_transform(levels.fillna(""))])
    return X.tocsr(), frame["Label"].to_numpy()


@functools.cache
def banking(folder):
    """Sentence embeddings of 77 kinds of query, in the float32 that users hold them in."""
    with np.load(folder / "banking77_embeddings.npz") as arrays:
        return arrays["X"].astype(np.float32), arrays["y"]


SETS = {
    "iris": table("iris.data", header=None),
    "testSet": table("testSet.txt", sep="\t", header=None),
    "horse colic": table("horseColicTraining.txt", sep="\t", header=None),
    "ex2data1": table("ex2data1.txt", header=None),
    "ex2data2": table("ex2data2.txt", header=None),
    "SAheart": table("SAheart.csv", drop=["row.names"]),
    "admissions": table("ucla_binary.csv", 0),
    "anes": table("anes96.csv", 5, sep="\t"),
    "titanic": table("titanic.csv", 1, drop=["Name", "Ticket", "Cabin"]),
    "bank": table("bank-additional.csv", sep=";"),
    "adult": table("adult.data.gz", header=None),
    "credit": table("credit_default.csv.gz"),
    "higgs": table("higgs_7k.tsv.gz", 0, sep="\t", header=None),
    "covertype": table("covtype_15k.csv.gz", drop=["Id"]),
    "mnist": table("mnist_5k.csv.gz", header=None),
    "heart": libsvm("heart_scale"),
    "mushroom": libsvm("agaricus.txt.train"),
    "a9a": libsvm("a9a.gz"),
    "rcv1": libsvm("rcv1_1k.svm.gz"),
    "sms": text("sms_spam.tsv", 1, 0, CountVectorizer),
    "r8": text("reuters_r8.tsv.gz", 2, 0, TfidfVectorizer),
    "dblp": text("dblp_titles.tsv.gz", 0, 2, CountVectorizer),
    "criteo": criteo,
}


@functools.cache
def load(folder, name):
    return SETS[name](folder)
