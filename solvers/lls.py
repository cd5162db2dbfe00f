from mlm_numba.arrays import Floats
from mlm_numba.initializers.lls import linear_solution
from mlm_numba.reduced import Problem
from mlm_numba.registry import register_solver


@register_solver("lls")
def lls(references: Floats, distances: Floats, problem: Problem) -> Floats:
    """Linear least squares on the differenced equations. Poor when K is close to L."""
    return linear_solution(problem)
