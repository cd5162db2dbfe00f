"""What the regressors share: checking, scaling and scoring real-valued targets."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_array, check_consistent_length

from mlm_numba.arrays import Bools, Floats, floats
from mlm_numba.estimators.base import BaseMLM, checked_weights
from mlm_numba.estimators.tables import is_plain, masked_as_nan, real_numbers
from mlm_numba.features.scaling import Scaling, check_magnitude, column_ranges
from mlm_numba.regression.training_set import TrainingSet

WILD = 30  # times the range of all the other rows' values


def _targets(y: Any) -> np.ndarray:
    if type(y) is np.ndarray and is_plain(y[:, None] if y.ndim == 1 else y):
        return y
    if hasattr(y, "isna") and np.asarray(y).dtype == object:  # pd.NA among numbers
        y = np.where(y.isna(), np.nan, np.asarray(y))
    if np.asarray(y).dtype.kind in "UST":
        raise ValueError("y holds text. Convert it to numbers, or use MLMClassifierCV.")
    checked = check_array(
        masked_as_nan(y), ensure_2d=False, ensure_all_finite="allow-nan", input_name="y"
    )
    return real_numbers(checked, "y")


class BaseRegressor(MultiOutputMixin, RegressorMixin, BaseMLM):
    predict: Callable[..., Floats]

    def _scaled_targets(self, y: ArrayLike, counted: Bools) -> Floats:
        """Scaled by the rows that `counted` marks."""
        self._require_y(y)
        Y = _targets(y)
        check_consistent_length(counted, Y)
        self._flat, Y = Y.ndim == 1, Y.reshape(len(Y), -1)
        ranges = column_ranges(Y if counted.all() else Y[counted])
        if ranges.empty.any():
            column = int(ranges.empty.argmax())
            name = y.columns[column] if hasattr(y, "columns") else column
            where = "" if counted.all() else ", or have a weight of zero"
            raise ValueError(f"Target {name!r} has no values: all are NaN{where}.")
        if self.scale is None:
            check_magnitude(ranges.span.max(), "y")
        self._targets, self._n_rows = Scaling.fit(ranges, self.scale), len(Y)
        return self._targets.apply(Y)

    def _rows_with_targets(
        self, X: np.ndarray, y: ArrayLike, alpha: float, sample_weight: ArrayLike | None = None
    ) -> TrainingSet:
        weights = checked_weights(sample_weight, len(X))
        counted = np.ones(len(X), bool) if weights is None else weights > 0
        Y = self._scaled_targets(y, counted)
        keep = np.logical_not(np.isnan(Y).all(axis=1))
        if left_out := np.count_nonzero(counted & ~keep):
            rows = (
                "1 row has no target and is"
                if left_out == 1
                else f"{left_out} rows have no target and are"
            )
            warnings.warn(f"{rows} left out.", stacklevel=3)
        return self._training_set(X, Y, alpha, keep, weights)

    def _unscaled(self, y: Floats) -> Floats:
        """In the units and shape of the user's y. Overwrites its argument."""
        self._targets.undo(y, out=y)
        return y[:, 0] if self._flat else y

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R², averaged over the targets, each on the rows that have it."""
        predicted = self.predict(X)
        check_consistent_length(predicted, y, sample_weight)
        true, predicted = (
            floats(values).reshape(len(predicted), -1).T for values in (_targets(y), predicted)
        )
        weights = np.ones(true.shape[1]) if sample_weight is None else floats(sample_weight)
        scores = [
            r2_score(t[seen], p[seen], sample_weight=weights[seen])
            for t, p, seen in zip(true, predicted, ~np.isnan(true), strict=True)
            if seen.any()
        ]
        return float(np.mean(scores))


def warn_of_a_wild_target(training: TrainingSet) -> None:
    """It may be real, so it stays. But a model of the mean spreads it over every prediction."""
    for target, y in enumerate(training.Y.T):
        if len(seen := np.sort(y[~np.isnan(y)])) < 20:
            continue
        for value, others in (seen[0], seen[1:]), (seen[-1], seen[:-1]):
            if 0 < WILD * np.ptp(others) < abs(value - np.median(others)):
                row = training.rows[np.argmax(y == value)]
                which = f"Target {target}" if len(training.targets) > 1 else "y"
                warnings.warn(
                    f"{which} in row {row} lies far from all its other values, and will shift "
                    "every prediction. If it is wrong, mark it as NaN.",
                    stacklevel=3,
                )
