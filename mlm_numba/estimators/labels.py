"""What the classifiers share: checking the labels, and turning them into targets of 0 and 1."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from mlm_numba.arrays import Bools, Floats, take
from mlm_numba.estimators.base import BaseMLM, checked_weights
from mlm_numba.regression.training_set import TrainingSet


class BaseClassifier(ClassifierMixin, BaseMLM):
    class_weight: dict[Any, float] | str | None

    def _rows_with_labels(
        self, X: np.ndarray, y: Any, alpha: float, sample_weight: ArrayLike | None = None
    ) -> TrainingSet:
        """With a boolean target for each of `classes_`. Also sets `class_weight_`."""
        self._require_y(y)
        weights = checked_weights(sample_weight, len(X))
        given = np.asarray(y)  # else nullable integers become floats
        check_consistent_length(X, given)
        return self._training_set(X, self._one_hot(given, weights), alpha, weights=weights)

    def _one_hot(self, y: np.ndarray, weights: Floats | None) -> Bools:
        labels = column_or_1d(y, warn=True)
        if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError("y has missing labels, or mixes text with other kinds of label.")
        check_classification_targets(labels)
        counted = slice(None) if weights is None else weights > 0
        self.classes_, codes = np.unique(labels[counted], return_inverse=True)
        if self.class_weight == "balanced":
            totals = np.bincount(codes, take(weights, counted))
            self.class_weight_ = totals.mean() / totals
        else:
            self.class_weight_ = compute_class_weight(
                self.class_weight, classes=self.classes_, y=labels[counted]
            )
        if not 0 <= self.class_weight_.min() <= self.class_weight_.max() < np.inf:
            raise ValueError(f"class_weight must be finite and not negative: {self.class_weight}.")
        one_hot = np.zeros((len(labels), len(self.classes_)), bool)
        one_hot[counted] = codes[:, None] == np.arange(len(self.classes_))
        return one_hot
