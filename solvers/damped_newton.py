from mlm_numba.arrays import Floats
from mlm_numba.reduced import ROUNDING
from mlm_numba.registry import register_solver
from mlm_numba.runtime.jit import inner_kernel
from mlm_numba.steps import Point, backtrack, least_curvature, leave_ridge, shifted_step


@register_solver("damped_newton")
@inner_kernel
def damped_newton(point: Point, s: Floats) -> tuple[float, bool]:
    """Newton's method with a positive definite H + νI and a line search: the cost never rises."""
    damping = 0.0
    if not shifted_step(point, point.mu, s):
        lowest = least_curvature(point)
        damping = 1.5 * abs(lowest) + ROUNDING
        shifted_step(point, point.mu + damping, s)
        leave_ridge(point, lowest, s)
    return damping, backtrack(point, s)
