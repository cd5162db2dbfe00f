"""S = Σ_m w_m t_m among some points, where each term t_m is a matrix that is never formed."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from mlm_numba.arrays import Floats, Ints, floats
from mlm_numba.distances.coordinates import Located
from mlm_numba.distances.learnt import gap_terms, sums, weighted_points
from mlm_numba.runtime.jit import vector_kernel


class Terms(Protocol):
    def total(self, weights: Floats) -> Floats:
        """S, as a new array with a zero diagonal."""

    def row_sums(self, factors: Floats) -> Floats:
        """Σ_j factors_ij t_ijm for each point i and term m. `factors` has a zero diagonal."""


@dataclass(frozen=True, eq=False)
class Differences:
    """A term for each coordinate: Δ² or |Δ|."""

    points: Located
    squares: bool

    def total(self, weights: Floats) -> Floats:
        points = weighted_points(self.points, weights, self.squares)
        S = sums(points, points, self.squares)
        np.fill_diagonal(S, 0)
        return S

    def row_sums(self, factors: Floats) -> Floats:
        Z, variances = self.points
        own = Z * Z if self.squares else None  # what a point adds to all its pairs
        if variances is not None:
            own = gap_terms(variances, self.squares) + (0 if own is None else own)
        found = -2 * Z * (factors @ Z) if self.squares else _absolute_sums(floats(Z.T), factors)
        if own is not None:
            found += own * factors.sum(axis=1, keepdims=True) + factors @ own
        return found


@dataclass(frozen=True, eq=False)
class Shared:
    """Terms that share weights, as the levels of one input do."""

    terms: Terms
    weight_of: Ints

    def total(self, weights: Floats) -> Floats:
        return self.terms.total(weights[self.weight_of])

    def row_sums(self, factors: Floats) -> Floats:
        size = len(self.weight_of)
        belongs = csr_array((np.ones(size), (np.arange(size), self.weight_of)))
        return self.terms.row_sums(factors) @ belongs


@dataclass(frozen=True, eq=False)
class Whole:
    """One term: the squares of a distance that is given."""

    squares: Floats

    def total(self, weights: Floats) -> Floats:
        return weights[0] * self.squares

    def row_sums(self, factors: Floats) -> Floats:
        return (factors * self.squares).sum(axis=1, keepdims=True)


@vector_kernel
def _absolute_sums(Z: Floats, factors: Floats) -> Floats:
    """Z has a column per point."""
    found = np.empty((Z.shape[1], len(Z)))
    for i in range(Z.shape[1]):
        for m in range(len(Z)):
            total = 0.0
            for j in range(Z.shape[1]):
                total += factors[i, j] * abs(Z[m, i] - Z[m, j])
            found[i, m] = total
    return found
