"""The learnt distance: D = ((1 + S)^β − 1) / β, where S is Σ w Δ² or Σ w |Δ| over coordinates.

Both sums are of negative type, and so is D for β < 1, which the anchored Cholesky needs. Large
weights give powers of the distance; small ones, or a negative β, give smooth models.
"""

from dataclasses import dataclass

import numpy as np

from mlm_numba.arrays import Floats, floats
from mlm_numba.distances.coordinates import Coordinates, Located
from mlm_numba.distances.distance import Distance
from mlm_numba.euclidean import euclidean
from mlm_numba.powers import to_logarithms, to_powers
from mlm_numba.runtime.jit import vector_kernel


@dataclass(frozen=True, eq=False)
class Learnt:
    coordinates: Coordinates
    squares: bool  # whether S sums squares, or else absolute values
    weights: Floats
    beta: float

    def as_distance(self) -> Distance:
        return Distance("distance", "learnt", self, False, np.ones(len(self.coordinates.centres)))

    def embed(self, features: Floats) -> Floats:
        return weighted_points(self.coordinates(features), self.weights, self.squares)

    def pairwise(self, A: Floats, B: Floats) -> Floats:
        return to_powers(
            to_logarithms(sums(A, B, self.squares), 1.0), self.beta, 1.0, 1 / self.beta
        )


def weighted_points(rows: Located, weights: Floats, squares: bool) -> Floats:
    """Points whose plain sum is S. The last column is what a row's gaps add to all its sums."""
    points = np.zeros((len(rows.means), len(weights) + 1))
    np.multiply(rows.means, np.sqrt(weights) if squares else weights, out=points[:, :-1])
    if rows.variances is not None:
        points[:, -1] = gap_terms(rows.variances, squares) @ weights
    return points


def gap_terms(variances: Floats, squares: bool) -> Floats:
    """Between two like gaps, twice this is the expected Δ² or |Δ|."""
    return variances if squares else np.sqrt(variances / np.pi)


def sums(A: Floats, B: Floats, squares: bool) -> Floats:
    """S for all pairs of weighted points."""
    if squares:
        return euclidean(A, B, variances=True, root=False)
    return _absolute_sums(floats(A), floats(B.T))


@vector_kernel
def _absolute_sums(A: Floats, B: Floats) -> Floats:
    """B has a column per point. Four coordinates at a time spare three passes over the sums."""
    S, width = np.empty((len(A), B.shape[1])), len(B) - 1
    for i in range(len(A)):
        for j in range(B.shape[1]):
            S[i, j] = A[i, width] + B[width, j]
        for m in range(0, width - 3, 4):
            a, b, c, d = A[i, m], A[i, m + 1], A[i, m + 2], A[i, m + 3]
            p, q, r, s = B[m], B[m + 1], B[m + 2], B[m + 3]
            for j in range(B.shape[1]):
                S[i, j] += abs(a - p[j]) + abs(b - q[j]) + abs(c - r[j]) + abs(d - s[j])
        for m in range(width - width % 4, width):
            a, p = A[i, m], B[m]
            for j in range(B.shape[1]):
                S[i, j] += abs(a - p[j])
    return S
