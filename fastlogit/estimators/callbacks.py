"""Reports a fit's iterations to scikit-learn's callbacks."""

from typing import Any

from fastlogit.kernels.runtime.language import Floats


class IterationTasks:
    """A LogisticSpec's callback: a task for the fit, and one inside it for each iteration.

    Whether an iteration follows is not known in advance, so as in scikit-learn the last is empty.
    """

    def __init__(self, estimator: Any, X: Any, y: Any, weight: Any, fitted: dict[str, Any]) -> None:
        metadata = None if weight is None else {"sample_weight": weight}
        self.data = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
        self.fitted = fitted
        self.iteration: Any = None
        self.fit = estimator._init_callback_context(max_subtasks=None)
        self.fit.call_on_fit_task_begin(**self.data)

    def __call__(self, classes: Any, coef: Floats) -> None:
        state = {
            "classes_": classes,
            "coef_": coef[:, :-1].copy(),
            "intercept_": coef[:, -1].copy(),
        }
        data = self.data | {"reconstruction_attributes": self.fitted | state}
        if self.iteration:
            self.iteration.call_on_fit_task_end(**data)
        self.iteration = self.fit.subcontext(task_name="iteration")
        self.iteration.call_on_fit_task_begin(**data)

    def close(self) -> None:
        self.iteration.call_on_fit_task_end(**self.data)
        self.fit.call_on_fit_task_end(reconstruction_attributes={}, **self.data)


def tasks_for(estimator: Any, *args: Any) -> IterationTasks | None:
    """None without callbacks. A meta-estimator hands its own down in the same attribute."""
    return IterationTasks(estimator, *args) if getattr(estimator, "_skl_callbacks", None) else None
