"""Batch gradient descent on two Iris species, raw and min-max scaled."""

import numpy as np
from common import arguments, figure, save
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

from fastlogit import LogisticRegression, plot

args = arguments(__doc__)
iris = load_iris()
kept = iris.target != 1
X, y = iris.data[kept, :2], iris.target_names[iris.target[kept]]
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
scaler = MinMaxScaler().fit(X_train)
start = np.random.default_rng(0).random(3)

drawing, axes = figure(2, 3)
for row, (name, convert) in zip(
    axes, {"raw": np.asarray, "scaled": scaler.transform}.items(), strict=True
):
    model = LogisticRegression(
        C=np.inf, solver="gd", learning_rate=0.02, max_iter=10_000, tol=None, history="epoch"
    )
    model.fit(convert(X_train), y_train, coef_init=start[1:], intercept_init=start[0])
    train, test = (
        np.mean((model.predict_proba(convert(rows))[:, 1] - (labels == "virginica")) ** 2)
        for rows, labels in [(X_train, y_train), (X_test, y_test)]
    )
    print(f"{name}: weights {np.append(model.intercept_, model.coef_).round(3)}")
    print(f"  mean squared error: train {train:.4f}, test {test:.4f}")
    names = [f"sepal {side}, {name}" for side in ("length", "width")]
    plot.decision_boundary(model, convert(X), y, row[0], feature_names=names)
    plot.weight_trajectories(model, row[1])
    plot.loss_curve(model, row[2], label=name)
save(drawing, args.out, "iris_batch_descent.png")
