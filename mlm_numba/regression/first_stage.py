"""What a fitted model does with a query before its readout."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.distances.distance import Distance
from mlm_numba.features.features import Features
from mlm_numba.runtime import blas
from mlm_numba.runtime.stages import stage

# Maps the distances (K, n) from the references to n queries, and may overwrite them.
Regression = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class FirstStage:
    """Features → distances to the references → the regression's outputs, a column per query."""

    features: Features
    distance: Distance
    points: Floats  # the distinct references, embedded
    regression: Regression

    def __call__(self, X: np.ndarray) -> Floats:
        distances = self.distance.pairwise(self.points, self.distance.embed(self.features(X)))
        with stage("δ"):
            return self.regression(distances)


@dataclass(frozen=True, eq=False)
class Coefficients:
    """A folded regression: distances ↦ matrix · distances + intercept."""

    matrix: Floats
    intercept: Floats  # a column

    def __call__(self, distances: Floats) -> Floats:
        out = blas.product(self.matrix, distances)
        return np.add(out, self.intercept, out=out) if self.intercept.any() else out

    def select(self, outputs: slice) -> "Coefficients":
        return Coefficients(self.matrix[outputs], self.intercept[outputs])
