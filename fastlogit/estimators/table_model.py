"""TableModel."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastlogit.data.atomic import PathLike
from fastlogit.data.resources import as_bytes, spare_memory
from fastlogit.data.threads import Team
from fastlogit.estimators import parameters as allow
from fastlogit.estimators import records, table_fit, table_rows
from fastlogit.estimators.logistic import LogisticRegression
from fastlogit.estimators.on_dask import collected, is_dask, lazily
from fastlogit.estimators.sgd_regressor import SGDRegressor
from fastlogit.kernels.runtime.language import Floats
from fastlogit.report.metrics import Evaluation
from fastlogit.report.summary import Summary
from fastlogit.tables import saving as files
from fastlogit.tables.predict_one import RowScorer
from fastlogit.tables.predictor import Predictor
from fastlogit.tables.reading.columns import NUMBER, Column
from fastlogit.tables.reading.layout import Expected
from fastlogit.tables.reading.sources import frame_table, is_path, opened, source_name
from fastlogit.tables.reading.table import Reading, Table
from fastlogit.tables.schema import target
from fastlogit.tables.schema.binding import Finder
from fastlogit.tables.schema.schema import Choices, Roles

WEIGHT = "(sample weight)"


class TableModel(BaseEstimator):
    """A linear model of a file or data frame, with the encoding of its columns. See docs/tables.md.

    >>> rows = {"size": [1, 2, 3, 4], "colour": ["red", "Red", "blue", "blue"], "y": [0, 0, 1, 1]}
    >>> TableModel(target="y").fit(rows).predict_one({"size": 5, "colour": "BLUE"})["prediction"]
    1
    """

    _scorer: RowScorer
    _allowed: ClassVar = {
        "estimator": allow.instance(tuple(records.KINDS.values()), "a fastlogit estimator")
        | allow.NONE,
        "degree": allow.POSITIVE_COUNT,
        "holdout": allow.number("a share from 0 to below 1", lambda value: 0 <= value < 1),
        "random_state": allow.COUNT,
        "header": allow.BOOLEAN | allow.NONE,
        "decimal": allow.one_of([".", ","]) | allow.NONE,
        "day_first": allow.BOOLEAN | allow.NONE,
        "verbose": allow.VERBOSE,
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        target: str | int | None = None,
        weight: str | int | None = None,
        drop: Choices = (),
        categorical: Choices = (),
        text: Choices = (),
        numeric: Choices = (),
        degree: int = 1,
        holdout: float = 0.0,
        random_state: int = 0,
        max_memory: str | float | None = None,
        encoding: str = "utf-8",
        header: bool | None = None,
        decimal: str | None = None,
        day_first: bool | None = None,
        missing: Any = (),
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.target = target
        self.weight = weight
        self.drop = drop
        self.categorical = categorical
        self.text = text
        self.numeric = numeric
        self.degree = degree
        self.holdout = holdout
        self.random_state = random_state
        self.max_memory = max_memory
        self.encoding = encoding
        self.header = header
        self.decimal = decimal
        self.day_first = day_first
        self.missing = missing
        self.verbose = verbose

    @classmethod
    def around(cls, predictor: Predictor, settings: dict[str, Any]) -> Self:
        fitted = records.restore(predictor.estimator)
        return cls(clone(fitted), **settings)._adopt(predictor, fitted, None)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """X is a path or a frame. The target is its column `target`, or else y."""
        allow.check_parameters(self, self._allowed)
        estimator = LogisticRegression() if self.estimator is None else clone(self.estimator)
        allow.check_parameters(estimator, estimator._allowed)
        if getattr(estimator, "warm_start", False):
            raise ValueError("warm_start cannot apply: each fit of a table learns a new encoding.")
        estimator.verbose = estimator.verbose or self.verbose
        roles = Roles(*(getattr(self, name) for name in Roles._fields))
        with self._threads():
            if is_dask(X):
                from fastlogit.estimators.table_dask import fit_frame

                if y is not None or sample_weight is not None:
                    raise ValueError(
                        "A Dask frame must hold its own target and weights: name their columns."
                    )
                predictor, held_out = fit_frame(estimator, X, roles, self._reading(), self), None
            else:
                with self._training_table(X, y, sample_weight, roles) as (table, roles):
                    predictor, held_out = table_fit.fit_table(
                        estimator, table, roles, self._reading(), self
                    )
        estimator.verbose = predictor.estimator.params["verbose"] = getattr(
            self.estimator, "verbose", 0
        )
        predictor.inputs = tuple(filter(None, [source_name(X)]))
        return self._adopt(predictor, estimator, held_out)

    @available_if(lambda self: hasattr(self.estimator, "partial_fit"))
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One more pass of SGD over these rows, in the encoding of the first fit."""
        check_is_fitted(self)
        predictor, estimator = self.predictor_, records.restore(self.predictor_.estimator)
        goal, n_rows = predictor.target, predictor.n_rows
        extra = [Column(predictor.weight, NUMBER)] if predictor.weight else []
        with self._threads(), self._labelled_table(X, y) as table:
            binding = predictor.bind(table, self._reading(False), [*extra, goal.column])
            for batch in table.batches():
                batch = target.usable(batch, binding, goal.name, predictor.weight)
                if batch.n_rows:
                    rows, values = (
                        table_rows.as_scipy(predictor.encoding.encode(batch)[0]),
                        goal.encode(batch),
                    )
                    labels = values if goal.classes is None else goal.classes[values.astype(int)]
                    estimator.partial_fit(
                        rows, labels, sample_weight=target.weights(batch, predictor.weight)
                    )
                    n_rows += batch.n_rows
        predictor = dataclasses.replace(
            predictor, estimator=records.record(estimator), n_rows=n_rows, figures=None
        )
        predictor.inputs = tuple(filter(None, {*self.predictor_.inputs, source_name(X)}))
        return self._adopt(predictor, estimator, None)

    def predict(self, X: Any, threshold: float | None = None) -> Any:
        """With a threshold, the second class wherever its probability is at least that."""
        check_is_fitted(self)
        if is_dask(X):
            return lazily(self, "predict", X, threshold)
        classes = self.predictor_.target.classes
        choices = self._run(X, lambda scores: self.predictor_.decide(scores, threshold))
        return choices if classes is None else classes[choices]

    def _has_probabilities(self) -> bool:
        return self.estimator is None or hasattr(self.estimator, "predict_proba")

    def _classifies(self) -> bool:
        return not isinstance(self.estimator, SGDRegressor)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Any:
        """A column for each of `classes_`."""
        if is_dask(X):
            return lazily(self, "predict_proba", X)
        return self._run(X, lambda scores: self.predictor_.estimator.probabilities(scores))

    @available_if(_classifies)
    def decision_function(self, X: Any) -> Any:
        if is_dask(X):
            return lazily(self, "decision_function", X)
        return self._run(X, lambda scores: scores[:, 0] if scores.shape[1] == 1 else scores)

    def predict_one(self, row: Mapping[Any, Any]) -> dict[str, Any]:
        """`prediction`, and `p_<class>` for each class, for a dict of one row's values."""
        try:
            scorer = self._scorer
        except AttributeError:
            check_is_fitted(self)
            scorer = self._scorer = RowScorer(self.predictor_)
            self.unseen_ = scorer.unseen
        return scorer.predict(row)

    def evaluate(self, X: Any, y: Any = None, threshold: float | None = None) -> Evaluation:
        """On rows that hold the target's column, or on X and y."""
        check_is_fitted(self)
        with self._threads(), self._labelled_table(X, y) as table:
            return self.predictor_.evaluate(table, self._reading(False), threshold)

    def score(self, X: Any, y: Any = None) -> float:
        """The accuracy, or for a regression R²."""
        return self.evaluate(X, y)["accuracy" if self._classifies() else "r2"]

    def summary(self, level: float = 0.95) -> Summary:
        """The coefficients in the columns' own units; with tests if there was no penalty."""
        check_is_fitted(self)
        return self.predictor_.summary(level)

    def save(self, path: PathLike) -> None:
        check_is_fitted(self)
        saved, settings = self.predictor_.estimator, self.get_params(deep=False)
        del settings["estimator"], settings["verbose"]
        saved = dataclasses.replace(saved, params=records.plain_params(saved.params))
        files.write(
            path,
            dataclasses.replace(self.predictor_, estimator=saved),
            settings=records.plain_params(settings),
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        if self._classifies():
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _adopt(self, predictor: Predictor, estimator: Any, held_out: Evaluation | None) -> Self:
        self.__dict__.pop("_scorer", None)
        self.predictor_, self.estimator_, self.notes_ = predictor, estimator, predictor.notes
        self.figures_, self.holdout_, self.unseen_ = predictor.figures, held_out, dict[str, int]()
        self.classes_ = predictor.target.classes
        return self

    def _threads(self) -> Team:
        """Holds reading and scoring, too, to the estimator's n_jobs."""
        return Team(getattr(self.estimator, "n_jobs", None))

    def _reading(self, is_training: bool = True) -> Reading:
        """Later files show their own header and spellings; the model has fallbacks for those."""
        is_many = isinstance(self.missing, Iterable) and not isinstance(self.missing, str)
        marks = tuple(map(str, self.missing if is_many else [self.missing]))
        reading = Reading(self.encoding, self.header, self.decimal, self.day_first, marks)
        if self.max_memory is not None and is_training:
            # A piece swells tenfold, and several are open.
            largest = max(1 << 20, int(spare_memory(as_bytes(self.max_memory)) / 100))
            reading = reading._replace(largest_piece=min(reading.largest_piece, largest))
        return reading if is_training else Reading(self.encoding)

    def _run(self, X: Any, finish: Callable[[Floats], Any]) -> Any:
        check_is_fitted(self)
        reading = self._reading(False)
        with self._threads(), self.predictor_.open(X, reading) as table:
            parts = list(self.predictor_.run(table, reading, lambda scored: finish(scored.scores)))
        for note in table.notes:
            warnings.warn(note, stacklevel=3)
        return np.concatenate(parts)

    @contextlib.contextmanager
    def _training_table(
        self, X: Any, y: Any, weight: Any, roles: Roles
    ) -> Iterator[tuple[Table, Roles]]:
        if is_path(X) and (y is not None or weight is not None):
            raise ValueError("A file must hold its own target and weights: name their columns.")
        if weight is not None and roles.weight is not None:
            raise ValueError("Give either sample_weight or the weight column, not both.")
        extra = {}
        if y is not None:  # under the name of any column that it replaces, which would be a leak
            name = _target_name(X, y, roles.target)
            extra[name], roles = _as_column(y), roles._replace(target=name)
        if weight is not None:
            extra[WEIGHT], roles = _as_column(weight), roles._replace(weight=WEIGHT)
        with (
            contextlib.nullcontext(frame_table(X, extra))
            if extra
            else opened(X, self._reading(), Expected(roles.names())) as table
        ):
            yield table, roles

    def _labelled_table(self, X: Any, y: Any) -> Any:
        X, y, _ = collected(X, y)
        if y is None:
            return self.predictor_.open(X, self._reading(False))
        return contextlib.nullcontext(frame_table(X, {self.predictor_.target.name: _as_column(y)}))


def _target_name(X: Any, y: Any, chosen: str | int | None) -> str:
    """That of the column which `chosen` names or numbers, if X has it; else `chosen`, or y's."""
    if chosen is not None:
        table, position = frame_table(X), None
        with contextlib.suppress(ValueError):
            position = Finder(table.names, table.origin).chosen(chosen)
        if position is not None:
            if not table.has_header:
                raise ValueError("For an array, give either y or the target's column, not both.")
            return table.names[position]
    known = (name for name in (chosen, getattr(y, "name", None)) if isinstance(name, str) and name)
    return next(known, "(target)")


def _as_column(values: Any) -> Any:
    return values if hasattr(values, "name") else np.ravel(values)
