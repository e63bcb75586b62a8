"""LogisticRegression."""

import math
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.callback import CallbackSupportMixin, with_callbacks

from fastlogit.data.threads import Team
from fastlogit.estimators import inputs
from fastlogit.estimators import parameters as allow
from fastlogit.estimators.callbacks import IterationTasks
from fastlogit.estimators.logistic_base import (
    L1_RATIO_OF,
    SHARED_PARAMETERS,
    LogisticModel,
    warn_unless_converged,
)
from fastlogit.kernels.language import Floats
from fastlogit.training.logistic.fit import fit, solving


class LogisticRegression(CallbackSupportMixin, LogisticModel):
    """Logistic regression that reaches its optimum on unscaled data, with any penalty.

    It minimises C Σ weight × log loss + (1 - l1_ratio)/2 |w|² + l1_ratio |w|₁, and has the
    parameters, methods and fitted attributes of scikit-learn's class of this name.
    docs/logistic-regression.md describes them and the additions.

    >>> X, y = [[0], [1], [2], [3]], ["no", "yes", "no", "yes"]
    >>> LogisticRegression(C=float("inf")).fit(X, y).coef_.round(4)
    array([[0.9082]])
    """

    _allowed: ClassVar = SHARED_PARAMETERS | {
        "C": allow.number("a number > 0", lambda value: value > 0),
        "l1_ratio": allow.PROPORTION | allow.NONE,
        "warm_start": allow.BOOLEAN,
    }

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 0.0001,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 100,
        multi_class: str = "auto",
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.multi_class = multi_class
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the coefficients that minimise the objective."""
        allow.check_parameters(self, self._allowed)
        C, l1_ratio = self._strength()
        settings = self._settings(l1_ratio > 0 and C < math.inf)
        with Team(self.n_jobs) as team, self._ticks("iteration", None) as tick:
            block, problem, fitted = self._prepare(X, y, sample_weight, team)
            n_columns = block.matrix.n_columns
            start = self._start(problem.n_models, n_columns)
            watchers = [tick] if self.verbose else []
            if tasks := self._tasks(X, y, sample_weight, start, problem.n_models, fitted):
                watchers.append(tasks)

            def watch(coef: Floats) -> None:
                for watcher in watchers:
                    watcher(coef)

            with solving(block):
                penalty = problem.penalty(n_columns, C, l1_ratio)
                result = fit(
                    problem.design(block),
                    problem,
                    penalty,
                    settings,
                    start,
                    watch if watchers else None,
                )
        fitted |= self._describe(result, block)
        warn_unless_converged([result], settings)
        self._adopt(fitted)
        if tasks:
            tasks.close()
        return self

    def _tasks(
        self,
        X: Any,
        y: Any,
        weight: Any,
        start: Floats | None,
        n_models: int,
        fitted: dict[str, Any],
    ) -> IterationTasks | None:
        # A meta-estimator hands its own callbacks down in the same attribute.
        if not getattr(self, "_skl_callbacks", None):
            return None
        start = np.zeros((n_models, fitted["n_features_in_"] + 1)) if start is None else start
        metadata = None if weight is None else {"sample_weight": weight}
        return IterationTasks(self, start, dict(fitted), X=X, y=y, metadata=metadata)

    def _strength(self) -> tuple[float, float]:
        """C and l1_ratio, from either spelling."""
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be given when penalty is 'elasticnet'.")
        l1_ratio = L1_RATIO_OF.get(self.penalty, float(self.l1_ratio or 0))
        if self.l1_ratio and self.l1_ratio != l1_ratio:
            warnings.warn(
                f"l1_ratio parameter is only used when penalty is 'elasticnet'. Got (penalty={self.penalty}).",
                stacklevel=3,
            )
        if self.penalty not in (None, "none"):
            return float(self.C), l1_ratio
        if self.C not in (1, math.inf):
            warnings.warn(f"Setting penalty=None will ignore the C of {self.C}.", stacklevel=3)
        return math.inf, 0.0

    def _start(self, n_models: int, n_columns: int) -> Floats | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        if self.coef_.shape != (n_models, n_columns):
            raise ValueError(
                f"warm_start needs the same classes and features as before: coef_ has shape "
                f"{self.coef_.shape}, not {(n_models, n_columns)}."
            )
        return np.column_stack(inputs.as_start(self.coef_, self.intercept_, n_models, n_columns))
