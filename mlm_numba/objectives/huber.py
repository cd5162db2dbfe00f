import numpy as np

from mlm_numba.arrays import InputError
from mlm_numba.registry import register_objective
from mlm_numba.runtime.jit import inner_kernel


@register_objective("huber")
@inner_kernel
def huber(d: float, delta: float, typical: float, scale: float = 1.0) -> tuple[float, float, float]:
    """(d − δ)² up to a residual of `scale`, in the distances' units, and linear beyond."""
    if not scale > 0:
        raise InputError("The scale of huber must be positive.")
    residual = d - delta
    if abs(residual) <= scale:
        return residual * residual, 2 * residual, 2.0
    return scale * (2 * abs(residual) - scale), np.copysign(2 * scale, residual), 0.0
