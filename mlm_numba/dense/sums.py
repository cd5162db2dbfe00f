"""One query's objective, gradient and Hessian, in reduced coordinates.

F is divided by half its curvature at a perfect fit. The Hessian is then of order one, like reduced
J's, so a step's constants mean the same on every objective.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from mlm_numba.arrays import Floats
from mlm_numba.dense.terms import CURVATURE, DELTA, SLOPE, TERMS, VALUE, WEIGHT, D
from mlm_numba.runtime.jit import hidden_kernel, kernel

PULL, BEND, BENT = range(CURVATURE + 1, CURVATURE + 4)  # more rows of the table
COUNT, TYPICAL, DIVISOR, COST, MEASURED_COST = range(5)  # of `state`
MEASURED_AT, TRIAL, LEAST_CURVED = range(3)  # of `vectors`
LANES = 4  # loops over a multiple of this need no scalar tail
TIP = 1e-9  # nearer than this, a point is on the reference, where its direction is undefined


class Queries(NamedTuple):
    """A block, as kernels take it."""

    u: Floats  # (K, R), the references in reduced coordinates
    unit: float
    distances: Floats  # (n, K), NaN where the weight is 0
    weights: Floats  # (n, K), or (1, K) if shared


class Sums(NamedTuple):
    """Working space for one query at a time. The references that it has come first in each row."""

    terms: Any
    unit: float
    u: Floats  # (R, K)
    offsets: Floats  # (R, K): z − u_k
    table: Floats
    matrices: Floats  # A, then two spare ones
    vectors: Floats
    state: Floats


_ROW, _TABLE, _STACK = types.float64[::1], types.float64[:, ::1], types.float64[:, :, ::1]
SUMS = types.NamedTuple(
    [types.FunctionType(TERMS), types.float64, _TABLE, _TABLE, _TABLE, _STACK, _TABLE, _ROW], Sums
)


@kernel
def new_sums(terms: Any, queries: Queries) -> Sums:
    size, n_axes = len(queries.u) + LANES, queries.u.shape[1]
    u, offsets, table = np.zeros((n_axes, size)), np.zeros((n_axes, size)), np.zeros((9, size))
    matrices, vectors = np.zeros((3, n_axes, n_axes)), np.zeros((3, n_axes))
    return Sums(terms[0], queries.unit, u, offsets, table, matrices, vectors, np.zeros(5))


@hidden_kernel
def n_terms(sums: Sums) -> int:
    return LANES * int(sums.state[COUNT])


@hidden_kernel
def load(sums: Sums, queries: Queries, q: int) -> None:
    """Make query q the current one."""
    table, row, count, total = sums.table, min(q, len(queries.weights) - 1), np.uintp(0), 0.0
    for k in range(len(queries.u)):  # without a branch, which random gaps would defeat
        delta = queries.distances[q, k]
        table[DELTA, count], table[WEIGHT, count] = delta, queries.weights[row, k]
        for i in range(len(sums.u)):
            sums.u[i, count] = queries.u[k, i]
        total += abs(delta) if delta == delta else 0.0
        count += np.uintp(delta == delta)
    sums.state[TYPICAL] = total / count if total else sums.unit
    for k in range(np.intp(count), np.intp(count) + LANES - 1):  # copies of the first, of weight 0
        table[DELTA, k], table[WEIGHT, k] = table[DELTA, 0], 0.0
        for i in range(len(sums.u)):
            sums.u[i, k] = sums.u[i, 0]
    sums.state[COUNT] = (np.intp(count) + LANES - 1) // LANES
    sums.vectors[MEASURED_AT, 0] = np.nan


@hidden_kernel
def set_divisor(sums: Sums) -> None:
    table, count, curvature = sums.table, n_terms(sums), 0.0
    for k in range(count):
        table[D, k] = abs(table[DELTA, k])
    sums.terms(table, count, sums.state[TYPICAL])
    for k in range(count):
        curvature += table[CURVATURE, k]
    divisor = curvature * sums.unit**2 / 2
    sums.state[DIVISOR] = divisor if 0 < divisor < np.inf else 1.0


@hidden_kernel
def measure(sums: Sums, z: Floats) -> float:
    """F at z, undivided. A line search's last trial is the next iterate, so that is not redone."""
    table, count, same = sums.table, n_terms(sums), True
    for i in range(len(z)):
        same &= z[i] == sums.vectors[MEASURED_AT, i]
        sums.vectors[MEASURED_AT, i] = z[i]
    if not same:
        for i in range(len(z)):
            z_i = z[i]
            for k in range(count):
                offset = sums.offsets[i, k] = z_i - sums.u[i, k]
                table[BENT, k] = (table[BENT, k] if i else 0.0) + offset * offset
        for k in range(count):
            table[D, k] = np.sqrt(table[BENT, k]) * sums.unit
        sums.terms(table, count, sums.state[TYPICAL])
        cost = 0.0
        for k in range(count):
            cost += table[VALUE, k]
        sums.state[MEASURED_COST] = cost if count else np.nan
    return sums.state[MEASURED_COST]


