"""A record of a model after each step of its training."""

from typing import Any

import numpy as np

from fastlogit.data.resources import fits_in_memory


class History:
    """Room for `capacity` entries, which takes no memory until it is used."""

    def __init__(self, capacity: int, n_models: int, n_features: int) -> None:
        n_bytes = 8 * capacity * (n_models * (n_features + 1) + 1)
        if not fits_in_memory(2 * n_bytes):
            raise ValueError(
                f"A history of up to {capacity:,} steps would take {n_bytes / 1e9:,.1f} GB, which "
                "is too much for the free memory. Lower max_iter, or record less often."
            )
        self.arrays = {
            "coef": np.empty((capacity, n_models, n_features)),
            "intercept": np.empty((capacity, n_models)),
            "loss": np.empty(capacity),
        }
        self.size = 0

    def add(self, coef: Any, intercept: Any, loss: Any) -> None:
        """Append entries; each argument has a row for each."""
        end = self.size + len(loss)
        for (name, array), values in zip(self.arrays.items(), (coef, intercept, loss), strict=True):
            if end > len(array):
                self.arrays[name] = array = np.resize(array, (2 * end, *array.shape[1:]))
            array[self.size : end] = values
        self.size = end

    def trim(self) -> None:
        self.arrays = {name: array.copy() for name, array in self.entries().items()}

    def entries(self) -> dict[str, Any]:
        return {name: array[: self.size] for name, array in self.arrays.items()}
