"""What SGDClassifier and SGDRegressor share."""

import functools
import operator
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Bunch, check_random_state

from fastlogit.data.matrix import Matrix
from fastlogit.data.threads import Team
from fastlogit.estimators import parameters as allow
from fastlogit.estimators.inputs import as_start
from fastlogit.estimators.linear import LinearModel, in_precision
from fastlogit.kernels.runtime.language import Floats, Ints
from fastlogit.kernels.sgd.step import STOPPED, Rule
from fastlogit.sgd import divergence
from fastlogit.sgd.data import SGDData
from fastlogit.sgd.epochs import Progress, Run, Trainer
from fastlogit.sgd.intercept import follows_targets, start_of_pass
from fastlogit.sgd.online import learn_row
from fastlogit.sgd.recording import Recorder
from fastlogit.sgd.rule import SCHEDULES, make_rule
from fastlogit.sgd.state import SGDState

SHARED_PARAMETERS = {
    "penalty": allow.one_of(["l2", "l1", "elasticnet"]) | allow.NONE,
    "alpha": allow.NON_NEGATIVE,
    "l1_ratio": allow.PROPORTION | allow.NONE,
    "fit_intercept": allow.BOOLEAN,
    "max_iter": allow.POSITIVE_COUNT,
    "tol": allow.NON_NEGATIVE | allow.NONE,
    "shuffle": allow.BOOLEAN,
    "verbose": allow.VERBOSE,
    "epsilon": allow.NON_NEGATIVE,
    "random_state": allow.RANDOM_STATE,
    "learning_rate": allow.one_of(SCHEDULES),
    "eta0": allow.NON_NEGATIVE,
    "eta_min": allow.NON_NEGATIVE,
    "history": allow.HISTORY,
    "power_t": allow.FINITE,
    "early_stopping": allow.BOOLEAN,
    "validation_fraction": allow.FRACTION,
    "n_iter_no_change": allow.POSITIVE_COUNT,
    "warm_start": allow.BOOLEAN,
    "average": allow.BOOLEAN | allow.COUNT,
}
LARGEST_SEED = 2**31 - 1

# Checking the parameters takes longer than partial_fit on one row.
_last_checked: dict[type, tuple[tuple[Any, ...], Rule]] = {}


