from mlm_numba.arrays import Floats
from mlm_numba.reduced import Problem
from mlm_numba.registry import register_initializer
from mlm_numba.solvers.lls import lls as linear_solution


@register_initializer("lls", uses_rng=False, weighted=True)
def lls(references: Floats, distances: Floats, rng: object, problem: Problem) -> Floats:
    """The linear least-squares solution, which is exact for consistent distances."""
    return linear_solution(references, distances, problem)
