import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.dense.problem import DenseProblem
from mlm_numba.reduced import Problem
from mlm_numba.registry import register_initializer
from mlm_numba.runtime.jit import vector_kernel
from mlm_numba.solvers.exact import global_minimum


@register_initializer("weighted_j", uses_rng=False, weighted=True)
def weighted_j(references: Floats, distances: Floats, rng: object, dense: DenseProblem) -> Floats:
    """The global minimum of J under weights 1 / δ², which is near that of the other objectives.

    Near the answer, (d² − δ²)² / δ² is four times (d − δ)².
    """
    problem = weighted_problem(dense)
    return problem.frame.from_reduced(global_minimum(problem).z)


def weighted_problem(dense: DenseProblem) -> Problem:
    return dense.reweighted(inverse_squares(dense.queries.distances, 0.2)).reduced


@vector_kernel
def inverse_squares(distances: Floats, floor: float) -> Floats:
    """1 / δ², where no δ counts as less than `floor` times its query's mean."""
    weights = np.empty(distances.shape)
    for q in range(len(distances)):
        total = count = 0.0
        for k in range(distances.shape[1]):
            heard = distances[q, k] == distances[q, k]
            total, count = total + (abs(distances[q, k]) if heard else 0.0), count + heard
        least = floor * total / count if total else 1.0
        for k in range(distances.shape[1]):
            size = abs(distances[q, k])
            weights[q, k] = 1 / (size if size > least else least) ** 2
    return weights
