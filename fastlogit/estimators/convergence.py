"""Tells the user of a fit that ended short of its optimum."""

import warnings

from sklearn.exceptions import ConvergenceWarning

from fastlogit.logistic.fit import Fit
from fastlogit.logistic.solve import NAMED_SOLVERS, Settings

# Programs filter warnings by their first words, so those are the ones that they know.
OPENINGS = {
    "liblinear": "Liblinear failed to converge, increase the number of iterations.",
    "newton-cholesky": "Newton solver did not converge after {n} iterations.",
    **dict.fromkeys(
        ["sag", "saga"], "The max_iter was reached which means the coef_ did not converge."
    ),
}


def warn_unless_converged(results: list[Fit], settings: Settings, stacklevel: int = 3) -> None:
    """Without a tol nothing was promised, so only steps that are too long are worth a warning."""
    failed = [
        result
        for result in results
        if not (result.converged or result.separating)
        and (settings.tol is not None or result.steps_too_long)
    ]
    if not failed:
        return
    worst = max(failed, key=lambda result: result.gap)
    n_iter = max(worst.n_iter)
    opening = OPENINGS.get(settings.solver, "{solver} failed to converge after {n} iteration(s).")
    advice = "Increase the number of iterations, max_iter"
    advice += ", or use solver='auto'." if settings.solver in NAMED_SOLVERS else "."
    if any(result.steps_too_long for result in failed):
        warnings.warn(
            f"learning_rate={settings.learning_rate} is too large to converge: the objective is "
            "still rising on some steps. Lower it, or leave it out for a line search.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )
        return
    if n_iter < settings.max_iter:
        opening = "Rounding stopped the solver after {n} iteration(s)."
        advice = "Look for huge outliers, and for columns that vary only in their last digits."
    warnings.warn(
        f"{opening.format(solver=settings.solver, n=n_iter)} The objective may be "
        f"{worst.gap:.1e} (relative) above its minimum. {advice}",
        ConvergenceWarning,
        stacklevel=stacklevel,
    )
