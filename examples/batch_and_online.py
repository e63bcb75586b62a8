"""Batch, online and randomised descent on the data of Machine Learning in Action, chapter 5."""

import numpy as np
from common import BOOK, arguments, figure, save

from fastlogit import LogisticRegression, SGDClassifier, plot

args = arguments(
    __doc__,
    points=f"testSet.txt in {BOOK}",
    colic_train=f"horseColicTraining.txt in {BOOK}",
    colic_test=f"horseColicTest.txt in {BOOK}",
)


def read(path):
    table = np.loadtxt(path)
    return table[:, :-1], table[:, -1].astype(int)


def online(**params):
    params = {"learning_rate": "constant", "eta0": 0.01, "max_iter": 1, "shuffle": False} | params
    return SGDClassifier("log_loss", penalty=None, tol=None, **params)


def randomised(seed, **params):
    steps = {"learning_rate": "sawtooth", "eta0": 4, "eta_min": 0.0001, "max_iter": 150}
    return online(shuffle=True, random_state=seed, **steps, **params)


X, y = read(args.points)
models = {
    "batch": LogisticRegression(
        C=np.inf, solver="gd", learning_rate=0.1, max_iter=500, tol=None, history="epoch"
    ),
    "online, one pass": online(history="update"),
    "randomised, falling step": randomised(0, history="update"),
}
drawing, axes = figure(2, 3)
for (above, below), (name, model) in zip(axes.T, models.items(), strict=True):
    model.fit(X, y, coef_init=np.ones(2), intercept_init=1)
    weights, errors = np.append(model.intercept_, model.coef_), np.sum(model.predict(X) != y)
    print(f"{name}: weights {weights.round(3)}, {errors} errors in {len(y)}")
    plot.decision_boundary(model, X, y, above).set_title(name)
    plot.weight_trajectories(model, below)
save(drawing, args.out, "batch_and_online.png")

train, test = read(args.colic_train), read(args.colic_test)
contenders = {
    "online, one pass": [online(fit_intercept=False)],
    "randomised, mean of 20": [randomised(seed, fit_intercept=False) for seed in range(20)],
    "maximum likelihood": [LogisticRegression(C=np.inf, fit_intercept=False)],
}
for name, runs in contenders.items():
    scores = [run.fit(*train, coef_init=np.ones(train[0].shape[1])).score(*test) for run in runs]
    print(f"horse colic, {name}: {1 - np.mean(scores):.0%} test errors")
