"""Solve D w = d for a square distance matrix, without normal equations.

D is indefinite, but with one point a as anchor, G_ij = D_ia + D_aj − D_ij is positive definite
over the others. Subtracting the anchor's equation from the rest and putting σ = Σ w leaves
G w = d_a − d + σ D_a, and the anchor's own equation fixes σ. That is one Cholesky factorisation in
place: N³/3 flops, against about 5 N³.

With smoothing γ the system is (D − γI) w = d + ν 1 with Σ w = 1, which only changes G and fixes σ.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.linalg import pinvh

from mlm_numba.arrays import Floats
from mlm_numba.regression.distance_matrix import DistanceMatrix
from mlm_numba.regression.first_stage import Coefficients
from mlm_numba.runtime import blas, memory
from mlm_numba.runtime.jit import kernel, vector_kernel
from mlm_numba.runtime.stages import stage

LOST = 1e-13  # a squared pivot below this share of its diagonal entry is rounding noise
Smoothing = float | Floats | None  # γ, for all points or for each


class Inverse(ABC):
    """Maps distances to a matrix's points to weights on them."""

    @abstractmethod
    def __call__(self, distances: Floats, total: float = 1.0) -> Floats:
        """Weights (K, n) for distances (K, n), which may be overwritten.

        Smoothed weights sum to `total`; 0 gives the linear part of the map alone.
        """

    def fold(self, values: Floats) -> Coefficients:
        """d ↦ valuesᵀ w(d) as one matrix, which the symmetry of D allows. Overwrites `values`."""
        intercept = values.T @ self(np.zeros((len(values), 1)))
        return Coefficients(self(values, total=0.0).T.copy(), intercept)


def invert(
    matrix: DistanceMatrix, smoothing: Smoothing, verbose: bool = False
) -> "AnchoredCholesky | PseudoInverse":
    """Overwrites the matrix. Any smoothing, even 0, makes the weights sum to 1."""
    with stage("factorisation"):
        found = AnchoredCholesky.fit(
            matrix.lower, matrix.to_anchor, matrix.anchor, smoothing, verbose
        )
        return found or PseudoInverse.fit(matrix, smoothing)


@dataclass(frozen=True, eq=False)
class AnchoredCholesky(Inverse):
    factor: Floats  # of G
    anchor: int
    edge: Floats  # D_a, with any smoothing added
    pull: Floats  # G⁻¹ D_a
    fixed_sum: bool

    @classmethod
    def fit(
        cls, D: Floats, to_anchor: Floats, anchor: int, smoothing: Smoothing, verbose: bool = False
    ) -> "AnchoredCholesky | None":
        """Overwrites D's lower triangle. None if G is not positive definite."""
        G, gamma = D, np.zeros(len(D)) + (0.0 if smoothing is None else smoothing)
        _subtract_from_anchor(G, to_anchor, anchor, gamma)
        diagonal = G.diagonal().copy()
        if not (blas.cholesky(G, verbose) and (G.diagonal() ** 2 > LOST * diagonal).all()):
            return None
        edge = to_anchor + gamma[anchor]
        edge[anchor] = 0
        pull = blas.cholesky_solve(G, edge[:, None].copy())[:, 0]
        return cls(G, anchor, edge, pull, smoothing is not None)

    def into_precision(self) -> Floats:
        """P, the inverse of the doubly centred −D + γI, in place of the factor."""
        P, anchor = blas.cholesky_inverse(self.factor), self.anchor
        P[anchor, anchor] = 0
        P[anchor] = P[:, anchor] = -P.sum(axis=1)
        P[anchor, anchor] = -P[anchor].sum()
        return P

    def into_precision_diagonal(self) -> Floats:
        """P's diagonal alone, for half the work."""
        return _precision_diagonal(blas.invert_factor(self.factor), self.anchor)

    def __call__(self, distances: Floats, total: float = 1.0) -> Floats:
        if len(distances) == 1:
            return np.full(distances.shape, total)
        sums = _right_side(distances, self.anchor, self.edge, self.pull, self.fixed_sum, total)
        weights = blas.cholesky_solve(self.factor, distances)
        weights[self.anchor] = sums - weights.sum(axis=0)
        return weights


@dataclass(frozen=True, eq=False)
class PseudoInverse(Inverse):
    """For a user's distance whose G is not positive definite."""

    matrix: Floats
    offset: Floats  # a column, which makes smoothed weights sum to 1

    @classmethod
    def fit(cls, matrix: DistanceMatrix, smoothing: Smoothing) -> "PseudoInverse":
        size = len(matrix.points)
        memory.require(5 * size**2, "This distance's pseudo-inverse", "Lower n_references.")
        bordered = np.zeros((size + 1, size + 1))
        bordered[:-1, :-1] = matrix.distance.pairwise(matrix.points, matrix.points)
        np.fill_diagonal(bordered[:-1, :-1], 0.0 if smoothing is None else -smoothing)
        border = 0.0 if smoothing is None else matrix.to_anchor.max()
        bordered[-1, :-1] = border
        inverse = pinvh(bordered)
        return cls(inverse[:-1, :-1], border * inverse[:-1, -1:])

    def __call__(self, distances: Floats, total: float = 1.0) -> Floats:
        return self.matrix @ distances + total * self.offset

    def into_precision(self) -> Floats:
        return -self.matrix

    def into_precision_diagonal(self) -> Floats:
        return -self.matrix.diagonal()


@kernel
def _subtract_from_anchor(D: Floats, to_anchor: Floats, anchor: int, gamma: Floats) -> None:
    """Turn D into G. The anchor keeps its place, as a row of the identity."""
    for i in range(len(D)):
        for j in range(i + 1):
            D[i, j] = to_anchor[i] + to_anchor[j] - D[i, j] + gamma[anchor]
        D[i, i] += gamma[i]
    for i in range(len(D)):
        D[max(i, anchor), min(i, anchor)] = i == anchor


@vector_kernel
def _precision_diagonal(root: Floats, anchor: int) -> Floats:
    """For G⁻¹ = rootᵀ root, in the lower triangle. The anchor's entry sums all of the others'."""
    diagonal, total = np.zeros(len(root)), 0.0
    for i in range(len(root)):
        row_sum = 0.0
        for j in range(i + 1):
            diagonal[j] += root[i, j] * root[i, j]
            row_sum += root[i, j]
        total += row_sum * row_sum if i != anchor else 0.0
    diagonal[anchor] = total
    return diagonal


@vector_kernel
def _right_side(
    d: Floats, anchor: int, edge: Floats, pull: Floats, fixed_sum: bool, total: float
) -> Floats:
    """Overwrite d with d_a − d + σ D_a, and return σ."""
    size, n = d.shape
    own, sums = d[anchor].copy(), np.full(n, total)
    if not fixed_sum:
        stiffness = 0.0
        for q in range(n):
            sums[q] = own[q]
        for i in range(size):
            stiffness += pull[i] * edge[i]
            for q in range(n):
                sums[q] -= pull[i] * (own[q] - d[i, q])
        for q in range(n):
            sums[q] /= stiffness
    for i in range(size):
        for q in range(n):
            d[i, q] = (own[q] - d[i, q]) + sums[q] * edge[i]
    return sums
