import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.reduced import ROUNDING
from mlm_numba.registry import register_solver
from mlm_numba.runtime.jit import inner_kernel
from mlm_numba.steps import Point, backtrack, shifted_step


@register_solver("damped_newton")
@inner_kernel
def damped_newton(point: Point, s: Floats) -> tuple[float, bool]:
    """Newton's method with a positive definite H + νI and a line search: J never rises."""
    damping = 0.0
    if not shifted_step(point, point.mu, s):
        lowest = point.mu + 2 * point.eigenvalues[0]  # no eigenvalue of H is below this
        damping = 1.5 * abs(lowest) + ROUNDING
        shifted_step(point, point.mu + damping, s)
        if abs(point.z[0] + s[0]) < 1e-2 * np.sqrt(-lowest):
            # On a mirror plane of J no slope leads off it, but the curvature does.
            s[0] = np.copysign(np.sqrt(-lowest), -point.gradient[0])
    return damping, backtrack(point, s)
