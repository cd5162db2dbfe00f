"""The MLM for classes and labels, on distances that it learns."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax

from mlm_numba.arrays import Floats, Seed
from mlm_numba.blending.blend import Blend
from mlm_numba.blending.probabilities import Calibration
from mlm_numba.estimators.base import refuse_overflow
from mlm_numba.estimators.labels import BaseClassifier
from mlm_numba.estimators.tuned import BaseTuned, checked_groups
from mlm_numba.parts import Spec
from mlm_numba.runtime.threads import thread_count
from mlm_numba.tuning.members import tune
from mlm_numba.tuning.points import Points

SUREST = 30.0  # log odds; beyond about 36, a probability would round to 1


class MLMClassifierCV(BaseClassifier, BaseTuned):
    """The most accurate classifier: it learns its distance, and gives calibrated probabilities.

    It blends the members of `MLMRegressorCV`, fitted to targets of 0 and 1. y may hold a class for
    each row, or be a matrix of 0 and 1 with any number of labels on in a row.

    Parameters
    ----------
    class_weight : None, "balanced" or a dict by label. It multiplies each class's probability, as
        if that class were so much more common.

    The others are those of `MLMRegressorCV`.

    Attributes
    ----------
    classes_ : the labels, sorted; for a label matrix, the numbers of its columns.
    class_weight_ : their weights.
    reference_indices_ : the rows of X that are references.
    smoothing_, exponent_, input_weights_, feature_importances_ : as in `MLMRegressorCV`.
    """

    def __init__(
        self,
        n_references: int | float | str = "auto",
        selector: Spec | ArrayLike = "auto",
        distance: Any = "auto",
        smoothing: float | str = "auto",
        input_weights: ArrayLike | str | None = "auto",
        exponent: float | str = "auto",
        scale: str | None = "auto",
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = -1,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_references = n_references
        self.selector = selector
        self.distance = distance
        self.smoothing = smoothing
        self.input_weights = input_weights
        self.exponent = exponent
        self.scale = scale
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit on inputs (N, M), in which NaN marks a gap, and N labels or (N, C) of 0 and 1.

        A row counts as `sample_weight` copies of itself. Rows with one label in `groups` are held
        out together, in tuning and in calibration.
        """
        with self._fitting(X) as table:
            given = self._given()
            training = self._rows_with_labels(table, y, 0.0, sample_weight).with_own_table()
            points = Points.of(training, checked_groups(groups, len(table), training.rows))
            tuned = tune(training, points, given, real=False)
            self._describe(training, tuned.plain)
            self._blend = Blend.fit(training, points, tuned, real=False)
            self._calibration = Calibration.fit(self._blend.held_out, points, self._is_multi_label)
            self.reference_indices_ = training.rows[np.unique(self._blend.model.tree.leaves)]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable class; for a label matrix, (n, C) of 0 and 1.

        Labels are cut where they are on as often as in the training rows.
        """
        return self._labels_from(self._margins(X))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """(n, C): each class's probability, or for a label matrix each label's own."""
        if not self._is_multi_label:
            return softmax(self._margins(X), axis=1)
        log_odds = self._margins(X) + self._calibration.cut
        return expit(np.clip(log_odds, -700, SUREST))

    def decision_function(self, X: ArrayLike) -> Floats:
        """Log odds, (n, C); for two classes, those of the second, (n,).

        For a label matrix they are counted from the cut.
        """
        return self._decision_from(self._margins(X))

    def _margins(self, X: ArrayLike) -> Floats:
        queries = self._queries(X)
        scores = refuse_overflow(self._blend.predict(queries, thread_count(self.n_jobs)))
        preference = np.log(np.maximum(self.class_weight_, 1e-300))
        return self._calibration(scores) - self._calibration.cut + preference
