import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.reduced import FLAT, Problem
from mlm_numba.registry import register_solver


@register_solver("lls", weighted=True)
def lls(references: Floats, distances: Floats, problem: Problem) -> Floats:
    """Linear least squares on the differenced equations. Poor when K is close to L.

    Subtracting the mean equation leaves 2 u_k·z = c_k − c, so z = b / 2λ, or 0 where λ is.
    """
    frame = problem.frame
    curvature = np.where(frame.eigenvalues > FLAT, 2 * frame.eigenvalues, np.inf)
    return frame.from_reduced(problem.b / curvature)
