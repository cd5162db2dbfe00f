"""The reduced problem, on which an iteration costs O(L) whatever K is.

Centre the references, divide them by their root-mean-square radius and rotate them to the
eigenbasis of their covariance. Call them u_k, the eigenvalues λ and the unknown z. With
c_k = ‖u_k‖² − δ_k², c = mean c_k and b = mean u_k c_k,

    J / K = (‖z‖² + c)² + 4 Σ λ_i z_i² − 4 b·z + var(c_k).
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsyevd

from mlm_numba.arrays import Floats, Ints, floats, read_only
from mlm_numba.moments import moments
from mlm_numba.runtime.jit import inner_kernel, kernel, vector_kernel
from mlm_numba.runtime.threads import UNLIMITED, blas_threads

FLAT = 1e-12  # an eigenvalue below this share of the variance spans nothing
ROUNDING = 1e-12  # what counts as zero among numbers of order one
REMEMBERED = 1024  # numbers in a set of references


class Frame(NamedTuple):
    """The references in reduced coordinates: y = centre + unit · axes z."""

    references: Floats  # (K, L), as given
    centre: Floats
    unit: float
    axes: Floats  # (L, R), orthonormal columns; R < L when confined to the references' span
    eigenvalues: Floats  # (R,), ascending; they sum to 1 unless all references coincide
    u: Floats  # (K, R)
    norms: Floats  # ‖u_k‖²
    by_axis: Floats = np.empty((0, 0))  # uᵀ, contiguous; the frames of format 1 load without it

    def to_reduced(self, y: Floats) -> Floats:
        return (y - self.centre) @ self.axes / self.unit

    def from_reduced(self, z: Floats) -> Floats:
        return self.centre + self.unit * (z @ self.axes.T)

    @property
    def cost_unit(self) -> float:
        """The J that a reduced cost of 1 stands for."""
        square = self.unit * self.unit
        return len(self.references) * square * square


# What any single target's references reduce to. One stands for all, so that its cost unit is 1.
_ONE = np.eye(1)
SINGLE_TARGET = Frame(_ONE, np.zeros(1), 1.0, _ONE, np.ones(1), _ONE, np.ones(1), _ONE)


class Problem(NamedTuple):
    """A block of queries, reduced."""

    frame: Frame
    c: Floats  # (n,)
    b: Floats  # (n, R)
    variance: Floats  # (n,), of c_k

    def select(self, queries: np.ndarray | slice) -> "Problem":
        return Problem(self.frame, self.c[queries], self.b[queries], self.variance[queries])


class Minimum(NamedTuple):
    """What a solver may return in place of answers when it vouches for their being minima."""

    z: Floats  # (n, R), in reduced coordinates
    n_iter: Ints


def make_frame(references: Floats, within_span: bool = False, unit: float = 1.0) -> Frame:
    """`within_span` confines answers to the references' affine span.

    `unit` stands in for the radius of references that all coincide.
    """
    references = read_only(references)
    # Threads that BLAS wakes for this would still be spinning during the solve.
    with blas_threads(1) if references.size > 1024 else UNLIMITED:
        centre, unit, u, scatter = _normalise(references, unit)
        if not unit < np.inf:
            raise ValueError("references must be finite, but they hold NaN or infinity.")
        axes, u, eigenvalues, norms = _rotate(u, dsyevd(scatter.T, overwrite_a=True)[1].T)
    if within_span and eigenvalues[0] <= FLAT:
        # A single point keeps one axis of zero length, so that no array is empty.
        first = min(np.count_nonzero(eigenvalues <= FLAT), len(eigenvalues) - 1)
        axes = floats(axes[:, first:] * (eigenvalues[-1] > 0))
        u, eigenvalues = floats(u[:, first:]), eigenvalues[first:]
    return Frame(references, centre, unit, axes, eigenvalues, u, norms, u.T.copy())


def recent_frame(references: np.ndarray) -> Frame:
    """Small frames are remembered: with fixed anchors, making one is a third of a query's time."""
    if references.size > REMEMBERED:
        return make_frame(references)
    return _frame_of(floats(references).tobytes(), references.shape[1])


