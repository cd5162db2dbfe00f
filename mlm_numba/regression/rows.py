"""The training rows as points, a block at a time."""

from dataclasses import dataclass

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.distances.distance import Distance
from mlm_numba.features.features import Features
from mlm_numba.features.scaling import BLOCK_CELLS
from mlm_numba.runtime.threads import blocks, built_once

HELD_CELLS = 2**25  # larger tables are embedded block by block, whenever they are read


@dataclass(frozen=True, eq=False)
class Rows:
    """Index it for a block of points. A large table is never held whole."""

    X: np.ndarray
    features: Features
    distance: Distance
    n_threads: int
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | Ints) -> Floats:
        return self.whole[rows] if len(self) * self.width <= HELD_CELLS else self.embed(rows)

    @property
    def width(self) -> int:
        return max(self.X.shape[1], len(self.features))

    def embed(self, rows: slice | Ints) -> Floats:
        return self.distance.embed(self.features(self.X[rows]))

    def mean(self) -> Floats:
        """The mean point, by weight."""
        parts, weights = blocks(len(self), 16_384), self.weights
        if weights is None:
            return np.sum([self[rows].sum(axis=0) for rows in parts], axis=0) / len(self)
        return np.sum([weights[rows] @ self[rows] for rows in parts], axis=0) / weights.sum()

    def pairwise(self, A: Floats, B: Floats) -> Floats:
        return self.distance.pairwise(A, B)

    @built_once
    def whole(self) -> Floats:
        """All points in one array."""
        first, *others = blocks(len(self), BLOCK_CELLS // self.width)
        points = self.embed(first)
        if others:
            points = np.resize(points, (len(self), points.shape[1]))
        for rows in others:
            points[rows] = self.embed(rows)
        return points
