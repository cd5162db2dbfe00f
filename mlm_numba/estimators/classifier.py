"""The MLM for classification.

With one-hot targets, the predicted distance to a class is √2 (Σw − the weight on that class). The
nearest class is therefore the one with the most weight, and nothing needs to be solved.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from mlm_numba.arrays import Floats, Seed
from mlm_numba.estimators.base import BaseMLM, refuse_overflow
from mlm_numba.parts import Spec
from mlm_numba.readouts.linear import LinearReadout
from mlm_numba.runtime.threads import thread_count


class MLMClassifier(ClassifierMixin, BaseMLM):
    """Predict the class at the smallest predicted distance. Inputs may have gaps.

    Parameters
    ----------
    class_weight : None, "balanced" or a dict by label. It multiplies the decision scores, because
        weights on the rows would cancel when every row is a reference.

    The others are those of `MLMRegressor`.

    Attributes
    ----------
    classes_ : the labels, sorted.
    class_weight_ : their weights.
    reference_indices_ : (K,), the rows of X that are references.
    """

    def __init__(
        self,
        n_references: int | float | str = "auto",
        selector: Spec | ArrayLike = "auto",
        distance: Any = "auto",
        alpha: float = 0.0,
        scale: str | None = "auto",
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = -1,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_references = n_references
        self.selector = selector
        self.distance = distance
        self.alpha = alpha
        self.scale = scale
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit on inputs (N, M), in which NaN marks a gap, and N labels."""
        with self._fitting(X) as table:
            labels = self._labels(y)
            check_consistent_length(table, labels)
            self.classes_, codes = np.unique(labels, return_inverse=True)
            self.class_weight_ = compute_class_weight(
                self.class_weight, classes=self.classes_, y=labels
            )
            if not 0 <= self.class_weight_.min() <= self.class_weight_.max() < np.inf:
                raise ValueError(
                    f"class_weight must be finite and not negative: {self.class_weight}."
                )
            one_hot = codes[:, None] == np.arange(len(self.classes_))
            self._readout = LinearReadout.fit(self._training_set(table, one_hot, self.alpha))
            self.reference_indices_ = self._readout.reference_rows
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """A score per class, (n, C); for two classes, the second's less the first's, (n,)."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the highest score."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def _labels(self, y: ArrayLike) -> np.ndarray:
        self._require_y(y)
        labels = column_or_1d(np.asarray(y), warn=True)  # else nullable integers become floats
        if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError("y has missing labels, or mixes text with other kinds of label.")
        check_classification_targets(labels)
        return labels

    def _scores(self, X: ArrayLike) -> Floats:
        queries = self._queries(X)
        scores = refuse_overflow(self._readout.predict(queries, thread_count(self.n_jobs)))
        # Scores can be negative, and a larger weight must not push those down.
        return scores * np.where(scores > 0, self.class_weight_, self.class_weight_.min())
