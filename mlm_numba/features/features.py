"""The inputs as the distance sees them."""

from dataclasses import dataclass

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.features.scaling import Ranges, Scaling, check_magnitude
from mlm_numba.runtime.stages import stage


@dataclass(frozen=True, eq=False)
class Features:
    """Keeps the columns that vary among the training rows, and scales them."""

    columns: Ints
    scaling: Scaling

    @classmethod
    def fit(cls, ranges: Ranges, scale: str | None) -> "Features":
        columns = np.flatnonzero(ranges.varying & ~ranges.rare)
        if scale is None and len(columns):
            check_magnitude(ranges.span[columns].max(), "X")
        return cls(columns, Scaling.fit(ranges, scale).select(columns))

    def __call__(self, X: np.ndarray) -> Floats:
        with stage("embedding"):
            return self.scaling.apply(X if len(self.columns) == X.shape[1] else X[:, self.columns])
