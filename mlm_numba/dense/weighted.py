"""Weighted J reduces as J does, about the weighted centre and with weighted means.

The weights differ between queries, so each query gets a frame of its own.
"""

from typing import NamedTuple

import numpy as np

from mlm_numba.arrays import Floats, floats
from mlm_numba.dense import small
from mlm_numba.dense.sums import Queries
from mlm_numba.reduced import Frame, Problem
from mlm_numba.runtime.jit import hidden_kernel, kernel

FEW_AXES = 4  # up to here, a call to LAPACK per query costs several times the work


class Frames(NamedTuple):
    """A frame per query, inside the shared one: z_shared = centre + unit · axes z."""

    shared: Frame
    centre: Floats  # (n, R)
    unit: Floats  # (n,)
    axes: Floats  # (n, R, R)
    eigenvalues: Floats  # (n, R), ascending

    def to_reduced(self, y: Floats) -> Floats:
        offsets = (self.shared.to_reduced(y) - self.centre) / self.unit[:, None]
        return np.einsum("ni,nij->nj", offsets, self.axes)

    def from_reduced(self, z: Floats) -> Floats:
        return self.shared.from_reduced(self.to_shared(z))

    def to_shared(self, z: Floats) -> Floats:
        return _to_shared(self.centre, self.unit, self.axes, z)

    def mirrored(self, z_shared: Floats) -> Floats:
        """Reflected in the plane that each query's references lie closest to."""
        return _mirrored(self.centre, self.axes, z_shared)


def reduce_weighted(frame: Frame, queries: Queries) -> Problem:
    """A query with no reference left gets NaN."""
    centre, unit, scatter, c, pull, variance = _weighted_moments(queries)
    if centre.shape[1] <= FEW_AXES:
        eigenvalues, axes = _diagonalise_each(scatter)
    else:
        eigenvalues, axes = map(floats, np.linalg.eigh(np.nan_to_num(scatter)))
    frames = Frames(frame, centre, unit, axes, np.maximum(eigenvalues, 0))
    return Problem(frames, c, _along_axes(pull, axes), variance)  # type: ignore[arg-type]


@kernel
def _weighted_moments(queries: Queries) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
    """Each query's centre, radius and covariance; and c, b and var(c_k) before any rotation."""
    (n, size), n_axes = queries.distances.shape, queries.u.shape[1]
    centre, scatter, b = np.empty((n, n_axes)), np.empty((n, n_axes, n_axes)), np.empty((n, n_axes))
    unit, c, variance = np.empty(n), np.empty(n), np.empty(n)
    u, v, rows = queries.u.T.copy(), np.empty((n_axes, size)), np.empty((3, size))
    for q in range(n):
        weights = queries.weights[min(q, len(queries.weights) - 1)]
        unit[q], c[q], variance[q] = _moments(
            u, queries.distances[q], 1 / queries.unit, weights, v, rows, centre[q], scatter[q], b[q]
        )
    return centre, unit, scatter, c, b, variance


@hidden_kernel
def _moments(
    u: Floats, distances: Floats, per_unit: float, weights: Floats, v: Floats, rows: Floats,
    centre: Floats, scatter: Floats, b: Floats,
) -> tuple[float, float, float]:  # fmt: skip
    w, c_k, weighted = rows[0], rows[1], rows[2]
    size, total, square = len(distances), 0.0, 0.0
    for k in range(size):
        heard = distances[k] == distances[k]
        w[k] = weights[k] if heard else 0.0
        c_k[k] = -((distances[k] * per_unit) ** 2) if heard else 0.0
        total += w[k]
    share = 1 / total
    for i in range(len(u)):
        mean = 0.0
        for k in range(size):
            mean += w[k] * u[i, k]
        centre[i] = mean = mean * share
        for k in range(size):
            v[i, k] = u[i, k] - mean
            c_k[k] += v[i, k] * v[i, k]
            square += w[k] * v[i, k] * v[i, k]
    square = square * share if square * share > 1e-24 else 1.0  # one reference has no radius
    unit, per_square, c, c_squares = np.sqrt(square), 1 / square, 0.0, 0.0
    for k in range(size):
        c, c_squares = c + w[k] * c_k[k], c_squares + w[k] * c_k[k] * c_k[k]
    c *= share
    for i in range(len(u)):
        pull = 0.0
        for k in range(size):
            weighted[k] = w[k] * v[i, k]
            pull += weighted[k] * (c_k[k] - c)
        b[i] = pull * share * per_square / unit
        for j in range(i + 1):
            product = 0.0
            for k in range(size):
                product += weighted[k] * v[j, k]
            scatter[i, j] = scatter[j, i] = product * share * per_square
    return unit, c * per_square, (c_squares * share - c * c) * per_square**2


@kernel
def _diagonalise_each(matrices: Floats) -> tuple[Floats, Floats]:
    eigenvalues, axes = np.empty(matrices.shape[:2]), np.empty(matrices.shape)
    for q in range(len(matrices)):
        small.diagonalise(matrices[q], axes[q])
        for i in range(matrices.shape[1]):
            eigenvalues[q, i] = matrices[q, i, i]
    return eigenvalues, axes


@kernel
def _along_axes(vectors: Floats, axes: Floats) -> Floats:
    out = np.zeros(vectors.shape)
    for q in range(len(out)):
        for i in range(axes.shape[1]):
            for j in range(axes.shape[2]):
                out[q, j] += vectors[q, i] * axes[q, i, j]
    return out


@kernel
def _to_shared(centre: Floats, unit: Floats, axes: Floats, z: Floats) -> Floats:
    out = centre.copy()
    for q in range(len(out)):
        for i in range(out.shape[1]):
            for j in range(out.shape[1]):
                out[q, i] += unit[q] * axes[q, i, j] * z[q, j]
    return out


@kernel
def _mirrored(centre: Floats, axes: Floats, z: Floats) -> Floats:
    out = np.empty(z.shape)
    for q in range(len(z)):
        height = 0.0
        for i in range(z.shape[1]):
            height += (z[q, i] - centre[q, i]) * axes[q, i, 0]
        for i in range(z.shape[1]):
            out[q, i] = z[q, i] - 2 * height * axes[q, i, 0]
    return out
