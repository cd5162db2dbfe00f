"""delta±: the best of all 2^L starts t̄ + a s, where s is a vector of signs.

Hämäläinen and Kärkkäinen (2022), equation (7). All candidates have the same norm, so J ranks them
by a² sᵀSs − a (Qb)·s, with S the references' covariance. The first term is one table for all
queries, and the second is an outer sum over the two halves of s. Since s and −s share the first,
only one of each pair is visited.
"""

import numpy as np

from mlm_numba.arrays import Floats, InputError, Ints
from mlm_numba.initializers.delta_pm2 import reach
from mlm_numba.reduced import Problem
from mlm_numba.registry import register_initializer
from mlm_numba.runtime.jit import vector_kernel
from mlm_numba.runtime.threads import blocks

MAX_TARGETS = 24  # the table takes 64 MiB here, and a query some milliseconds
QUICK_TARGETS = 20  # comparisons leave it out beyond this, unless asked


@register_initializer("delta_pm", uses_rng=False)
def delta_pm(references: Floats, distances: Floats, rng: object, problem: Problem) -> Floats:
    """delta± over all 2^L sign combinations, for up to 24 targets."""
    frame, n_targets = problem.frame, references.shape[1]
    if n_targets > MAX_TARGETS:
        raise InputError(
            f"delta_pm tries 2^L starts and takes at most {MAX_TARGETS} targets, not {n_targets}. "
            "Use delta_pm2, which tries two."
        )
    split = n_targets - min(n_targets - 1, max(n_targets // 2, 8))
    head, tail = _signs(split)[: 2 ** (split - 1)], _signs(n_targets - split)
    root = frame.axes * np.sqrt(frame.eigenvalues)  # sᵀSs = ‖rootᵀ s‖²
    head_root, tail_root = head @ root[:split], tail @ root[split:]
    table = head_root @ (2 * tail_root.T)
    table += (head_root**2).sum(axis=1)[:, None]
    table += (tail_root**2).sum(axis=1)

    a = np.abs(reach(distances, n_targets))
    pull = problem.b @ frame.axes.T
    signs = np.empty_like(pull)
    for rows in blocks(len(a), 2**16 // len(tail)):
        halves = pull[rows, :split] @ head.T, pull[rows, split:] @ tail.T
        best_head, best_tail = _search(table, a[rows] / frame.unit, *halves)
        signs[rows, :split], signs[rows, split:] = head[best_head], tail[best_tail]
    return frame.centre + np.copysign(a, np.einsum("ij,ij->i", signs, pull))[:, None] * signs


def _signs(length: int) -> Floats:
    return 1.0 - 2 * (np.arange(2**length)[:, None] >> np.arange(length) & 1)


@vector_kernel
def _search(table: Floats, a: Floats, head_pull: Floats, tail_pull: Floats) -> tuple[Ints, Ints]:
    """Per query, the cell with the lowest a sᵀSs − |(Qb)·s|."""
    best_head, best_tail = np.zeros(len(a), np.intp), np.zeros(len(a), np.intp)
    for q in range(len(a)):
        best, weight = np.inf, a[q]
        for i in range(table.shape[0]):
            # Counting vectorises and keeping the best does not; few rows hold a new best.
            better, pull = 0, head_pull[q, i]
            for j in range(table.shape[1]):
                better += weight * table[i, j] - abs(pull + tail_pull[q, j]) < best
            if better:
                for j in range(table.shape[1]):
                    score = weight * table[i, j] - abs(pull + tail_pull[q, j])
                    if score < best:
                        best, best_head[q], best_tail[q] = score, i, j
    return best_head, best_tail
