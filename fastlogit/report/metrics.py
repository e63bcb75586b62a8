"""Measures of a model's predictions, gathered batch by batch in bounded memory."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastlogit.kernels.runtime.language import Floats
from fastlogit.report.formatting import as_text, printable

N_BINS = 10
EXACT_SCORES = 1 << 21  # in all; beyond that, scores that agree to ROUNDED_BITS count as ties
ROUNDED_BITS = 13
MOST_SHOWN_CLASSES = 30


@dataclass(repr=False)
class Evaluation:
    """How a model did on some rows. Whatever does not apply is None.

    Attributes
    ----------
    figures : dict
        `rows`, with `accuracy`, `log_loss`, `auc` and `brier`, or for a regression `rmse`, `mae`
        and `r2`. Each is also an attribute and a key of the Evaluation.
    classes : list
        The labels.
    confusion : ndarray
        A row for each true class, and a column for each predicted one.
    calibration : ndarray
        For each tenth of probability: its rows, their mean probability and the share that is right.
    roc : ndarray
        The false and true positive rates, for two classes.
    notes : list of str
        Any rows that were skipped, and values that were new.
    """

    figures: dict[str, Any]
    classes: list[Any] = field(default_factory=list)
    confusion: Any = None
    calibration: Any = None
    roc: Any = None
    notes: list[str] = field(default_factory=list)

    def __getitem__(self, name: str) -> Any:
        return self.figures[name]

    def __getattr__(self, name: str) -> Any:
        if name in self.__dict__.get("figures", ()):
            return self.figures[name]
        raise AttributeError(name)

    def as_dict(self) -> dict[str, Any]:
        if self.confusion is None:
            return dict(self.figures)
        return self.figures | {"classes": self.classes, "confusion": self.confusion.tolist()}

    def headline(self) -> str:
        shown = (f"{k} {v:.4f}" for k, v in self.figures.items() if isinstance(v, float))
        return ", ".join([f"{self.figures['rows']:,} rows", *shown])

    def __repr__(self) -> str:
        parts = [self.headline()]
        names = [*map(str, self.classes)]
        if 0 < len(names) <= MOST_SHOWN_CLASSES:
            rows = (
                [name, *map("{:,}".format, row)]
                for name, row in zip(names, self.confusion, strict=True)
            )
            parts.append("Confusion matrix\n" + as_text([["true \\ predicted", *names], *rows]))
        if self.calibration is not None:
            subject = printable(names[1]) if len(names) == 2 else "the predicted class"
            lines = [
                [f"{k / N_BINS:.1f}-{(k + 1) / N_BINS:.1f}", f"{n:,.0f}", f"{p:.3f}", f"{hit:.3f}"]
                for k, (n, p, hit) in enumerate(self.calibration)
                if n
            ]
            header = ["probability", "rows", "predicted", "observed"]
            parts.append(f"Calibration, for {subject}\n" + as_text([header, *lines]))
        return "\n\n".join(parts)


class ScoreCounts:
    """How many negative and positive rows have each score. Beyond `capacity`, scores round."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.bits = capacity, 52
        self.parts: list[tuple[Floats, Any, Any]] = []

    def add(self, scores: Floats, is_positive: Any) -> None:
        self.parts.append((scores.copy(), ~is_positive, is_positive))
        if sum(len(part[0]) for part in self.parts) > self.capacity:
            self._merge()
            while len(self.parts[0][0]) > self.capacity // 2 and self.bits > 1:
                self.bits = min(ROUNDED_BITS, self.bits - 1)
                self._merge()

    def _merge(self) -> None:
        scores, *counts = (np.concatenate(column) for column in zip(*self.parts, strict=True))
        rounded = (scores.view(np.int64) & -(1 << 52 - self.bits)).view(float)
        distinct, places = np.unique(rounded, return_inverse=True)
        self.parts = [(distinct, np.bincount(places, counts[0]), np.bincount(places, counts[1]))]

    def curve(self) -> Floats | None:
        """The ROC curve's false and true positive rates; None without both kinds of row."""
        self._merge()
        totals = np.cumsum([np.append(0, counts[::-1]) for counts in self.parts[0][1:]], axis=1)
        return totals / totals[:, -1:] if totals[:, -1].all() else None


class ClassMeter:
    """Gathers the evaluation of a classifier."""

    def __init__(self, classes: list[Any]) -> None:
        self.classes, size = classes, len(classes)
        self.confusion = np.zeros((size, size), np.int64)
        self.bins = np.zeros((3, N_BINS))
        self.loss = self.squares = 0.0
        self.counts = {
            k: ScoreCounts(max(1 << 14, EXACT_SCORES // (size - 1))) for k in range(size == 2, size)
        }

    def add(self, target: Floats, predicted: Any, scores: Floats, logs: Floats | None) -> None:
        """`logs` are log probabilities, if the model has any."""
        truth, size = target.astype(np.intp), len(self.classes)
        pairs = np.bincount(truth * size + predicted, minlength=size**2)
        self.confusion += pairs.reshape(size, size)
        for k, each in self.counts.items():
            ranked = scores[:, 0] if size == 2 else (scores if logs is None else logs)[:, k]
            each.add(ranked, truth == k)
        if logs is None:
            return
        rows, shares = np.arange(len(truth)), np.exp(logs)
        own = logs[rows, truth]
        self.loss -= float(np.where(np.isinf(own), math.log(np.finfo(float).eps), own).sum())
        subject = 1 if size == 2 else predicted
        claimed = shares[rows, subject]
        places = np.minimum(claimed * N_BINS, N_BINS - 1).astype(np.intp)
        self.bins += [
            np.bincount(places, values, N_BINS) for values in (None, claimed, truth == subject)
        ]
        shares[rows, truth] -= 1
        self.squares += float(np.square(shares).sum()) / (2 if size == 2 else 1)

    def result(self) -> Evaluation:
        n_rows, has_logs = int(self.confusion.sum()), self.bins.any()
        curves = [curve for each in self.counts.values() if (curve := each.curve()) is not None]
        areas = [np.trapezoid(true, false) for false, true in curves]
        figures = {
            "rows": n_rows,
            "accuracy": float(self.confusion.trace() / n_rows),
            "log_loss": self.loss / n_rows if has_logs else None,
            "auc": float(np.mean(areas)) if areas else None,
            "brier": self.squares / n_rows if has_logs else None,
        }
        calibration = np.c_[self.bins[0], (self.bins[1:] / np.maximum(1, self.bins[0])).T]
        roc = curves[0] if curves and len(self.classes) == 2 else None
        return Evaluation(
            figures, self.classes, self.confusion, calibration if has_logs else None, roc
        )


class ValueMeter:
    """Gathers the evaluation of a regression."""

    def __init__(self) -> None:
        self.sums = np.zeros(5)
        self.origin: float | None = None  # subtracted from targets, so that no digits cancel

    def add(self, target: Floats, predicted: Floats, *_: Any) -> None:
        self.origin = float(target[0]) if self.origin is None else self.origin
        errors, shifted = predicted - target, target - self.origin
        self.sums += np.sum(
            [np.ones(len(target)), errors**2, abs(errors), shifted, shifted**2], axis=1
        )

    def result(self) -> Evaluation:
        n_rows, squares, absolutes, total, spread = self.sums.tolist()
        spread -= total**2 / n_rows
        r2 = 1 - squares / spread if spread > 0 else None
        rmse, mae = math.sqrt(squares / n_rows), absolutes / n_rows
        return Evaluation({"rows": int(n_rows), "rmse": rmse, "mae": mae, "r2": r2})