@hidden_kernel
def differentiate(sums: Sums, z: Floats, g: Floats, eigenvalues: Floats) -> float:
    """Write g and A at z, and return μ; NaN if F is not finite there."""
    cost = sums.state[COST] = measure(sums, z)
    table, offsets, A, count = sums.table, sums.offsets, sums.matrices[0], n_terms(sums)
    unit, per_divisor = sums.unit, 1 / sums.state[DIVISOR]
    mu = outwards = 0.0
    for k in range(count):
        slope = table[SLOPE, k] * (unit * per_divisor)
        curvature = table[CURVATURE, k] * (unit * unit * per_divisor)
        apart = table[D, k] > TIP * unit
        per_d = unit / table[D, k] if apart else 0.0
        ratio = slope * per_d if apart else curvature  # the limit of f′ / d, where it has one
        table[PULL, k], table[BEND, k] = slope * per_d, (curvature - ratio) * per_d * per_d
        mu += ratio
        outwards += 0.0 if apart or slope > 0 else slope
    for i in range(len(z)):
        total = 0.0
        for k in range(count):
            total += table[PULL, k] * offsets[i, k]
            table[BENT, k] = table[BEND, k] * offsets[i, k]
        g[i] = total
        for j in range(i + 1):
            total = 0.0
            for k in range(count):
                total += table[BENT, k] * offsets[j, k]
            A[i, j] = A[j, i] = total
    g[0] += outwards if g[0] <= 0 else -outwards  # from a cone's tip, any direction leads down
    _bound_eigenvalues(A, eigenvalues)
    return mu if np.isfinite(cost) else np.nan


@hidden_kernel
def _bound_eigenvalues(A: Floats, eigenvalues: Floats) -> None:
    """Gershgorin's bounds, halved as J's λ are: the first is below all, and the rest above."""
    low, high = np.inf, 0.0
    for i in range(len(A)):
        others = -abs(A[i, i])
        for j in range(len(A)):
            others += abs(A[i, j])
        low, high = min(low, A[i, i] - others), max(high, A[i, i] + others)
    for i in range(len(A)):
        eigenvalues[i] = (high if i else low) / 2


@hidden_kernel
def cost_and_unit(sums: Sums) -> tuple[float, float]:
    """F where it was last differentiated, and what K ρ⁴ is to J."""
    return sums.state[COST], sums.state[DIVISOR] / 4


@kernel
def costs_at(terms: Any, queries: Queries, z: Floats, query: np.ndarray) -> Floats:
    """F at each row of z, for the query that goes with it."""
    sums, costs = new_sums(terms, queries), np.empty(len(z))
    _each_cost(sums, queries, z, query, costs)
    return costs


@hidden_kernel
def _each_cost(sums: Sums, queries: Queries, z: Floats, query: np.ndarray, costs: Floats) -> None:
    for row in range(len(z)):
        if row == 0 or query[row] != query[row - 1]:
            load(sums, queries, query[row])
        costs[row] = measure(sums, z[row])
