"""The matrices Z whose regression on the input distances a fit can ask for.

Each adds Zᵀ F for one block of rows, where F holds the block's features, so no Z is ever whole.
"""

from typing import Protocol

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.regression.distances import euclidean
from mlm_numba.runtime import blas
from mlm_numba.runtime.jit import vector_kernel


class Response(Protocol):
    @property
    def size(self) -> int:
        """The columns of Z."""

    def add(self, cross: Floats, Y: Floats, features: Floats) -> None:
        """cross += Zᵀ features, where Y holds the block's scaled targets."""


class Targets:
    """Z = Y, for the Extreme MLM."""

    def __init__(self, size: int) -> None:
        self.size = size

    def add(self, cross: Floats, Y: Floats, features: Floats) -> None:
        blas.add_product(cross, Y, features)


class OutputDistances:
    """Z = Dy, whose coefficients are the B of the papers."""

    def __init__(self, references: Floats) -> None:
        self.references, self.size = references, len(references)

    def add(self, cross: Floats, Y: Floats, features: Floats) -> None:
        blas.add_product(cross, euclidean(Y, self.references), features)


class Knots:
    """Per target, each row's value shared out between the two knots around it.

    |y − t| is linear in y between neighbouring reference targets, so a row acts exactly like these
    two weighted knots. One target's Dy then costs O(N K) in place of O(N K²).
    """

    def __init__(self, references: Floats, low: Floats, high: Floats) -> None:
        self.knots = [np.unique(column) for column in np.vstack([references, low, high]).T]
        self.offsets = np.cumsum([0, *map(len, self.knots)])
        self.size = int(self.offsets[-1])

    def add(self, cross: Floats, Y: Floats, features: Floats) -> None:
        for y, knots, offset in zip(Y.T, self.knots, self.offsets, strict=False):
            place = np.interp(y, knots, np.arange(len(knots)))
            _scatter(cross[offset : offset + len(knots)], place, np.argsort(place), features)


@vector_kernel
def _scatter(cross: Floats, place: Floats, order: Ints, features: Floats) -> None:
    for i in order:  # sorted, so that the two rows of `cross` are still in cache
        below = int(place[i])
        share = place[i] - below
        for k in range(features.shape[1]):
            cross[below, k] += (1 - share) * features[i, k]
        if share > 0:
            for k in range(features.shape[1]):
                cross[below + 1, k] += share * features[i, k]
