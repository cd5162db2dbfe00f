from mlm_numba.arrays import Floats
from mlm_numba.nearest import k_nearest
from mlm_numba.registry import register_solver


@register_solver("nearest", weighted=True)
def nearest(references: Floats, distances: Floats) -> Floats:
    """The reference with the smallest predicted distance."""
    return references[k_nearest(distances, 1)[0][:, 0]]
