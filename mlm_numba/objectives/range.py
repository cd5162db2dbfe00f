from mlm_numba.registry import register_objective
from mlm_numba.runtime.jit import inner_kernel


@register_objective("range")
@inner_kernel
def range_residual(d: float, delta: float, typical: float) -> tuple[float, float, float]:
    """Least squares on the distances themselves: (d − δ)²."""
    return (d - delta) ** 2, 2 * (d - delta), 2.0
