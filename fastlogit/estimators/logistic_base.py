"""What LogisticRegression and LogisticRegressionCV share."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastlogit.data.blocks import Block
from fastlogit.data.threads import Team
from fastlogit.estimators import inputs, labels
from fastlogit.estimators import parameters as allow
from fastlogit.estimators.linear import LinearClassifier, in_precision
from fastlogit.kernels.language import ABSENT
from fastlogit.kernels.predict import ONE_VS_REST, SOFTMAX
from fastlogit.training.logistic.fit import Fit, Problem
from fastlogit.training.logistic.solve import NAMED_SOLVERS, Settings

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
# Programs filter warnings by their first words, so those are the ones that they know.
OPENINGS = {
    "liblinear": "Liblinear failed to converge, increase the number of iterations.",
    "newton-cholesky": "Newton solver did not converge after {n} iterations.",
    **dict.fromkeys(
        ["sag", "saga"], "The max_iter was reached which means the coef_ did not converge."
    ),
}
L1_RATIO_OF = {"l2": 0.0, "l1": 1.0, "none": 0.0, None: 0.0}


class LogisticModel(LinearClassifier):
    def predict_proba(self, X: Any) -> Any:
        """Probabilities, a column for each of `classes_`."""
        return self._evaluate(X, self._link())

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`, exact even where that rounds to 0."""
        return self._evaluate(X, self._link(), logarithm=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.solver != "liblinear" or self.multi_class == "ovr"
        return tags

    def _link(self) -> int:
        return (
            ONE_VS_REST if self.__dict__.get("multi_class_", self.multi_class) == "ovr" else SOFTMAX
        )

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, team: Team
    ) -> tuple[Block, Problem, dict[str, Any]]:
        """The checked rows, the problem to solve on them, and the attributes that describe them."""
        matrix = inputs.as_matrix(X)
        classes, target = labels.encode(inputs.as_column(y, matrix.n_rows))
        weight = inputs.as_weights(sample_weight, matrix.n_rows)
        weight = labels.weigh_classes(self.class_weight, classes, target, weight, weight)
        labels.require_two_weighted(classes, target, weight)
        fitted = inputs.describe_features(X, matrix) | {"classes_": classes}
        block = Block(
            matrix.by_rows() if matrix.is_sparse else matrix,
            target,
            ABSENT if weight is None else weight,
            team=team,
        )
        return block, self._problem(len(classes)), fitted

    def _problem(self, n_classes: int) -> Problem:
        is_liblinear, one_vs_rest = self.solver == "liblinear", self.multi_class == "ovr"
        if is_liblinear and n_classes > 2 and not one_vs_rest:
            raise ValueError(
                "The 'liblinear' solver does not support multiclass classification. Only binary "
                "classification is supported. Add multi_class='ovr', or use solver='auto'."
            )
        scaling = float(self.intercept_scaling) if is_liblinear else None
        return Problem(n_classes, one_vs_rest, bool(self.fit_intercept), scaling)

    def _settings(self, has_l1: bool) -> Settings:
        if has_l1 and self.solver in NAMED_SOLVERS:
            raise ValueError(
                f"Solver {self.solver} supports only 'l2' or None penalties, since it needs a smooth "
                "objective. The default, solver='auto', takes any penalty."
            )
        rate = self.__dict__.get("learning_rate")
        if rate is not None and self.solver != "gd":
            raise ValueError(f"learning_rate is for solver='gd', not {self.solver!r}.")
        return Settings(self.solver, self.tol, int(self.max_iter), rate)

    def _describe(self, result: Fit, block: Block) -> dict[str, Any]:
        """The fitted attributes of a result."""
        dtype = np.float64 if self.solver == "liblinear" else block.matrix.dtype  # as scikit-learn
        coef, intercept = in_precision(result.coef[:, :-1].copy(), result.coef[:, -1].copy(), dtype)
        return {
            "coef_": coef,
            "intercept_": intercept,
            "n_iter_": np.array(result.n_iter, np.int32),
            "solver_": result.method,
            "gap_": result.gap,
            "converged_": result.converged,
            "multi_class_": "ovr" if self.multi_class == "ovr" else "multinomial",
        }


def warn_unless_converged(results: list[Fit], settings: Settings, stacklevel: int = 3) -> None:
    failed = [result for result in results if not result.converged]
    if not failed:
        return
    worst = max(failed, key=lambda result: result.gap)
    n_iter = max(worst.n_iter)
    opening = OPENINGS.get(settings.solver, "{solver} failed to converge after {n} iteration(s).")
    advice = "Increase the number of iterations, max_iter"
    advice += ", or use solver='auto'." if settings.solver in NAMED_SOLVERS else "."
    if any(result.steps_too_long for result in failed):
        message = f"learning_rate={settings.learning_rate} is too large to converge: the objective is still rising on some steps."
        warnings.warn(
            f"{message} Lower it, or leave it out for a line search.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )
        return
    if n_iter < settings.max_iter:
        opening = "Rounding stopped the solver after {n} iteration(s)."
        advice = "Some columns vary only in their last digits: centre them."
    warnings.warn(
        f"{opening.format(solver=settings.solver, n=n_iter)} The objective is about {worst.gap:.1e} "
        f"(relative) above its minimum. {advice}",
        ConvergenceWarning,
        stacklevel=stacklevel,
    )
