import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.registry import register_initializer


@register_initializer("random", weighted=True)
def random(references: Floats, distances: Floats, rng: np.random.Generator) -> Floats:
    """A reference drawn at random, whether or not its distance is known."""
    return references.take(rng.integers(len(references), size=len(distances)), axis=0)
