from dataclasses import dataclass
from typing import Self

import numpy as np

from mlm_numba.arrays import Floats, InputError
from mlm_numba.euclidean import euclidean
from mlm_numba.registry import register_distance


@register_distance("euclidean", checked=False)
@dataclass(eq=False)
class Euclidean:
    """The straight-line distance, for inputs without gaps."""

    def fit(self, X: Floats) -> Self:
        self.embed(X)
        return self

    def embed(self, X: Floats) -> Floats:
        if np.isnan(X).any():
            raise InputError(
                "X contains NaN, which distance='euclidean' cannot take. Use distance='esd', "
                "which the default does, or impute first."
            )
        return X

    def pairwise(self, A: Floats, B: Floats) -> Floats:
        return euclidean(A, B)
