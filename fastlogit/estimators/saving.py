"""save and load."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from fastlogit.data.atomic import PathLike
from fastlogit.estimators import records
from fastlogit.model.saved import SavedEstimator
from fastlogit.tables import saving as files


def save(model: Any, path: PathLike) -> None:
    """Write a fitted estimator or TableModel. If that fails, any earlier file stays as it was."""
    if hasattr(model, "predictor_"):
        model.save(path)
    else:
        check_is_fitted(model)
        files.save(path, records.record(model), {})


def load(path: PathLike) -> Any:
    """The model that was saved, ready to predict or to go on with `partial_fit`."""
    return files.read(path, _build)


def _build(content: dict[str, Any]) -> Any:
    if isinstance(content["model"], SavedEstimator):
        return records.restore(content["model"])
    from fastlogit.estimators.table_model import TableModel

    return TableModel.around(content["model"], content.get("settings", {}))