@lru_cache(maxsize=8)
def _frame_of(references: bytes, n_targets: int) -> Frame:
    return make_frame(np.frombuffer(references).reshape(-1, n_targets))


def reduce(frame: Frame, distances: Floats) -> Problem:
    return Problem(frame, *moments(frame.by_axis, frame.norms, 1 / frame.unit, distances))


@vector_kernel
def _normalise(references: Floats, fallback: float) -> tuple[Floats, float, Floats, Floats]:
    n_references, n_targets = references.shape
    centre, u = np.zeros(n_targets), np.empty(references.shape)
    for k in range(n_references):
        for j in range(n_targets):
            u[k, j] = references[k, j] - references[0, j]  # exact on map coordinates
            centre[j] += u[k, j]
    for j in range(n_targets):
        centre[j] /= n_references
    variance = 0.0
    for k in range(n_references):
        for j in range(n_targets):
            u[k, j] -= centre[j]
            variance += u[k, j] * u[k, j]
    unit = np.sqrt(variance / n_references) if variance != 0 else fallback
    flat, scale = u.reshape(-1), 1 / unit
    for i in range(len(flat)):
        flat[i] *= scale
    for j in range(n_targets):
        centre[j] += references[0, j]
    return centre, unit, u, np.dot(u.T, u)


@vector_kernel
def _rotate(centred: Floats, eigenvectors: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The axes, u, λ and ‖u_k‖². Taken from u, a zero λ is 1e-32, not the eigensolver's 1e-16."""
    axes = eigenvectors.T.copy()
    u = np.dot(centred, axes)
    eigenvalues, norms = np.zeros(u.shape[1]), np.empty(len(u))
    for k in range(len(u)):
        norm = 0.0
        for i in range(u.shape[1]):
            eigenvalues[i] += u[k, i] * u[k, i]
            norm += u[k, i] * u[k, i]
        norms[k] = norm
    previous = 0.0
    for i in range(len(eigenvalues)):
        previous = eigenvalues[i] = max(eigenvalues[i] / len(u), previous)
    return axes, u, eigenvalues, norms


@inner_kernel
def reduced_cost(z: Floats, eigenvalues: Floats, c: float, b: Floats) -> float:
    """J / K, less the constant var(c_k)."""
    mu, rest = c, 0.0
    for i in range(len(z)):
        mu += z[i] * z[i]
        rest += (eigenvalues[i] * z[i] - b[i]) * z[i]
    return mu * mu + 4 * rest


@inner_kernel
def reduced_gradient(
    z: Floats, norm: float, eigenvalues: Floats, c: float, b: Floats, g: Floats, s: Floats
) -> tuple[float, float]:
    """Write g, given ‖z‖², and clear s. Returns μ, and the length that tolerances are shares of.

    A loop of its own for s would become a call to memset, which slows Newton's step by a fifth.
    """
    mu = norm + c
    for i in range(len(z)):
        g[i], s[i] = (mu + 2 * eigenvalues[i]) * z[i] - b[i], 0.0
    return mu, np.sqrt(norm) + (1.0 if eigenvalues[-1] > 0 else 0.0)


@inner_kernel
def is_ambiguous(eigenvalues: Floats, c: float, b: Floats) -> bool:
    """Whether the global minimum is a mirror pair or a continuum.

    That takes a b that vanishes along the smallest eigenvalue, and length left over to put there.
    """
    size = 1 + abs(c)
    spare = -2 * eigenvalues[0] - c
    for i in range(len(b)):
        gap = 2 * (eigenvalues[i] - eigenvalues[0])
        if gap > 1e3 * ROUNDING:
            spare -= (b[i] / gap) ** 2
        elif abs(b[i]) > 1e3 * ROUNDING * size:
            return False
    return spare > 1e3 * ROUNDING * size


@kernel
def are_ambiguous(eigenvalues: Floats, c: Floats, b: Floats) -> np.ndarray:
    """For queries that each have their own eigenvalues."""
    found = np.empty(len(c), np.bool_)
    for q in range(len(c)):
        found[q] = is_ambiguous(eigenvalues[q], c[q], b[q])
    return found
