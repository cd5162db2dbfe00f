"""What a solver's step is given, and the pieces from which steps are built.

Every objective has a Hessian H = μ I + A. For unweighted J, in reduced coordinates,

    μ = ‖z‖² + c        ∇J / 4K = g = (μ + 2λ) z − b        A = diag(2λ) + 2 z zᵀ

and each piece below costs O(L). For anything else it hands over to its form in `dense/pieces.py`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.dense import pieces as dense
from mlm_numba.dense.sums import Sums
from mlm_numba.runtime.jit import inner_kernel

MOST_COLUMNS = 8
# A record, because it is passed as one pointer. Another array in Point slows Newton by a sixth.
NOTES = np.dtype([("trials", "i8"), ("n_columns", "i8"), ("columns", "f8", MOST_COLUMNS)])


class Point(NamedTuple):
    """The current iterate of one query. A step may write to `memory` only."""

    z: Floats
    gradient: Floats
    mu: float
    eigenvalues: Floats  # J's λ; otherwise bounds: 2 λ[0] is below A's, and the rest above
    iteration: int  # 0 for the first step
    memory: Floats  # zeros at the start, then kept from step to step
    sums: Sums | None = None  # None for unweighted J
    notes: Any = np.zeros(1, NOTES)[0]  # what the pieces tell the driver


@inner_kernel
def dot(a: Floats, b: Floats) -> float:
    """a·b, without the overhead of BLAS."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inner_kernel
def shifted_step(point: Point, shift: float, s: Floats) -> bool:
    """Solve (shift·I + A) s = −g, and say if that matrix is positive definite.

    For J, the diagonal entry nearest zero often vanishes at the answer while the matrix stays
    regular, so its coordinate, j, is eliminated last and nothing is divided by it.
    """
    z, g, eigenvalues = point.z, point.gradient, point.eigenvalues
    if point.sums is not None:
        return dense.shifted_step(point.sums, g, shift, s)
    j = 0
    while j + 1 < len(z) and shift + eigenvalues[j] + eigenvalues[j + 1] < 0:
        j += 1
    zz, zg = 1.0, 0.0
    for i in range(len(z)):
        if i != j:
            s[i] = 1 / (shift + 2 * eigenvalues[i])
            zz += 2 * z[i] * z[i] * s[i]
            zg += z[i] * g[i] * s[i]
    last = shift + 2 * eigenvalues[j]
    inverse_pivot = 1 / (last * zz + 2 * z[j] * z[j])
    zs = -(z[j] * g[j] + last * zg) * inverse_pivot
    for i in range(len(z)):
        s[i] *= -(g[i] + 2 * z[i] * zs)
    s[j] = (2 * z[j] * zg - g[j] * zz) * inverse_pivot
    # The rank-one term can lift one negative eigenvalue; the determinant's sign says if it has.
    at_most_one = len(z) == 1 or shift + 2 * eigenvalues[1] > 0
    return at_most_one and 0 < (inverse_pivot if j == 0 else -inverse_pivot) < math.inf


@inner_kernel
def cost_change(point: Point, s: Floats) -> float:
    """The objective's change from z to z + s, in the units of g·s, free of cancellation."""
    z, g, eigenvalues = point.z, point.gradient, point.eigenvalues
    point.notes["trials"] += 1
    if point.sums is not None:
        return dense.cost_change(point.sums, z, g, point.mu, s)
    growth = change = 0.0
    for i in range(len(s)):
        growth += (2 * z[i] + s[i]) * s[i]
        change += (g[i] + (point.mu / 2 + eigenvalues[i]) * s[i]) * s[i]
    return change + growth * growth / 4


@inner_kernel
def curvature(point: Point, s: Floats) -> float:
    """sᵀHs, so that Newton's model of `cost_change` is g·s + sᵀHs / 2."""
    if point.sums is not None:
        return dense.curvature(point.sums, point.mu, s)
    total = 2 * dot(point.z, s) ** 2
    for i in range(len(s)):
        total += (point.mu + 2 * point.eigenvalues[i]) * s[i] * s[i]
    return total


@inner_kernel
def least_curvature(point: Point) -> float:
    """A number that no eigenvalue of H is below."""
    if point.sums is not None:
        return dense.least_curvature(point.sums, point.mu)
    return point.mu + 2 * point.eigenvalues[0]


@inner_kernel
def leave_ridge(point: Point, least: float, s: Floats) -> None:
    """If s stays on a ridge, such as a mirror plane, turn it off along the negative curvature.

    No slope leads off such a ridge. `least` is what `least_curvature` has just returned.
    """
    length = np.sqrt(max(-least, 0.0))
    if point.sums is not None:
        dense.leave_ridge(point.sums, point.gradient, length, s)
    elif abs(point.z[0] + s[0]) < 1e-2 * length:
        s[0] = np.copysign(length, -point.gradient[0])


@inner_kernel
def backtrack(point: Point, s: Floats) -> bool:
    """Halve s until the cost falls by Armijo's share of the slope. False if it never does."""
    for _ in range(60):
        if cost_change(point, s) <= 1e-4 * min(dot(point.gradient, s), 0.0):
            return True
        for i in range(len(s)):
            s[i] /= 2
    return False


@inner_kernel
def note(point: Point, column: int, value: float) -> None:
    """Put a value in one of the step's own trace columns, counted from 0 as they were declared."""
    if not 0 <= column < point.notes["n_columns"]:
        raise IndexError("note() was given a column that the step has not declared")
    point.notes["columns"][column] = value
