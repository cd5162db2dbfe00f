from mlm_numba.registry import register_objective
from mlm_numba.runtime.jit import inner_kernel


@register_objective("squared")
@inner_kernel
def squared(d: float, delta: float, typical: float) -> tuple[float, float, float]:
    """J, the MLM's objective: (d² − δ²)².

    Without weights or gaps, solvers work on its reduced form, which needs no sum over references.
    """
    residual = d * d - delta * delta
    return residual * residual, 4 * d * residual, 4 * residual + 8 * d * d
