"""LogisticRegression."""

import math
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import Bunch

from fastlogit.data import parameters as allow
from fastlogit.data.threads import Team
from fastlogit.estimators import inputs
from fastlogit.estimators.callbacks import IterationTasks
from fastlogit.estimators.convergence import warn_unless_converged
from fastlogit.estimators.logistic_base import L1_RATIO_OF, SHARED_PARAMETERS, LogisticModel
from fastlogit.kernels.runtime.language import Floats
from fastlogit.logistic.fit import Watch, solving
from fastlogit.logistic.weighted_classes import fit
from fastlogit.model.history import History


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
        "learning_rate": allow.POSITIVE | allow.NONE,
        "history": allow.HISTORY,
    }

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float | None = 0.0001,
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
        learning_rate: float | None = None,
        history: str | None = None,
        penalty_factor: Any = None,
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
        self.learning_rate = learning_rate
        self.history = history
        self.penalty_factor = penalty_factor

    @with_callbacks
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
        offset: Any = None,
    ) -> Self:
        """Find the coefficients that minimise the objective."""
        allow.check_parameters(self, self._allowed)
        C, l1_ratio = self._strength()
        settings = self._settings(l1_ratio > 0 and math.inf > C)
        with Team(self.n_jobs) as team, self._ticks("iteration", None) as tick:
            source, problem, fitted = self._prepare(X, y, sample_weight, offset, team)
            n_columns = source.shape.n_columns
            start = self._start(coef_init, intercept_init, problem.n_models, n_columns)
            capacity = self.max_iter * len(problem.positives)
            history = History(capacity, problem.n_models, n_columns) if self.history else None
            tasks = self._tasks(X, y, sample_weight, start, problem.n_models, fitted)

            def report(coefs: Floats, values: Floats) -> None:
                if history:
                    history.add(coefs[..., :-1], coefs[..., -1], values)
                for coef in coefs if tasks or self.verbose else ():
                    tick()
                    if tasks:
                        tasks(coef)

            watch = Watch(report, bool(history)) if history or tasks or self.verbose else None
            with solving(source):
                penalty = problem.penalty(n_columns, C, l1_ratio)
                design = problem.design(source)
                result = fit(design, problem, penalty, settings, start, watch)
        fitted |= self._describe(result, X, design, problem, penalty, fitted)
        if history:
            history.trim()
            fitted["history_"] = Bunch(**history.entries())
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
                "l1_ratio parameter is only used when penalty is 'elasticnet'. "
                f"Got (penalty={self.penalty}).",
                stacklevel=3,
            )
        if self.penalty not in (None, "none"):
            return float(self.C), l1_ratio
        if self.C not in (1, math.inf):
            warnings.warn(f"Setting penalty=None will ignore the C of {self.C}.", stacklevel=3)
        return math.inf, 0.0

    def _start(self, coef: Any, intercept: Any, n_models: int, n_columns: int) -> Floats | None:
        if not self.fit_intercept and np.any(intercept):
            raise ValueError("intercept_init must be 0 or None with fit_intercept=False.")
        if self.warm_start and hasattr(self, "coef_"):
            if coef is None and self.coef_.shape != (n_models, n_columns):
                raise ValueError(
                    f"warm_start needs the same classes and features as before: coef_ has shape "
                    f"{self.coef_.shape}, not {(n_models, n_columns)}."
                )
            coef = self.coef_ if coef is None else coef
            intercept = self.intercept_ if intercept is None else intercept
        if coef is None and intercept is None:
            return None
        return np.column_stack(
            inputs.as_start(coef, intercept if self.fit_intercept else None, n_models, n_columns)
        )
