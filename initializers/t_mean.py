import numpy as np

from mlm_numba.arrays import Floats, Ints, check_count
from mlm_numba.nearest import Indices, k_nearest
from mlm_numba.registry import register_initializer
from mlm_numba.runtime.jit import kernel


@register_initializer("t_mean", uses_rng=False, weighted=True)
def t_mean(references: Floats, distances: Floats, rng: object, k: int = 5) -> Floats:
    """The mean of the k references with the smallest predicted distance.

    Hämäläinen and Kärkkäinen (2022), equation (8), where k is K_t. Distances are ranked by
    signed value, ties go to the lower index, and k is capped at the number that are not NaN.
    """
    k = min(check_count(k, "t_mean's k"), len(references))
    return _means(references, *k_nearest(distances, k))


@kernel
def _means(references: Floats, nearest: Indices, counts: Ints) -> Floats:
    """references[nearest].mean(axis=1), without the array in between."""
    starts = np.empty((len(nearest), references.shape[1]))
    for q in range(len(nearest)):
        for j in range(references.shape[1]):
            total = 0.0
            for place in range(counts[q]):
                total += references[nearest[q, place], j]
            starts[q, j] = total / counts[q]
    return starts
