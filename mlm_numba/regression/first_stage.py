"""What a fitted model does with a query before its readout."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.distances.distance import Distance
from mlm_numba.features.features import Features
from mlm_numba.runtime import blas
from mlm_numba.runtime.stages import stage
from mlm_numba.runtime.threads import blocks, map_blocks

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

    @property
    def block_height(self) -> int:
        """Queries per block, for a folded regression: their distances then stay in cache."""
        return min(max(2**18 // len(self.points), 256), 4096)

    def map(self, X: np.ndarray, read: Callable[[Floats], Floats], n_threads: int) -> Floats:
        """What `read` makes of the outputs, a row per query, block by block."""
        parts = blocks(len(X), self.block_height)
        n_threads = n_threads if len(parts) > 1 else 1
        return np.concatenate(map_blocks(lambda rows: read(self(X[rows]).T), parts, n_threads))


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
