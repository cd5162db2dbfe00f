"""What the classifiers share: checking the labels, and turning them into targets of 0 and 1."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from mlm_numba.arrays import Bools, Floats, take
from mlm_numba.estimators.base import BaseMLM, checked_weights
from mlm_numba.regression.training_set import TrainingSet


class BaseClassifier(ClassifierMixin, BaseMLM):
    class_weight: dict[Any, float] | str | None
    _off_and_on: np.ndarray | None = None  # 0 and 1 in the type of a label matrix, if y was one

    def _rows_with_labels(
        self, X: np.ndarray, y: Any, alpha: float, sample_weight: ArrayLike | None = None
    ) -> TrainingSet:
        """With a boolean target for each of `classes_`. Also sets `class_weight_`."""
        self._require_y(y)
        weights = checked_weights(sample_weight, len(X))
        given = y.toarray() if issparse(y) else np.asarray(y)  # nullable integers stay integers
        check_consistent_length(X, given)
        self._off_and_on = None
        is_matrix = given.ndim == 2 and given.shape[1] > 1
        Y = self._label_matrix(given) if is_matrix else self._one_hot(given, weights)
        return self._training_set(X, Y, alpha, weights=weights)

    @property
    def _is_multi_label(self) -> bool:
        return self._off_and_on is not None

    def _label_matrix(self, y: np.ndarray) -> Bools:
        try:
            on, off = y == 1, y == 0
        except TypeError:  # pd.NA has no truth value
            raise ValueError("y has missing labels.") from None
        if not (on | off).all():
            row, column = np.argwhere(~(on | off))[0]
            raise ValueError(
                f"A y with several columns must hold only 0 and 1, but has {y[row, column]} in "
                f"row {row}, column {column}."
            )
        if self.class_weight is not None:
            raise ValueError("class_weight is for one class per row, but y is a matrix of labels.")
        self.classes_, self.class_weight_ = np.arange(y.shape[1]), np.ones(y.shape[1])
        self._off_and_on = np.array([0, 1], int if y.dtype == object else y.dtype)
        return on

    def _one_hot(self, y: np.ndarray, weights: Floats | None) -> Bools:
        labels = column_or_1d(y, warn=True)
        if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
            row = [isinstance(label, str) for label in labels].index(False)
            raise ValueError(
                f"y has missing labels, or mixes text with other kinds: row {row} has "
                f"{labels[row]!r}. Leave out the rows without a label, or make all labels text."
            )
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

    def _labels_from(self, scores: Floats) -> np.ndarray:
        """The class with the highest score, or every label whose score is positive."""
        if self._off_and_on is None:
            return self.classes_[scores.argmax(axis=1)]
        return self._off_and_on[(scores > 0).astype(np.intp)]

    def _decision_from(self, scores: Floats) -> Floats:
        """scikit-learn wants one column for two classes."""
        is_binary = len(self.classes_) == 2 and not self._is_multi_label
        return scores[:, 1] - scores[:, 0] if is_binary else scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
