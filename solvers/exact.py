"""The global minimum of J.

It is z = b / (μ + 2λ) with μ + 2λ_1 ≥ 0 and μ = ‖z‖² + c. In terms of t = μ + 2λ_1 and
p = c + 2λ_1 that is one monotone equation, ‖z(t)‖² = t − p.
"""

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.reduced import Minimum, Problem
from mlm_numba.registry import register_solver
from mlm_numba.runtime.jit import kernel

# Where b_1 vanishes, the root can sit on the pole at t = 0. A b_1 this small changes nothing
# else, and moves the root just off the pole, where it gives one of the mirror images.
NUDGE = 1e-100


@register_solver("exact", only_j=True, weighted=True)
def exact(references: Floats, distances: Floats, problem: Problem) -> Minimum:
    """The global minimum of J, from one scalar equation per query: the yardstick for the others."""
    return global_minimum(problem)


def global_minimum(problem: Problem) -> Minimum:
    eigenvalues = problem.frame.eigenvalues.reshape(-1, problem.b.shape[1])
    return Minimum(*_minimise(eigenvalues, problem.c, problem.b))


@kernel
def _minimise(eigenvalues: Floats, c: Floats, b: Floats) -> tuple[Floats, Ints]:
    """`eigenvalues` has one row, or under weights one per query."""
    n, size = b.shape
    z, n_iter = np.empty((n, size)), np.zeros(n, np.intp)
    gaps, pull = np.empty(size), np.empty(size)
    least = 0.0
    for q in range(n):
        if q < len(eigenvalues):
            least = eigenvalues[q, 0]
            for i in range(size):
                gaps[i] = 2 * (eigenvalues[q, i] - least)
        p, strength = c[q] + 2 * least, 0.0
        for i in range(size):
            pull[i] = NUDGE if i == 0 and abs(b[q, 0]) < NUDGE else b[q, i]
            strength += pull[i] * pull[i]
        # ‖z‖² ≤ max(−p, 0) + ‖b‖^⅔, and no single coordinate can be longer than z.
        longest = np.sqrt(max(-p, 0.0) + 1 + np.sqrt(strength))
        floor = max(p, 0.0)
        for i in range(size):
            floor = max(floor, abs(pull[i]) / longest - gaps[i])

        t = max(floor, 2 * least)  # μ = 0 is the answer for consistent distances
        for iteration in range(200):
            norm = slope = 0.0  # ‖z‖² and −½ of its derivative
            for i in range(size):
                inverse = 1 / (t + gaps[i])
                norm += (pull[i] * inverse) ** 2
                slope += (pull[i] * inverse) ** 2 * inverse
            # Newton's steps on ‖z‖² − (t − p) and on 1/‖z‖ − 1/√(t − p) both land left of the
            # root. The first is good far from the pole, the second near it: take the farther.
            step = (norm - (t - p)) / (2 * slope + 1)
            if t > p:
                ratio = np.sqrt(norm / (t - p))
                step = max(step, (ratio - 1) * norm / (slope + ratio**3 / 2))
            t = max(t + step, floor)
            n_iter[q] += 1
            if not (abs(step) if iteration == 0 else step) > 1e-8 * t:
                break
        for i in range(size):
            z[q, i] = pull[i] / (t + gaps[i])
    return z, n_iter
