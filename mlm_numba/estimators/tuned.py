"""What the tuned estimators share: their three settings, groups, and one tuned fit."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mlm_numba.arrays import Floats, Ints, floats
from mlm_numba.estimators.base import BaseMLM
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.tuning.plain import Given, Plain


class BaseTuned(BaseMLM):
    smoothing: float | str
    input_weights: ArrayLike | str | None
    exponent: float | str

    def _given(self) -> Given:
        return Given(
            self._given_weights(),
            self._given_number("exponent", 2),
            self._given_number("smoothing"),
        )

    def _given_number(self, name: str, limit: float = np.inf) -> float | None:
        value = getattr(self, name)
        if isinstance(value, str) and value == "auto":
            return None
        if not isinstance(value, Real) or not 0 < float(value) < limit:
            raise ValueError(f"{name} must be 'auto' or a number in (0, {limit}), got {value!r}.")
        return float(value)

    def _given_weights(self) -> Floats | None:
        given, size = self.input_weights, self.n_features_in_
        if isinstance(given, str) and given == "auto":
            return None
        weights = np.ones(size) if given is None else np.asarray(given)
        numbers = weights.shape == (size,) and weights.dtype.kind in "fiu"
        if not (numbers and 0 < weights.min() <= weights.max() < np.inf):
            raise ValueError(f"input_weights must be 'auto', None or {size} positive numbers.")
        return floats(weights)

    def _describe(self, training: TrainingSet, plain: Plain) -> None:
        distance = plain.member.distance
        self.smoothing_, self.exponent_ = plain.member.smoothing, distance.exponent
        self.input_weights_ = np.ones(self.n_features_in_)
        self.input_weights_[training.features.inputs] = distance.weights
        self.feature_importances_ = plain.importances


def checked_groups(groups: Any, n_rows: int, kept: Ints) -> Ints | None:
    """A number for each row's group. The rows that are `kept` must be in two groups or more."""
    if groups is None:
        return None
    import pandas as pd

    values = np.asarray(groups, None if hasattr(groups, "dtype") else object)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups needs one label for each of the {n_rows} rows of X, "
            f"but has shape {values.shape}."
        )
    numbers = pd.factorize(values.ravel())[0]
    if (numbers[kept] < 0).any():
        raise ValueError(f"groups has no label in row {kept[numbers[kept].argmin()]}.")
    if not np.ptp(numbers[kept]):
        raise ValueError("groups puts every row in one group, so none can be held out.")
    return numbers
