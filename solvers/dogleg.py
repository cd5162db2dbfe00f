import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.reduced import ROUNDING
from mlm_numba.registry import register_solver
from mlm_numba.runtime.jit import inner_kernel
from mlm_numba.steps import Point, cost_change, curvature, dot, least_curvature, note, shifted_step


@register_solver("dogleg", columns=("gain",))
@inner_kernel
def dogleg(point: Point, s: Floats) -> tuple[float, bool]:
    """Powell's dogleg: down the gradient to the model's minimum, then towards Newton's step.

    The path ends at a trust radius, which the gain ratio steers and the trace shows as the damping.
    Where H is not positive definite, the path is that of H + νI.
    """
    g, radius, shift = point.gradient, point.memory[0] if point.iteration else 1.0, 0.0
    if not shifted_step(point, point.mu, s):
        shift = 1.5 * abs(least_curvature(point)) + ROUNDING
        shifted_step(point, point.mu + shift, s)
    if dot(s, s) > radius**2:
        gg = dot(g, g)
        down = min(gg / (curvature(point, g) + shift * gg), radius / np.sqrt(gg))
        for i in range(len(s)):
            s[i] += down * g[i]  # from the corner, −down · g, to Newton's step
        a, b, c = dot(s, s), -down * dot(g, s), min(down * down * gg - radius**2, 0.0)
        share = (np.sqrt(b * b - a * c) - b) / a if c < 0 else 0.0
        for i in range(len(s)):
            s[i] = share * s[i] - down * g[i]
    gain = cost_change(point, s) / (dot(g, s) + curvature(point, s) / 2)
    note(point, 0, gain)
    length = np.sqrt(dot(s, s))
    point.memory[0] = (
        max(radius, 2 * length) if gain > 0.75 else radius if gain > 0.25 else length / 4
    )
    return radius, gain > 0
