"""Reports a fit's iterations to scikit-learn's callbacks."""

from typing import Any

from fastlogit.kernels.runtime.language import Floats


class IterationTasks:
    """A task for the fit, and one inside it for each iteration.

    Whether an iteration follows is not known in advance, so as in scikit-learn the last is empty.
    """

    def __init__(self, estimator: Any, start: Floats, fitted: dict[str, Any], **data: Any) -> None:
        self.fitted, self.data = fitted, {"estimator": estimator, **data}
        self.fit = estimator._init_callback_context(max_subtasks=None)
        self.fit.call_on_fit_task_begin(**self.data)
        self._begin(start)

    def __call__(self, coef: Floats) -> None:
        self.iteration.call_on_fit_task_end(
            reconstruction_attributes=self._state(coef), **self.data
        )
        self._begin(coef)

    def close(self) -> None:
        self.iteration.call_on_fit_task_end(**self.data)
        self.fit.call_on_fit_task_end(reconstruction_attributes={}, **self.data)

    def _begin(self, coef: Floats) -> None:
        self.iteration = self.fit.subcontext(task_name="iteration")
        self.iteration.call_on_fit_task_begin(
            reconstruction_attributes=self._state(coef), **self.data
        )

    def _state(self, coef: Floats) -> dict[str, Any]:
        return self.fitted | {"coef_": coef[:, :-1].copy(), "intercept_": coef[:, -1].copy()}
