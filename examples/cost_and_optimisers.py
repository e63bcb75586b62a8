"""The cost function, three optimisers, a polynomial boundary and one-vs-all."""

import numpy as np
from common import COURSE, arguments, figure, save
from scipy.optimize import minimize
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from fastlogit import LogisticRegression, logistic_cost, logistic_path, plot

args = arguments(__doc__, exams=f"ex2data1.txt in {COURSE}", chips=f"ex2data2.txt in {COURSE}")
drawing, axes = figure(2, 3)
plot.sigmoid(axes[0, 0])

table = np.loadtxt(args.exams, delimiter=",")
X, y = table[:, :2], table[:, 2].astype(int)
cost, gradient = logistic_cost(np.zeros(3), X, y)
print(f"at zero: cost {cost:.6f}, gradient {gradient.round(4)}")
found = minimize(logistic_cost, np.zeros(3), (X, y), jac=True)
print(f"SciPy: weights {found.x.round(4)}, cost {found.fun:.6f}")
for solver in "cg", "bfgs", "lbfgs":
    model = LogisticRegression(C=np.inf, solver=solver, history="epoch").fit(X, y)
    weights = np.append(model.intercept_, model.coef_).round(4)
    print(
        f"{solver}: weights {weights}, cost {model.history_.loss[-1]:.6f}, "
        f"{model.score(X, y):.0%} right"
    )
    plot.loss_curve(model, axes[0, 1], label=solver)
plot.decision_boundary(model, X, y, axes[0, 2], feature_names=["exam 1", "exam 2"])

table = np.loadtxt(args.chips, delimiter=",")
X, y = table[:, :2], table[:, 2].astype(int)
powers = PolynomialFeatures(6, include_bias=False)
curved = make_pipeline(powers, LogisticRegression(C=1)).fit(X, y)
print(f"degree 6: {np.sum(curved.predict(X) == y)} of {len(y)} right")
plot.decision_boundary(curved, X, y, axes[1, 0], feature_names=["test 1", "test 2"])
path = logistic_path(powers.transform(X), y, np.geomspace(0.1, 30, 40), l1_ratio=1)
plot.regularisation_path(
    path._replace(feature_names=powers.get_feature_names_out(["u", "v"])), axes[1, 1]
)

iris = load_iris()
X, y = iris.data[:, :2], iris.target_names[iris.target]
model = LogisticRegression(multi_class="ovr").fit(X, y)
print(f"one-vs-all on Iris: {model.score(X, y):.0%} right")
plot.decision_boundary(
    model, X, y, axes[1, 2], one_vs_all=True, feature_names=iris.feature_names[:2]
)
save(drawing, args.out, "cost_and_optimisers.png")
