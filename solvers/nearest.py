from mlm_numba.arrays import Floats
from mlm_numba.initializers.t_mean import t_mean
from mlm_numba.registry import register_solver


@register_solver("nearest")
def nearest(references: Floats, distances: Floats) -> Floats:
    """The reference with the smallest predicted distance."""
    return t_mean(references, distances, None, k=1)
