"""What LogisticRegression and LogisticRegressionCV share."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastlogit.data import parameters as allow
from fastlogit.data.blocks import Block, Labelled, Reweighted, Source, class_totals, reweighted
from fastlogit.data.matrix import Matrix
from fastlogit.data.threads import Team
from fastlogit.estimators import inputs, labels
from fastlogit.estimators.linear import LinearClassifier
from fastlogit.estimators.on_dask import gathered, is_dask, labelled, lazily
from fastlogit.estimators.separation import name_separation
from fastlogit.estimators.summarise import Findings, summarise
from fastlogit.kernels.linear.predict import ONE_VS_REST, SOFTMAX
from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.logistic.design import Design
from fastlogit.logistic.fit import Fit, Problem, rounding_cost, solving
from fastlogit.logistic.solve import NAMED_SOLVERS, Settings
from fastlogit.model.linear import in_precision
from fastlogit.model.weightless import is_limiting
from fastlogit.report.summary import Summary
from fastlogit.solvers.penalty import Penalty

SHARED_PARAMETERS = {
    "penalty": allow.one_of(["l2", "l1", "elasticnet", "none", "deprecated"]) | allow.NONE,
    "dual": allow.BOOLEAN,
    "tol": allow.NON_NEGATIVE | allow.NONE,
    "fit_intercept": allow.BOOLEAN,
    "intercept_scaling": allow.POSITIVE,
    "class_weight": allow.CLASS_WEIGHT,
    "random_state": allow.RANDOM_STATE,
    "solver": allow.one_of(["auto", *NAMED_SOLVERS, "sag", "saga", "liblinear"]),
    "max_iter": allow.COUNT,
    "multi_class": allow.one_of(["auto", "multinomial", "ovr"]),
    "verbose": allow.VERBOSE,
    "n_jobs": allow.N_JOBS,
}
ROUNDING_ALLOWANCE = 1e-6  # of the objective, for the gap and the rounding to float32 together
L1_RATIO_OF = {"l2": 0.0, "l1": 1.0, "none": 0.0, None: 0.0}


class LogisticModel(LinearClassifier):
    """An `offset` is added to the scores: one for each row, or for each row and class."""

    def decision_function(self, X: Any, offset: Any = None) -> Any:
        """Scores: a column per class, or for two classes one value per row, for `classes_[1]`."""
        if is_dask(X):
            return lazily(self, "decision_function", X, offset=offset)
        return self._scores(X, offset)

    def predict(self, X: Any, offset: Any = None) -> Any:
        """The most probable class."""
        if is_dask(X):
            return lazily(self, "predict", X, offset=offset)
        return self._classes_of(self._scores(X, offset))

    def predict_proba(self, X: Any, offset: Any = None) -> Any:
        """Probabilities, a column for each of `classes_`."""
        if is_dask(X):
            return lazily(self, "predict_proba", X, offset=offset)
        return self._evaluate(X, self._link(), offset=offset)

    def predict_log_proba(self, X: Any, offset: Any = None) -> Any:
        """The logarithm of `predict_proba`, exact even where that rounds to 0."""
        if is_dask(X):
            return lazily(self, "predict_log_proba", X, offset=offset)
        return self._evaluate(X, self._link(), True, offset=offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy."""
        from sklearn.metrics import accuracy_score

        if is_dask(X):
            predicted, y, sample_weight = gathered(self.predict, X, y, sample_weight, offset)
        else:
            predicted = self.predict(X, offset)
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        level: float = 0.95,
        *,
        robust: bool = False,
        weights: str = "counts",
        reference: Any = None,
    ) -> Summary:
        """The coefficient table, given the same rows as `fit`. See docs/inference.md.

        `robust` asks for sandwich errors. `weights` says whether sample weights are "counts" of
        identical rows, or "sampling" weights, which always get sandwich errors.
        """
        check_is_fitted(self)
        if robust not in (True, False):
            raise ValueError(
                f"robust must be True, for sandwich errors of the kind HC0, or False; got "
                f"{robust!r}. There are no clustered or other kinds."
            )
        if weights not in ("counts", "sampling"):
            raise ValueError(f"weights must be 'counts' or 'sampling'; got {weights!r}.")
        if self._link() == ONE_VS_REST and len(self.classes_) > 2:
            raise ValueError(
                "One-vs-rest is several models: fit and summarise each class as y == label."
            )
        coef = np.column_stack([self._dense_coef(), self.intercept_]).astype(float)
        if is_limiting(coef[:, :-1], coef[:, -1]).any():
            raise ValueError(
                "A class had no weight in the fit, so has no finite estimate: leave its rows out."
            )
        if np.array_equal(self._exact_coef_.astype(self.coef_.dtype), coef):
            coef = self._exact_coef_  # rounding to float32 moves it off the optimum
        names = self._names(X, self.__dict__)
        findings = Findings(
            names,
            self.classes_,
            coef,
            self._is_penalised_,
            self.separating_columns_,
            self._problem(len(self.classes_), len(names)).penalty(len(names), 1, 0).l2 == 0,
        )
        power = (
            2 if weights == "sampling" or self.class_weight is not None else 1 if robust else None
        )
        with Team(self.n_jobs) as team:
            if is_dask(X):
                X = labelled(X, y, sample_weight, offset, self)[0]
            if isinstance(X, Labelled):
                source = self._weighed(X, team)
            else:
                matrix = inputs.as_known_matrix(self, X)
                target = labels.encode_as(inputs.as_column(y, matrix.n_rows), self.classes_)
                source = self._block(matrix, self.classes_, target, sample_weight, offset, team)
            with solving(source):
                return summarise(
                    Problem(len(self.classes_), False, self.fit_intercept).design(source),
                    findings,
                    level,
                    reference,
                    power,
                )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.solver != "liblinear" or self.multi_class == "ovr"
        return tags

    def _link(self) -> int:
        return (
            ONE_VS_REST if self.__dict__.get("multi_class_", self.multi_class) == "ovr" else SOFTMAX
        )

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, team: Team
    ) -> tuple[Source, Problem, dict[str, Any]]:
        """The checked rows, the problem to solve on them, and the attributes that describe them."""
        fitted: dict[str, Any] = {}
        if is_dask(X):
            X, fitted = labelled(X, y, sample_weight, offset)
        if isinstance(X, Labelled):
            n_columns = X.source.shape.n_columns
            fitted |= {"classes_": X.classes, "n_features_in_": n_columns}
            return self._weighed(X, team), self._problem(len(X.classes), n_columns), fitted
        matrix = inputs.as_matrix(X)
        classes, target = labels.encode(inputs.as_column(y, matrix.n_rows))
        block = self._block(matrix, classes, target, sample_weight, offset, team)
        fitted = inputs.describe_features(X, matrix) | {"classes_": classes}
        return block, self._problem(len(classes), matrix.n_columns), fitted

    def _weighed(self, rows: Labelled, team: Team) -> Source:
        source = rows.source
        source = dataclasses.replace(source, team=team) if isinstance(source, Block) else source
        if self.class_weight is None:
            return source
        totals = source.sum(class_totals, len(rows.classes))
        factors = labels.class_factors(self.class_weight, rows.classes, lambda: totals)
        inputs.require_some_weight(totals * factors)
        return (
            reweighted(source, factors)
            if isinstance(source, Block)
            else Reweighted(source, factors)
        )

    def _block(
        self,
        matrix: Matrix,
        classes: Any,
        target: Floats,
        sample_weight: Any,
        offset: Any,
        team: Team,
    ) -> Block:
        weight = inputs.as_weights(sample_weight, matrix.n_rows)
        weight = labels.weigh_classes(self.class_weight, classes, target, weight, weight)
        inputs.require_some_weight(weight)
        offset = inputs.as_offset(offset, matrix.n_rows, labels.n_models(classes))
        matrix = matrix.by_rows() if matrix.is_sparse else matrix
        return Block(matrix, target, ABSENT if weight is None else weight, offset, team)

    def _problem(self, n_classes: int, n_columns: int) -> Problem:
        factors = None
        if self.penalty_factor is not None:
            factors = inputs.as_finite(self.penalty_factor, "penalty_factor")
            if factors.shape != (n_columns,) or factors.min() < 0:
                raise ValueError(
                    f"penalty_factor must hold {n_columns} numbers >= 0, one for each column of X."
                )
        is_liblinear, one_vs_rest = self.solver == "liblinear", self.multi_class == "ovr"
        if is_liblinear and n_classes > 2 and not one_vs_rest:
            raise ValueError(
                "The 'liblinear' solver does not support multiclass classification. Only binary "
                "classification is supported. Add multi_class='ovr', or use solver='auto'."
            )
        scaling = float(self.intercept_scaling) if is_liblinear else None
        return Problem(n_classes, one_vs_rest, bool(self.fit_intercept), scaling, factors)

    def _settings(self, has_l1: bool) -> Settings:
        if has_l1 and self.solver in NAMED_SOLVERS:
            raise ValueError(
                f"Solver {self.solver} supports only 'l2' or None penalties, since it needs a "
                "smooth objective. The default, solver='auto', takes any penalty."
            )
        rate = self.__dict__.get("learning_rate")
        if rate is not None and self.solver != "gd":
            raise ValueError(f"learning_rate is for solver='gd', not {self.solver!r}.")
        return Settings(self.solver, self.tol, int(self.max_iter), rate)

    @staticmethod
    def _names(X: Any, fitted: dict[str, Any]) -> list[str]:
        if isinstance(X, Labelled) and X.names:
            return X.names()
        if "feature_names_in_" in fitted:
            return list(fitted["feature_names_in_"])
        return [f"x{j}" for j in range(fitted["n_features_in_"])]

    def _describe(
        self,
        result: Fit,
        X: Any,
        design: Design,
        problem: Problem,
        penalty: Penalty,
        fitted: dict[str, Any],
    ) -> dict[str, Any]:
        """The fitted attributes of a result. Warns of separation."""
        separating = name_separation(result, design.source, lambda: self._names(X, fitted))
        dtype: Any = np.float64
        gap = result.gap
        if design.shape.is_single and self.solver != "liblinear":  # as in scikit-learn
            with np.errstate(all="ignore"):
                cost = rounding_cost(design, problem, penalty, result)
            if cost + (gap if gap <= ROUNDING_ALLOWANCE else 0) <= ROUNDING_ALLOWANCE:
                dtype, gap = np.float32, gap + cost
        coef, intercept = in_precision(result.coef[:, :-1].copy(), result.coef[:, -1].copy(), dtype)
        return {
            "coef_": coef,
            "intercept_": intercept,
            "n_iter_": np.array(result.n_iter, np.int32),
            "_exact_coef_": result.coef if dtype == np.float32 else np.empty(0),
            "solver_": result.method,
            "separating_columns_": separating,
            "_is_penalised_": bool(penalty.l2.any() or penalty.l1.any()),
            "gap_": gap,
            "converged_": result.converged,
            "multi_class_": "ovr" if self.multi_class == "ovr" else "multinomial",
        }
