"""SGDClassifier on three blobs, and the losses that it can use."""

from common import arguments, figure, save
from sklearn.datasets import make_blobs
from sklearn.metrics import ConfusionMatrixDisplay

from fastlogit import SGDClassifier, plot

args = arguments(__doc__)
X, y = make_blobs(150, centers=3, cluster_std=0.8, shuffle=False, random_state=12345)
model = SGDClassifier(random_state=0).fit(X, y)

drawing, axes = figure(1, 3)
display = ConfusionMatrixDisplay.from_estimator(model, X, y, ax=axes[0], cmap="Blues")
print(display.confusion_matrix)
plot.decision_boundary(model, X, y, axes[1], one_vs_all=True)
plot.loss_functions(axes[2])
save(drawing, args.out, "three_blobs.png")
