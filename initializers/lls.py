import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.reduced import FLAT, Problem
from mlm_numba.registry import register_initializer


@register_initializer("lls", uses_rng=False)
def lls(references: Floats, distances: Floats, rng: object, problem: Problem) -> Floats:
    """The linear least-squares solution, which is exact for consistent distances."""
    return linear_solution(problem)


def linear_solution(problem: Problem) -> Floats:
    """Subtracting the mean equation leaves 2 u_k·z = c_k − c, so z = b / 2λ, or 0 where λ is."""
    frame = problem.frame
    curvature = np.where(frame.eigenvalues > FLAT, 2 * frame.eigenvalues, np.inf)
    return frame.from_reduced(problem.b / curvature)
