from mlm_numba.arrays import Floats
from mlm_numba.registry import register_solver


@register_solver("nearest")
def nearest(references: Floats, distances: Floats) -> Floats:
    """The reference with the smallest predicted distance."""
    return references[distances.argmin(axis=1)]
