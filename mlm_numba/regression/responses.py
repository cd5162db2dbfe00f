"""What can be regressed on the input distances: a matrix Z with a row per training row.

A response makes Z from one block of the scaled targets Y at a time, so that no Z is ever whole.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mlm_numba.arrays import Floats, Ints, floats
from mlm_numba.euclidean import euclidean
from mlm_numba.runtime import blas
from mlm_numba.runtime.jit import vector_kernel


class DenseResponse(ABC):
    size: int  # the columns of Z

    @abstractmethod
    def values(self, Y: np.ndarray) -> Floats:
        """A block of Z."""

    @abstractmethod
    def of_target(self, target: int, y: Floats) -> tuple[slice, Floats]:
        """The columns of Z that serve this target alone, and Zᵀ there for the values y."""

    def add(self, cross: Floats, Y: np.ndarray, design: Floats) -> None:
        """cross += Zᵀ design, for one block of rows."""
        blas.add_product(cross, self.values(Y), design)


class Targets(DenseResponse):
    """Z = Y, for the Extreme MLM."""

    def __init__(self, size: int) -> None:
        self.size = size

    def values(self, Y: np.ndarray) -> Floats:
        return floats(Y)

    def of_target(self, target: int, y: Floats) -> tuple[slice, Floats]:
        return slice(target, target + 1), y[None]


class OutputDistances(DenseResponse):
    """Z = Dy, whose coefficients are the B of the papers."""

    def __init__(self, references: Floats) -> None:
        self.references, self.size = references, len(references)

    def values(self, Y: np.ndarray) -> Floats:
        return euclidean(Y, self.references)

    def of_target(self, target: int, y: Floats) -> tuple[slice, Floats]:
        return slice(0), np.empty((0, len(y)))


class LinearBinning(DenseResponse):
    """Per target, each row is shared out between the two grid values around its own.

    The grid holds the references' values and the target's extremes. |y − t_k| is linear in y
    between neighbours on it, so the two shares act exactly like the row. One target's Dy then
    costs O(N K) in place of O(N K²).
    """

    def __init__(self, references: Iterable[Floats], Y: Floats) -> None:
        """`references` has their values for each target in turn."""
        extremes = np.c_[Y.min(axis=0), Y.max(axis=0)]
        self.grids = list(map(np.union1d, references, extremes))
        self.starts = np.cumsum([0, *map(len, self.grids)])
        self.size = int(self.starts[-1])

    def values(self, Y: np.ndarray) -> Floats:
        Z = np.empty((len(Y), self.size))
        for y, grid, start in zip(Y.T, self.grids, self.starts, strict=False):
            steps = np.arange(len(grid))
            away = abs(np.interp(y, grid, steps)[:, None] - steps)
            Z[:, start : start + len(grid)] = np.maximum(1 - away, 0)  # a gap stays NaN
        return Z

    def add(self, cross: Floats, Y: np.ndarray, design: Floats) -> None:
        for y, grid, start in zip(Y.T, self.grids, self.starts, strict=False):
            _add_shares(cross[start : start + len(grid)], grid, y, design)

    def of_target(self, target: int, y: Floats) -> tuple[slice, Floats]:
        shares = np.zeros((len(self.grids[target]), len(y)))
        _add_shares(shares, self.grids[target], y, np.eye(len(y)))
        return slice(self.starts[target], self.starts[target + 1]), shares

    def grid(self, target: int) -> "WeightedValues":
        values = self.grids[target][:, None]
        return WeightedValues.shared(values, self.starts[target] + np.arange(len(values)))


@dataclass(frozen=True, eq=False)
class WeightedValues:
    """Target values that a query's weights fall on: value i gets shares[i] · w[sources[i]]."""

    values: Floats  # (S, L), the training rows' targets or a grid
    sources: Ints
    shares: Floats

    @classmethod
    def shared(
        cls, values: Floats, sources: Ints, weights: Floats | None = None
    ) -> "WeightedValues":
        """Values with the same source share it equally, or by their sample weights."""
        own = 1 if weights is None else weights
        return cls(values, sources, own / np.bincount(sources, weights)[sources])

    def of_target(self, target: int) -> "WeightedValues":
        return WeightedValues(self.values[:, [target]], self.sources, self.shares)


def _add_shares(cross: Floats, grid: Floats, y: Floats, design: Floats) -> None:
    place = np.interp(y, grid, np.arange(len(grid)))
    _share_out(cross, place, np.argsort(place), design)


@vector_kernel
def _share_out(cross: Floats, place: Floats, order: Ints, design: Floats) -> None:
    for i in order:  # sorted, so that the two rows of `cross` are still in cache
        below = int(place[i])
        share = place[i] - below
        for k in range(design.shape[1]):
            cross[below, k] += (1 - share) * design[i, k]
        if share > 0:
            for k in range(design.shape[1]):
                cross[below + 1, k] += share * design[i, k]
