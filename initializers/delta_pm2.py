import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.reduced import Problem
from mlm_numba.registry import register_initializer
from mlm_numba.runtime.jit import kernel, vector_kernel


@register_initializer("delta_pm2", uses_rng=False)
def delta_pm2(references: Floats, distances: Floats, rng: object, problem: Problem) -> Floats:
    """delta± with all signs plus or all minus, as in the experiments of its authors."""
    return _both_ways(problem.frame.centre, reach(distances, references.shape[1]))


@vector_kernel
def reach(distances: Floats, n_targets: int) -> Floats:
    """a = mean(δ) / √L: how far delta± moves from the mean reference along each axis."""
    a = np.empty(len(distances))
    for q in range(len(distances)):
        total = 0.0
        for k in range(distances.shape[1]):
            total += distances[q, k]
        a[q] = total / (distances.shape[1] * np.sqrt(n_targets))
    return a


@kernel
def _both_ways(centre: Floats, a: Floats) -> Floats:
    starts = np.empty((len(a), 2, len(centre)))
    for q in range(len(a)):
        for j in range(len(centre)):
            starts[q, 0, j], starts[q, 1, j] = centre[j] + a[q], centre[j] - a[q]
    return starts
