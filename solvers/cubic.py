"""One target: J is stationary where z³ + (c + 2λ) z − b = 0.

This is equation (6) of Hämäläinen and Kärkkäinen (2022), centred. As printed there, its linear
coefficient has δ_k where it needs δ_k².
"""

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.reduced import Minimum, Problem
from mlm_numba.registry import register_solver
from mlm_numba.runtime.jit import inner_kernel, kernel


@register_solver("cubic", per_target=True, weighted=True)
def cubic(references: Floats, distances: Floats, problem: Problem) -> Minimum:
    """The closed form for one target. Estimators give each target a model of its own."""
    z = best_roots(problem.c + 2 * problem.frame.eigenvalues[..., 0], problem.b.ravel())
    return Minimum(z[:, None], np.zeros(len(z), np.intp))


@kernel
def best_roots(p: Floats, b: Floats) -> Floats:
    z = np.empty(len(p))
    for q in range(len(p)):
        z[q] = best_root(p[q], b[q])
    return z


@inner_kernel
def best_root(p: float, b: float) -> float:
    """The root of z³ + p z − b with the least J.

    It is the outermost on the side of b, and is simple even where the other two merge.
    """
    half, third = abs(b) / 2, p / 3
    discriminant = half * half + third**3
    if discriminant > 0:
        a = np.cbrt(half + np.sqrt(discriminant))
        return b / (a * a + third + (third / a) ** 2)  # Cardano's a − p/3a, without cancellation
    radius = np.sqrt(abs(third))
    cosine = half / radius**3 if half < radius**3 else 1.0
    return np.copysign(2 * radius * np.cos(np.arccos(cosine) / 3), b)
