from mlm_numba.arrays import Floats
from mlm_numba.reduced import ROUNDING
from mlm_numba.registry import register_solver
from mlm_numba.runtime.jit import inner_kernel
from mlm_numba.steps import Point, cost_change, dot, shifted_step


@register_solver("lm")
@inner_kernel
def lm(point: Point, s: Floats) -> tuple[float, bool]:
    """Levenberg-Marquardt: Gauss-Newton's matrix plus νI, with ν steered by the gain ratio.

    Gauss-Newton's matrix is the Hessian without its μ. ν follows Nielsen's rule.
    """
    damping, growth = point.memory[0], point.memory[1]
    if point.iteration == 0:
        damping, growth = (
            2e-3 * (abs(point.eigenvalues[-1]) + dot(point.z, point.z)) + ROUNDING,
            2.0,
        )
    shifted_step(point, damping, s)
    predicted = (dot(point.gradient, s) - damping * dot(s, s)) / 2
    gain = cost_change(point, s) / predicted
    accepted = gain > 0 and predicted < 0  # under a robust objective, the matrix can be indefinite
    factor = max(1 / 3, 1 - (2 * gain - 1) ** 3) if accepted else growth
    point.memory[0] = max(damping * factor, ROUNDING)
    point.memory[1] = 2.0 if accepted else 2 * growth
    return damping, accepted
