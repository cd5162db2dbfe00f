"""The Extreme MLM of Kärkkäinen (2019)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mlm_numba.arrays import Floats, Seed
from mlm_numba.estimators.base import refuse_overflow
from mlm_numba.estimators.real_targets import BaseRegressor
from mlm_numba.parts import Spec
from mlm_numba.readouts.linear import LinearReadout
from mlm_numba.runtime.threads import thread_count


class EMLMRegressor(BaseRegressor):
    """Regress the targets themselves on the input distances, so that a query costs O(K (M + L)).

    It has no second stage. The parameters are those of `MLMRegressor`.

    Attributes
    ----------
    reference_indices_ : the rows of X that are references, for any target.
    """

    def __init__(
        self,
        n_references: int | float | str = "auto",
        selector: Spec | ArrayLike = "auto",
        distance: Any = "auto",
        alpha: float = 0.0,
        scale: str | None = "auto",
        n_jobs: int | None = -1,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_references = n_references
        self.selector = selector
        self.distance = distance
        self.alpha = alpha
        self.scale = scale
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on inputs (N, M) and targets (N,) or (N, L). NaN marks a gap in either.

        A row counts as `sample_weight` copies of itself.
        """
        with self._fitting(X) as table:
            training = self._rows_with_targets(table, y, self.alpha, sample_weight)
            self._readouts = [LinearReadout.fit(part) for part in training.split_by_gaps()]
            chosen = np.concatenate([readout.reference_rows for readout in self._readouts])
            self.reference_indices_ = chosen if len(self._readouts) == 1 else np.unique(chosen)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predict (n, L), or (n,) if y was 1-D."""
        queries = self._queries(X)
        y = np.empty((len(queries), len(self._targets.span)))
        for readout in self._readouts:
            y[:, readout.targets] = readout.predict(queries, thread_count(self.n_jobs))
        return refuse_overflow(self._unscaled(y))
