from mlm_numba.arrays import Floats
from mlm_numba.registry import register_initializer


@register_initializer("extreme", uses_rng=False, weighted=True)
def extreme(references: Floats, distances: Floats, rng: object, linear: Floats) -> Floats:
    """The Extreme MLM's prediction w Y, from the same fit. It needs an estimator."""
    return linear
