"""Why a solver stopped. Kernels return these codes, and results turn them into names."""

from typing import Any, NamedTuple

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.dense.pieces import is_in_a_cusp
from mlm_numba.dense.sums import Queries, cost_and_unit, differentiate, load, new_sums, set_divisor
from mlm_numba.reduced import ROUNDING, reduced_gradient
from mlm_numba.runtime.jit import hidden_kernel, kernel
from mlm_numba.steps import NOTES, Point, curvature, dot, shifted_step

CONVERGED, SADDLE, NOT_STATIONARY, SINGULAR, MAX_ITER, NON_FINITE = range(6)

MEANINGS = {
    "converged": "a minimum, local or global",
    "saddle": "a saddle point or a maximum",
    "not_stationary": "stopped where the objective still slopes",
    "singular": "the step's linear system had no solution",
    "max_iter": "ran out of iterations",
    "non_finite": "every distance is missing, or the objective is not finite",
}


class Outcome(NamedTuple):
    """What a solve records per query. Reduced J's costs are left to be worked out afterwards."""

    n_iter: Ints
    n_evals: Ints
    codes: np.ndarray
    cost: Floats
    cost_unit: Floats

    @classmethod
    def empty(cls, n: int) -> "Outcome":
        return cls(
            np.zeros(n, np.intp),
            np.zeros(n, np.intp),
            np.zeros(n, np.int8),
            np.empty(n),
            np.empty(n),
        )


@hidden_kernel
def judge(point: Point, scale: float, tol: float, s: Floats) -> int:
    """A short step proves nothing, so ask what Newton's method would do from here.

    The slack is the error in the curvature from not standing exactly on the stationary point.
    Without it a continuum of minima, whose Hessian is singular, could pass for a saddle.
    """
    if scale == 0:  # on top of references that all coincide
        return CONVERGED if point.mu >= 0 else SADDLE
    z, g, mu, reach = point.z, point.gradient, point.mu, min(max(tol, ROUNDING), 1e-2)
    if is_in_a_cusp(point.sums, z, g, np.sqrt(reach) * scale):
        return CONVERGED
    norm = dot(z, z)
    if norm > 100:
        # Far out lies a ring-shaped valley, whose steep walls hide the slope along its floor.
        # Splitting off the radial slope divides by ‖z‖², so near the centre it would refuse minima.
        drop = dot(g, z) / norm
        if drop * drop > reach * (curvature(point, z) / norm) ** 2:
            return NOT_STATIONARY
        mu -= drop
        for i in range(len(g)):
            g[i] -= drop * z[i]
    slack = 4 * np.sqrt(dot(g, g)) / scale + 1e-14 * (scale * scale + abs(mu))
    curves_up = shifted_step(point, mu + slack, s)
    if not dot(s, s) <= reach * scale * scale:
        return NOT_STATIONARY
    return CONVERGED if curves_up else SADDLE


@kernel
def judge_answers(eigenvalues: Floats, c: Floats, b: Floats, z: Floats, tol: float) -> np.ndarray:
    """The status of answers that were found without the driver."""
    codes, notes = np.empty(len(z), np.int8), np.zeros(1, NOTES)
    g, s = np.empty(z.shape[1]), np.zeros(z.shape[1])
    for q in range(len(z)):
        mu, scale = reduced_gradient(z[q], dot(z[q], z[q]), eigenvalues, c[q], b[q], g, s)
        codes[q] = judge(Point(z[q], g, mu, eigenvalues, 0, s, None, notes[0]), scale, tol, s)
    return codes


@kernel
def judge_dense(terms: Any, queries: Queries, z: Floats, tol: float, outcome: Outcome) -> None:
    """The same under any objective, with the costs."""
    sums, size, notes = new_sums(terms, queries), z.shape[1], np.zeros(1, NOTES)
    g, s, eigenvalues = np.empty(size), np.zeros(size), np.empty(size)
    for q in range(len(z)):
        load(sums, queries, q)
        set_divisor(sums)
        mu, scale = differentiate(sums, z[q], g, eigenvalues), np.sqrt(dot(z[q], z[q])) + 1
        point = Point(z[q], g, mu, eigenvalues, 0, s, sums, notes[0])
        outcome.codes[q] = judge(point, scale, tol, s) if np.isfinite(mu) else NON_FINITE
        outcome.cost[q], outcome.cost_unit[q] = cost_and_unit(sums)