class SGDEstimator(LinearModel):
    _allowed: ClassVar[dict[str, allow.Allowed]]
    _classifies: ClassVar[bool]
    _state_: SGDState
    t_: float

    def sparsify(self) -> Self:
        """Make `coef_` sparse, and drop the averages and L1 debts that `partial_fit` would use."""
        self.__dict__.pop("_state_", None)
        return super().sparsify()

    def _rule(self, sparse: bool) -> Rule:
        """Check the parameters, unless they are the very objects that were checked last time."""
        given = (sparse, *map(self.__dict__.get, self._allowed))
        checked, rule = _last_checked.get(type(self), ((), None))
        if rule is None or not all(map(operator.is_, given, checked)):
            allow.check_parameters(self, self._allowed)
            rule = make_rule(self, self._classifies, sparse)
            _last_checked[type(self)] = given, rule
        return rule

    def _fit(
        self,
        rule: Rule,
        matrix: Matrix,
        target: Floats,
        weight: Floats | None,
        n_models: int,
        coef_init: Any,
        intercept_init: Any,
        fitted: dict[str, Any],
    ) -> None:
        if self.power_t < 0:
            warnings.warn(
                "Negative values for `power_t` are deprecated: they make the steps grow.",
                FutureWarning,
                stacklevel=3,
            )
        if self.warm_start and hasattr(self, "coef_"):
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        start = SGDState.starting_at(
            *as_start(coef_init, intercept_init, n_models, matrix.n_columns)
        )
        t = 1.0
        is_from_zero = coef_init is None and intercept_init is None
        if self.max_iter == 1 and is_from_zero and not self.early_stopping:
            start, weight, t = start_of_pass(
                _untrained(rule, n_models, matrix), rule, target, weight, t
            )
        held_out = self._hold_out(target, weight) if self.early_stopping else None
        data = SGDData(matrix.by_rows(), target, weight, n_models, self._seed(matrix), held_out)
        with self._progress("epoch", self.max_iter) as progress:
            run, trained = self._train(
                data, rule, start, t, int(self.max_iter), matrix.dtype, progress
            )
        if self.tol is not None and not run.state.models.scalars[:, STOPPED].all():
            warnings.warn(
                f"Maximum number of iteration reached before convergence "
                f"(max_iter={self.max_iter}). Raise max_iter, or set tol=None.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self._adopt(fitted | trained)

    def _partial_fit(
        self,
        rule: Rule,
        matrix: Matrix,
        target: Floats,
        weight: Floats | None,
        n_models: int,
        fitted: dict[str, Any],
    ) -> None:
        if hasattr(self, "coef_"):
            start, dtype = self._resume(n_models, matrix.n_columns)
        else:
            start, dtype = _untrained(rule, n_models, matrix), matrix.dtype
        matrix, t = matrix.by_rows(), float(self.__dict__.get("t_", 1.0))
        start, weight, t = start_of_pass(start, rule, target, weight, t)
        is_plain_row = matrix.n_rows == 1 and weight is None and not (self.history or self.verbose)
        if is_plain_row and (run := learn_row(start, rule, matrix, target, t)):
            trained = self._attributes(run, run.t, dtype)
        else:
            data = SGDData(matrix, target, weight, n_models, self._seed(matrix))
            with self._progress("epoch", 1) as progress:
                _, trained = self._train(data, rule, start, t, None, dtype, progress)
        self.__dict__.update(trained)
        self.__dict__.update(fitted)

    def _refuse_early_stopping(self) -> None:
        if self.early_stopping:
            raise ValueError(
                "early_stopping should be False with partial_fit, which runs one epoch."
            )

    def _resume(self, n_models: int, n_features: int) -> tuple[SGDState, Any]:
        """The state to go on from, and its dtype. An edited `coef_` or `intercept_` wins."""
        coef, state = self._dense_coef(), self.__dict__.get("_state_")
        dtype = np.float32 if coef.dtype == np.float32 else np.float64
        if state is not None and (len(state.models.weights), state.n_features) == (
            n_models,
            n_features,
        ):
            own_coef, own_intercept, _ = state.read()
            if _is_rounding_of(coef, own_coef) and _is_rounding_of(
                np.asarray(self.intercept_), own_intercept
            ):
                return state, dtype
        return SGDState.starting_at(*as_start(coef, self.intercept_, n_models, n_features)), dtype

    def _train(
        self,
        data: SGDData,
        rule: Rule,
        start: SGDState,
        t: float,
        max_epochs: int | None,
        dtype: Any,
        progress: Progress | None = None,
    ) -> tuple[Run, dict[str, Any]]:
        """The run, and the fitted attributes that follow. No max_epochs means partial_fit."""
        with Team(self.__dict__.get("n_jobs")) as team:
            recorder = (
                Recorder(data, rule, max_epochs or 1, self.history == "update")
                if self.history
                else None
            )
            trainer = Trainer(data, rule, t, max_epochs or 1, team, progress, recorder)
            run, restarted = divergence.train(trainer, start, streams=max_epochs is None)
        if restarted:
            warnings.warn(
                "SGD diverged, so it started again with steps too short to overshoot. "
                "Scaled features (StandardScaler) or a smaller eta0 would fit better and sooner.",
                ConvergenceWarning,
                stacklevel=4,
            )
        trained = self._attributes(
            run, t + run.n_epochs * data.samples.n_turns if max_epochs else run.t, dtype
        )
        if history := run.history:
            history.trim()
            if max_epochs is None and (earlier := self.__dict__.get("_history_")):
                earlier.add(**history.entries())
                history = earlier
            entries = history.entries()
            entries["coef"] = entries["coef"] if self._classifies else entries["coef"][:, 0]
            trained |= {"history_": Bunch(**entries), "_history_": history}
        return run, trained

    def _attributes(self, run: Run, t: float, dtype: Any) -> dict[str, Any]:
        coef, intercept = in_precision(run.coef, run.intercept, dtype)
        return {
            "coef_": coef if self._classifies else coef[0],
            "intercept_": intercept if len(intercept) > 1 else run.intercept,  # as in scikit-learn
            "n_iter_": run.n_epochs,
            "t_": t,
            "_state_": run.state,
        }

    def _seed(self, matrix: Matrix) -> int | None:
        """The seed of the shuffle, if there is one."""
        if not self.shuffle or matrix.n_rows == 1:
            return None
        draw = _cached_seed if isinstance(self.random_state, int) else _draw_seed
        return draw(self.random_state, self._classifies)

    def _hold_out(self, target: Floats, weight: Floats | None) -> Ints:
        from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

        kept = np.arange(len(target)) if weight is None else np.flatnonzero(weight)
        kind = StratifiedShuffleSplit if self._classifies else ShuffleSplit
        splitter = kind(test_size=self.validation_fraction, random_state=self.random_state)
        return kept[next(splitter.split(kept, target[kept]))[1]]


def _untrained(rule: Rule, n_models: int, matrix: Matrix) -> SGDState:
    """The start of a single pass."""
    state = SGDState.starting_at(*as_start(None, None, n_models, matrix.n_columns))
    state.first_targets = np.empty(0) if follows_targets(rule) else None
    return state


def _is_rounding_of(shown: Any, exact: Floats) -> bool:
    return (
        shown.tobytes()
        == (exact.astype(np.float32) if shown.dtype == np.float32 else exact).tobytes()
    )


def _draw_seed(random_state: Any, classifies: bool) -> int:
    """The seed that scikit-learn would draw, so that the same random_state gives the same model."""
    generator = check_random_state(random_state)
    if classifies:
        generator.randint(1, LARGEST_SEED)
    return int(generator.randint(LARGEST_SEED))


_cached_seed = functools.lru_cache(_draw_seed)  # seeding a generator outlasts a small batch
