"""Solve D x = r for a square distance matrix, without normal equations.

D is indefinite, but with one point a as anchor, G_ij = D_ia + D_aj − D_ij is positive definite
over the others. Subtracting the anchor's equation from the rest and putting σ = Σ x leaves
G x = r_a − r + σ D_a, and the anchor's own equation fixes σ. That is one Cholesky factorisation in
place: N³/3 flops, against about 5 N³.

With smoothing γ the system is (D − γI) x = r + ν 1 with Σ x = 1, which only changes G and fixes σ.
"""

import numpy as np
from scipy.linalg import pinvh

from mlm_numba.arrays import Floats, Ints
from mlm_numba.regression.inputs import InputSpace
from mlm_numba.runtime import blas, memory
from mlm_numba.runtime.jit import kernel, vector_kernel
from mlm_numba.runtime.stages import stage
from mlm_numba.runtime.threads import blas_threads, blocks, map_blocks

SAME = 1e-11  # points closer than this share of their distance from the anchor are one point
LOST = 1e-13  # a squared pivot below this share of its diagonal entry is rounding noise


class Square:
    """The lower triangle of the distances among the distinct ones of some points.

    `group` maps each given point to its row here. A point is at distance 0 from itself, whatever
    the metric says: the expected squared distance of a row with gaps to its own copy is not 0.
    """

    def __init__(self, space: InputSpace, points: Floats, n_threads: int, merge: bool) -> None:
        self.space, self.n_threads = space, n_threads
        with blas_threads(1):
            copy_of = self._measure(points)
        self.group: Ints = np.arange(len(points))
        if merge and (copy_of < self.group).any():
            while (copy_of[copy_of] != copy_of).any():
                copy_of = copy_of[copy_of]
            distinct, self.group = np.unique(copy_of, return_inverse=True)
            del self.matrix
            self._measure(points[distinct])
        self.counts = np.bincount(self.group)

    def _measure(self, points: Floats) -> Ints:
        """Fill the matrix, and return for each point the first that it coincides with."""
        space, size = self.space, len(points)
        self.points, self.matrix = points, np.zeros((size, size))
        # An outlier as anchor would swamp the small distances, so take a central point.
        spread = np.sort(space.pairwise(points[:: -(-size // 9)], points), axis=0)
        self.anchor = int(spread[: len(spread) // 2 + 1].sum(axis=0).argmin())
        self.radius = space.pairwise(points[[self.anchor]], points)[0]
        self.radius[self.anchor] = 0
        reach = SAME * np.maximum(self.radius, np.median(self.radius))
        copy_of = np.arange(size)

        def fill(rows: slice) -> None:
            tile = space.pairwise(points[rows], points[: rows.stop])
            _store(tile, rows.start, reach, self.matrix, copy_of)

        map_blocks(fill, blocks(size, 128), self.n_threads if size > 700 else 1)
        return copy_of


class Interpolant:
    """Maps distances to a Square's points to weights on them. It takes over the Square's matrix."""

    def __init__(self, square: Square, smoothing: float | None, verbose: bool = False) -> None:
        self.anchor, self.affine = square.anchor, smoothing is not None
        self.inverse: Floats | None = None
        self.factor, gamma = square.matrix, smoothing or 0.0
        self.edge = square.radius + gamma
        self.edge[self.anchor] = 0
        with stage("factorisation"):
            _anchor(self.factor, square.radius, self.anchor, gamma)
            diagonal = self.factor.diagonal().copy()
            definite = blas.cholesky(self.factor, verbose)
            if definite and (self.factor.diagonal() ** 2 > LOST * diagonal).all():
                self.pull = blas.cholesky_solve(self.factor, self.edge[:, None].copy())[:, 0]
            else:
                self.inverse = _pseudo_inverse(square, smoothing)
                del self.factor

    def __call__(self, distances: Floats, total: float = 1.0) -> Floats:
        """Weights (K, n) for distances (K, n), which are overwritten.

        Smoothed weights sum to `total`; 0 gives the linear part of the map alone.
        """
        if self.inverse is not None:
            return self.inverse[:, :-1] @ distances + total * self.inverse[:, -1:]
        if len(distances) == 1:
            return np.full(distances.shape, total)
        sums = _right_side(distances, self.anchor, self.edge, self.pull, self.affine, total)
        weights = blas.cholesky_solve(self.factor, distances)
        weights[self.anchor] = sums - weights.sum(axis=0)
        return weights


def _pseudo_inverse(square: Square, smoothing: float | None) -> Floats:
    """[D⁺ | offset], for a user's distance whose G is not positive definite."""
    size = len(square.points)
    memory.require(5 * size**2, "This distance's pseudo-inverse", "Lower n_references.")
    bordered = np.zeros((size + 1, size + 1))
    bordered[:-1, :-1] = square.space.pairwise(square.points, square.points)
    np.fill_diagonal(bordered[:-1, :-1], -(smoothing or 0.0))
    border = 0.0 if smoothing is None else square.radius.max()
    bordered[-1, :-1] = border
    inverse = pinvh(bordered)[:-1]
    inverse[:, -1] *= border
    return inverse


@kernel
def _store(tile: Floats, top: int, reach: Floats, matrix: Floats, copy_of: Ints) -> None:
    for i in range(top, top + len(tile)):
        close = 0
        for j in range(i):
            matrix[i, j] = tile[i - top, j]
            close += tile[i - top, j] <= reach[i]
        if close:
            copy_of[i] = 0
            while matrix[i, copy_of[i]] > reach[i]:
                copy_of[i] += 1


@kernel
def _anchor(matrix: Floats, radius: Floats, anchor: int, smoothing: float) -> None:
    """Turn D into G. The anchor keeps its place, as a row of the identity."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            matrix[i, j] = radius[i] + radius[j] - matrix[i, j] + smoothing
        matrix[i, i] += smoothing
    for i in range(len(matrix)):
        matrix[max(i, anchor), min(i, anchor)] = i == anchor


@vector_kernel
def _right_side(
    r: Floats, anchor: int, edge: Floats, pull: Floats, affine: bool, total: float
) -> Floats:
    """Overwrite r with r_a − r + σ D_a and return σ. `pull` is G⁻¹ D_a."""
    size, n = r.shape
    own, sums = r[anchor].copy(), np.full(n, total)
    if not affine:
        stiffness = 0.0
        for q in range(n):
            sums[q] = own[q]
        for i in range(size):
            stiffness += pull[i] * edge[i]
            for q in range(n):
                sums[q] -= pull[i] * (own[q] - r[i, q])
        for q in range(n):
            sums[q] /= stiffness
    for i in range(size):
        for q in range(n):
            r[i, q] = (own[q] - r[i, q]) + sums[q] * edge[i]
    return sums
