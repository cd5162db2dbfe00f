from mlm_numba.arrays import Floats
from mlm_numba.registry import register_solver
from mlm_numba.runtime.jit import inner_kernel
from mlm_numba.steps import Point, shifted_step


@register_solver("newton")
@inner_kernel
def newton(point: Point, s: Floats) -> tuple[float, bool]:
    """Newton's method: s = −H⁻¹ g, always taken, so it can end on a saddle.

    Hämäläinen and Kärkkäinen (2022), section 2.2.
    """
    shifted_step(point, point.mu, s)
    return 0.0, True
