"""The dense forms of the pieces in `mlm_numba.steps`.

Numba compiles both branches of a piece for reduced J too, where `sums` is None. Each function's
first line lets it do so.
"""

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.dense import small
from mlm_numba.dense.sums import COST, DIVISOR, LEAST_CURVED, TIP, TRIAL, Sums, measure, n_terms
from mlm_numba.dense.terms import SLOPE, D
from mlm_numba.runtime.jit import hidden_kernel


@hidden_kernel
def shifted_step(sums: Sums | None, g: Floats, shift: float, s: Floats) -> bool:
    if sums is None:
        return False
    definite = small.factorise(sums.matrices[0], shift, sums.matrices[1])
    for i in range(len(s)):
        s[i] = -g[i]
    small.solve(sums.matrices[1], s)
    return definite


@hidden_kernel
def curvature(sums: Sums | None, mu: float, s: Floats) -> float:
    if sums is None:
        return np.nan
    total = 0.0
    for i in range(len(s)):
        total += mu * s[i] * s[i]
        for j in range(len(s)):
            total += s[i] * sums.matrices[0, i, j] * s[j]
    return total


@hidden_kernel
def cost_change(sums: Sums | None, z: Floats, g: Floats, mu: float, s: Floats) -> float:
    if sums is None:
        return np.nan
    trial, slope, length = sums.vectors[TRIAL], 0.0, 0.0
    for i in range(len(s)):
        trial[i] = z[i] + s[i]
        slope, length = slope + g[i] * s[i], length + s[i] * s[i]
    cost, divisor = sums.state[COST], sums.state[DIVISOR]
    if length < 1e-12:  # the difference of two costs would be mostly rounding
        return slope + curvature(sums, mu, s) / 2
    return (measure(sums, trial) - cost) / divisor


@hidden_kernel
def least_curvature(sums: Sums | None, mu: float) -> float:
    """Also keeps the direction, for `leave_ridge`."""
    if sums is None:
        return np.nan
    A, spare, axes = sums.matrices[0], sums.matrices[1], sums.matrices[2]
    for i in range(len(A)):
        for j in range(len(A)):
            spare[i, j] = A[i, j]
    small.diagonalise(spare, axes)
    for i in range(len(A)):
        sums.vectors[LEAST_CURVED, i] = axes[i, 0]
    return mu + spare[0, 0]


@hidden_kernel
def leave_ridge(sums: Sums | None, g: Floats, length: float, s: Floats) -> None:
    if sums is None:
        return
    direction, along, slope = sums.vectors[LEAST_CURVED], 0.0, 0.0
    for i in range(len(s)):
        along, slope = along + direction[i] * s[i], slope + direction[i] * g[i]
    if abs(along) < 1e-2 * length:
        for i in range(len(s)):
            s[i] += (np.copysign(length, -slope) - along) * direction[i]


@hidden_kernel
def is_in_a_cusp(sums: Sums | None, z: Floats, g: Floats, reach: float) -> bool:
    """Whether a reference within reach pulls harder than all the others together.

    Under a negative δ, F has a cone there, and its tip is a minimum though no gradient vanishes.
    """
    if sums is None:
        return False
    measure(sums, z)
    for k in range(n_terms(sums)):
        if sums.table[D, k] <= reach * sums.unit and sums.table[SLOPE, k] > 0:
            d = sums.table[D, k] / sums.unit
            pull = sums.table[SLOPE, k] * sums.unit / sums.state[DIVISOR]
            others = 0.0
            for i in range(len(z)):
                others += (g[i] - (pull * sums.offsets[i, k] / d if d > TIP else 0.0)) ** 2
            if others < pull * pull:
                return True
    return False
