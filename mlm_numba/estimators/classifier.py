"""The MLM for classification.

With one-hot targets, the predicted distance to a class is √2 (Σw − the weight on that class). The
nearest class is therefore the one with the most weight, and nothing needs to be solved.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mlm_numba.arrays import Floats, Seed
from mlm_numba.estimators.base import refuse_overflow
from mlm_numba.estimators.labels import BaseClassifier
from mlm_numba.parts import Spec
from mlm_numba.readouts.linear import LinearReadout
from mlm_numba.readouts.multi_label import MultiLabelReadout
from mlm_numba.runtime.threads import thread_count


class MLMClassifier(BaseClassifier):
    """Predict the class at the smallest predicted distance. Inputs may have gaps.

    Given a matrix of 0 and 1, with any number of labels on in a row, it is the multi-label MLM.

    Parameters
    ----------
    class_weight : None, "balanced" or a dict by label. It multiplies the decision scores, because
        weights on the rows would cancel when every row is a reference.

    The others are those of `MLMRegressor`.

    Attributes
    ----------
    classes_ : the labels, sorted; for a label matrix, the numbers of its columns.
    class_weight_ : their weights.
    reference_indices_ : (K,), the rows of X that are references.
    power_, cut_ : for a label matrix, the p of the weights |δ|^−p, and the score that a label must
        exceed.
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

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on inputs (N, M), in which NaN marks a gap, and N labels or (N, C) of 0 and 1.

        A row counts as `sample_weight` copies of itself.
        """
        with self._fitting(X) as table:
            training = self._rows_with_labels(table, y, self.alpha, sample_weight)
            kind = MultiLabelReadout if self._is_multi_label else LinearReadout
            self._readout: LinearReadout | MultiLabelReadout = kind.fit(training)
            self.reference_indices_ = self._readout.reference_rows
        return self

    @property
    def power_(self) -> float:
        return self._multi_label_readout().power

    @property
    def cut_(self) -> float:
        return self._multi_label_readout().cut

    def _multi_label_readout(self) -> MultiLabelReadout:
        if not isinstance(readout := getattr(self, "_readout", None), MultiLabelReadout):
            raise AttributeError("Only a fit on a matrix of labels has a power and a cut.")
        return readout

    def decision_function(self, X: ArrayLike) -> Floats:
        """A score per class, (n, C); for two classes, the second's less the first's, (n,).

        For a label matrix it is each label's score less the cut, (n, C).
        """
        return self._decision_from(self._scores(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the highest score; for a label matrix, (n, C) of 0 and 1."""
        return self._labels_from(self._scores(X))

    def _scores(self, X: ArrayLike) -> Floats:
        queries = self._queries(X)
        scores = refuse_overflow(self._readout.predict(queries, thread_count(self.n_jobs)))
        # Scores can be negative, and a larger weight must not push those down.
        return scores * np.where(scores > 0, self.class_weight_, self.class_weight_.min())
