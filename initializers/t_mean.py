import numpy as np

from mlm_numba.arrays import Floats, check_count
from mlm_numba.registry import register_initializer
from mlm_numba.runtime.jit import kernel


@register_initializer("t_mean")
def t_mean(references: Floats, distances: Floats, rng: np.random.Generator, k: int = 5) -> Floats:
    """The mean of the k references with the smallest predicted distance.

    Hämäläinen and Kärkkäinen (2022), equation (8), where k is K_t. Distances are ranked by
    signed value, ties go to the lower index, and k is capped at K.
    """
    k = min(check_count(k, "t_mean's k"), len(references))
    return _mean_of_nearest(references, distances, k)


@kernel
def _mean_of_nearest(references: Floats, distances: Floats, k: int) -> Floats:
    starts = np.zeros((len(distances), references.shape[1]))
    smallest, nearest = np.empty(k), np.zeros(k, np.intp)  # in ascending order
    for q in range(len(distances)):
        worst = np.inf
        for candidate in range(distances.shape[1]):
            distance = distances[q, candidate]
            if distance < worst or candidate < k:
                place = min(candidate, k - 1)
                while place > 0 and distance < smallest[place - 1]:
                    smallest[place], nearest[place] = smallest[place - 1], nearest[place - 1]
                    place -= 1
                smallest[place], nearest[place] = distance, candidate
                worst = smallest[k - 1]
        for j in range(references.shape[1]):
            for place in range(k):
                starts[q, j] += references[nearest[place], j]
            starts[q, j] /= k
    return starts
