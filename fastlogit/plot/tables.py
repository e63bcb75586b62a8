"""The pictures of `fastlogit plot`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import ConfusionMatrixDisplay

from fastlogit.plot.models import COLOURS, Axes, decision_boundary, escaped
from fastlogit.report.metrics import MOST_SHOWN_CLASSES, Evaluation, count_text
from fastlogit.tables.predictor import Predictor
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.reading.columns import NUMBER
from fastlogit.tables.reading.table import Reading
from fastlogit.tables.schema import target

MOST_TERMS = 20


def sheet(predictor: Predictor, data: Any, reading: Reading, kinds: Sequence[str]) -> Figure:
    """A panel for each of `kinds`, or for all that apply."""
    panels: dict[str, Callable[[Axes], Any]] = {
        "coefficients": functools.partial(_coefficients, predictor)
    }
    if data is not None and predictor.target.classes is not None:
        with predictor.open(data, reading) as table:
            binding = predictor.bind(table, reading, [predictor.target.column])
            head = target.usable(table.head, binding, predictor.target.name)
            result = predictor.evaluate(table, reading)
        applies = {
            "roc": (_roc, result.roc is not None),
            "calibration": (_calibration, result.calibration is not None),
            "confusion": (_confusion, len(result.classes) <= MOST_SHOWN_CLASSES),
        }
        panels |= {
            name: functools.partial(draw, result) for name, (draw, can) in applies.items() if can
        }
        if [column.kind for column in predictor.encoding.columns] == [NUMBER, NUMBER]:
            panels["boundary"] = functools.partial(_boundary, predictor, head)
    if lacking := [kind for kind in kinds if kind not in panels]:
        raise ValueError(
            f"Cannot draw {', '.join(lacking)}. All but coefficients need DATA and a classifier; "
            "roc needs two classes, calibration probabilities, and boundary a model of two numbers."
        )
    kinds = kinds or list(panels)
    across = min(2, len(kinds))
    down = -(-len(kinds) // across)
    figure = Figure((6.5 * across, 4.8 * down), layout="constrained")
    for number, kind in enumerate(kinds, 1):
        panels[kind](figure.add_subplot(down, across, number))
    return figure


def _coefficients(predictor: Predictor, ax: Axes) -> None:
    coef = predictor.estimator.coef[:, predictor.encoding.shared_width :]
    terms = predictor.encoding.terms()
    largest = np.argsort(np.abs(coef), axis=None)[-MOST_TERMS:]
    classes = predictor.target.classes
    names = [
        escaped((f"{classes[k]}: " if len(coef) > 1 else "") + terms[j][:40])
        for k, j in zip(*np.unravel_index(largest, coef.shape), strict=True)
    ]
    ax.barh(range(len(names)), coef.ravel()[largest], tick_label=names, color=COLOURS[0])
    ax.set(
        title="Largest coefficients", xlabel="change in score; for a number, per standard deviation"
    )


def _roc(result: Evaluation, ax: Axes) -> None:
    _against_diagonal(ax, result.roc[0], result.roc[1], f"AUC {result.auc:.3f}", "chance", "")
    ax.set(title="ROC curve", xlabel="false positive rate", ylabel="true positive rate")


def _calibration(result: Evaluation, ax: Axes) -> None:
    _, stated, observed = result.calibration[result.calibration[:, 0] > 0].T
    _against_diagonal(ax, stated, observed, "deciles", "perfect", "o")
    top = 1.05 * max(stated.max(), observed.max()) or 1.0  # rare events fill only a corner
    ax.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top))
    ax.set(title="Calibration", xlabel="predicted probability", ylabel="observed share")


def _against_diagonal(ax: Axes, across: Any, up: Any, label: str, ideal: str, marker: str) -> None:
    ax.plot(across, up, color=COLOURS[0], marker=marker, label=label)
    ax.plot([0, 1], [0, 1], color="0.5", linestyle="--", label=ideal)
    ax.legend(loc="lower right")


def _confusion(result: Evaluation, ax: Axes) -> None:
    display = ConfusionMatrixDisplay(
        result.confusion, display_labels=[*map(escaped, result.classes)]
    )
    display.plot(ax=ax, colorbar=False, cmap="Blues", values_format=",")
    for text, count in zip(display.text_.flat, result.confusion.flat, strict=True):
        text.set_text(count_text(count))
    ax.set(title="Confusion matrix")


class _AsClassifier:
    """A predictor of two numbers, as the classifier that `decision_boundary` draws."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.classes_ = predictor, predictor.target.classes
        self.names = [column.name for column in predictor.encoding.columns]

    def decision_function(self, X: Any) -> Any:
        columns = dict(zip(self.names, X.T, strict=True))
        return self.predictor.score(Batch(columns, range(len(X)), "The grid")).scores


def _boundary(predictor: Predictor, rows: Batch, ax: Axes) -> None:
    model = _AsClassifier(predictor)
    points = np.column_stack([rows.columns[name] for name in model.names])
    labels = model.classes_[predictor.target.encode(rows).astype(int)]
    is_known = ~np.isnan(points).any(axis=1)
    decision_boundary(model, points[is_known], labels[is_known], ax, feature_names=model.names)
    ax.set(title="Decision boundary")
