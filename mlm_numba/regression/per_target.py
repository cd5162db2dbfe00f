"""Every target's own C-MLM, from one set of weights.

For one target, δ(t) = Σ_i w_i |y_i − t| is piecewise linear in t. Walking up the sorted values
therefore gives all K predicted distances in O(N), and they are reduced on the way.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.reduced import is_ambiguous, make_frame, reduced_cost
from mlm_numba.runtime.jit import kernel, vector_kernel
from mlm_numba.runtime.stages import stage
from mlm_numba.solvers.cubic import best_root
from mlm_numba.solving import status
from mlm_numba.solving.results import Result


class Ladders(NamedTuple):
    """Each target's sorted values, end to end; target l has rungs starts[l] to starts[l + 1]."""

    starts: Ints
    sources: Ints  # the row of the weights that a rung takes
    shares: Floats  # and how much of it: repeated input rows divide theirs
    heights: Floats  # in the target's reduced coordinate
    marks: Floats  # the share of the references that stand on a rung
    centres: Floats
    units: Floats
    variances: Floats  # λ: 1, or 0 where all references have one value
    n_references: int


def make_ladders(
    references: Floats, values: Sequence[Floats], sources: Sequence[Ints], shares: Floats
) -> Ladders:
    """Target l has weights `sources[l]` on `values[l]`, which include those of the references."""
    rungs, frames = [], []
    for targets, value, source in zip(references.T, values, sources, strict=True):
        frame, order = make_frame(targets[:, None], unit=np.ptp(value) or 1.0), np.argsort(value)
        marks = np.bincount(np.searchsorted(value[order], np.sort(targets)), minlength=len(value))
        heights = (value[order] - frame.centre) / frame.unit
        rungs.append((source[order], shares[source[order]], heights, marks / len(targets)))
        frames.append((frame.centre[0], frame.unit, frame.eigenvalues[0] > 0))
    fields: list[Any] = [np.cumsum([0, *map(len, values)])]
    fields += [*map(np.concatenate, zip(*rungs, strict=True)), *np.array(frames).T.copy()]
    return Ladders._make([*fields, len(references)])


def solve_per_target(
    ladders: Ladders, weights: Floats, out: Result, rows: slice, columns: Ints
) -> None:
    """Fill `rows` and `columns` of `out` from weights (S, n)."""
    with stage("δ"):
        moments = climb(ladders, weights)
    with stage("iterations"):
        outputs = out.y[rows], out.cost[rows], out.codes[rows], out.ambiguous[rows]
        _solve(moments, *ladders[5:], columns, *outputs)


def climb(ladders: Ladders, weights: Floats) -> Floats:
    """The means of c_k, u_k c_k and c_k² for each target and query, as (L, 3, n)."""
    return _climb(weights, *ladders[:5])


@vector_kernel
def _climb(
    weights: Floats, starts: Ints, sources: Ints, shares: Floats, heights: Floats, marks: Floats
) -> Floats:
    """The inner loops run along the queries, so that they vectorise."""
    n = weights.shape[1]
    moments = np.zeros((len(starts) - 1, 3, n))
    delta, slope = np.empty(n), np.empty(n)
    for target in range(len(starts) - 1):
        bottom, top = starts[target], starts[target + 1]
        c, b, squares = moments[target, 0], moments[target, 1], moments[target, 2]
        for q in range(n):
            delta[q] = slope[q] = 0.0
        for rung in range(bottom, top):
            source, share, rise = sources[rung], shares[rung], heights[rung] - heights[bottom]
            for q in range(n):
                delta[q] += share * weights[source, q] * rise
                slope[q] -= share * weights[source, q]
        for rung in range(bottom, top):
            source, share, u, mark = sources[rung], shares[rung], heights[rung], marks[rung]
            rise = u - heights[max(rung - 1, bottom)]
            for q in range(n):
                delta[q] += slope[q] * rise
                slope[q] += 2 * share * weights[source, q]
            if mark:
                for q in range(n):
                    c_k = u * u - delta[q] * delta[q]
                    c[q] += mark * c_k
                    b[q] += mark * c_k * u
                    squares[q] += mark * c_k * c_k
    return moments


@kernel
def _solve(
    moments: Floats,
    centres: Floats,
    units: Floats,
    variances: Floats,
    n_references: int,
    columns: Ints,
    y: Floats,
    cost: Floats,
    codes: np.ndarray,
    ambiguous: np.ndarray,
) -> None:
    eigenvalue, b, z = np.empty(1), np.empty(1), np.empty(1)
    for q in range(len(y)):
        for target in range(len(units)):
            unit, j = units[target], columns[target]
            c, b[0], squares = moments[target, 0, q], moments[target, 1, q], moments[target, 2, q]
            eigenvalue[0] = variances[target]
            z[0] = best_root(c + 2, b[0]) if eigenvalue[0] else 0.0
            reduced = reduced_cost(z, eigenvalue, c, b) + squares - c * c
            finite = np.isfinite(reduced)
            y[q, j] = centres[target] + unit * z[0] if finite else np.nan
            cost[q, j] = 0.0 if reduced <= 0 else reduced * n_references * unit**4
            codes[q, j] = status.CONVERGED if finite else status.NON_FINITE
            ambiguous[q, j] = eigenvalue[0] > 0 and is_ambiguous(eigenvalue, c, b)
