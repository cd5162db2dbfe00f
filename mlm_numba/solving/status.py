"""Why a solver stopped. Kernels return these codes, and results turn them into names."""

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.reduced import ROUNDING, reduced_gradient
from mlm_numba.runtime.jit import inner_kernel, kernel
from mlm_numba.steps import Point, dot, shifted_step

CONVERGED, SADDLE, NOT_STATIONARY, SINGULAR, MAX_ITER, NON_FINITE = range(6)

MEANINGS = {
    "converged": "a minimum of J, local or global",
    "saddle": "a saddle point or a maximum of J",
    "not_stationary": "stopped where J still slopes",
    "singular": "the step's linear system had no solution",
    "max_iter": "ran out of iterations",
    "non_finite": "a distance is NaN, or J overflowed",
}


@inner_kernel
def judge(point: Point, scale: float, tol: float, s: Floats) -> int:
    """A short step proves nothing, so ask what Newton's method would do from here.

    The slack is the error in the curvature from not standing exactly on the stationary point.
    Without it a continuum of minima, whose Hessian is singular, could pass for a saddle.
    """
    if scale == 0:  # on top of references that all coincide
        return CONVERGED if point.mu >= 0 else SADDLE
    z, g, mu, reach = point.z, point.gradient, point.mu, min(max(tol, ROUNDING), 1e-2)
    norm = dot(z, z)
    if norm > 100:
        # Far out, J is a ring-shaped valley whose steep walls hide the slope along its floor.
        drop = dot(g, z) / norm
        if drop * drop > 4 * reach * norm * norm:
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
    codes = np.empty(len(z), np.int8)
    g, s = np.empty(z.shape[1]), np.zeros(z.shape[1])
    for q in range(len(z)):
        mu, scale = reduced_gradient(z[q], dot(z[q], z[q]), eigenvalues, c[q], b[q], g, s)
        codes[q] = judge(Point(z[q], g, mu, eigenvalues, 0, s), scale, tol, s)
    return codes
