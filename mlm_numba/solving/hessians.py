"""The eigenvalues of the objective's Hessian at the answers, worked out only when asked for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlm_numba.arrays import Floats, floats
from mlm_numba.dense.problem import DenseProblem
from mlm_numba.dense.sums import DIVISOR, Queries, differentiate, load, new_sums
from mlm_numba.runtime.jit import kernel
from mlm_numba.runtime.threads import blocks


def hessian_eigenvalues(
    problem_of: Callable[[slice], DenseProblem], height: int, y: Floats, cost: Floats, unit: Floats
) -> Floats:
    """Ascending, (n, R). `cost` and its `unit` show whether the distances are still the same."""
    found = []
    for rows in blocks(len(y), height):
        dense = problem_of(rows)
        z = floats(dense.frame.to_reduced(y[rows]))
        if (abs(dense.costs(z) - cost[rows]) > 1e-6 * (abs(cost[rows]) + unit[rows])).any():
            raise ValueError("The distances or the answers have changed since: solve again.")
        hessians = dense.run(_hessians, z) / dense.frame.unit**2
        sound = np.isfinite(hessians).all(axis=(1, 2))[:, None]
        eigenvalues = np.linalg.eigvalsh(np.where(sound[:, None], hessians, 0))
        found.append(np.where(sound, eigenvalues, np.nan))
    return np.concatenate(found) if found else np.empty(y.shape)


@kernel
def _hessians(terms: Any, queries: Queries, z: Floats) -> Floats:
    sums, (n, size) = new_sums(terms, queries), z.shape
    hessians, g, bounds = np.empty((n, size, size)), np.empty(size), np.empty(size)
    sums.state[DIVISOR] = 1.0
    for q in range(n):
        load(sums, queries, q)
        mu = differentiate(sums, z[q], g, bounds)
        for i in range(size):
            for j in range(size):
                hessians[q, i, j] = sums.matrices[0, i, j] + (mu if i == j else 0.0)
    return hessians
