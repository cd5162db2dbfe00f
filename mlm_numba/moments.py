"""The one pass over a block's distances, after which nothing depends on K.

b is a matrix product with only L columns, on which BLAS spends half of its time repacking. This
takes three queries and four axes at a time, whose twelve sums stay in registers.
"""

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.runtime.jit import hidden_kernel, vector_kernel

QUERIES, AXES = 3, 4
TILE = 65_536  # numbers of u at a time, which then stay in cache from query to query


@vector_kernel
def moments(u: Floats, norms: Floats, scale: float, distances: Floats) -> tuple[Floats, ...]:
    """c, b and var(c_k) of each query, as `reduced.py` defines them. u has a row per axis."""
    (n, size), n_axes = distances.shape, len(u)
    c, sums, variance = np.zeros(n), np.zeros((n + QUERIES, n_axes + AXES)), np.zeros(n)
    width = min(size, max(TILE // n_axes, 256))
    terms = np.zeros((QUERIES, width))
    for left in range(0, size, width):
        at, columns = np.uintp(left), np.uintp(min(width, size - left))  # unsigned: no wraparound
        for top in range(0, n, QUERIES):
            for q in range(top, min(top + QUERIES, n)):
                # Measured from c_0 the sums do not cancel, and b is unchanged because Σ u_k = 0.
                first = norms[0] - (distances[q, 0] * scale) ** 2
                total = squares = 0.0
                for k in range(columns):
                    c_k = norms[at + k] - (distances[q, at + k] * scale) ** 2 - first
                    total += c_k
                    squares += c_k * c_k
                    terms[q - top, k] = c_k
                c[q] += total / size
                variance[q] += squares / size
            for i in range(0, n_axes, AXES):
                _add_products(sums[top:], terms, u, i, at, columns)
    b = np.empty((n, n_axes))
    for q in range(n):
        variance[q] -= c[q] * c[q]
        c[q] += norms[0] - (distances[q, 0] * scale) ** 2
        for i in range(n_axes):
            b[q, i] = sums[q, i] * (1 / size)
    return c, b, variance


@hidden_kernel
def _add_products(sums: Floats, terms: Floats, u: Floats, i: int, at: int, columns: int) -> None:
    """sums[:3, i : i + 4] += terms · u[i : i + 4, at : at + columns]ᵀ. `sums` is padded."""
    last = len(u) - 1
    p, q, r, s = u[i], u[min(i + 1, last)], u[min(i + 2, last)], u[min(i + 3, last)]
    x0 = x1 = x2 = x3 = y0 = y1 = y2 = y3 = z0 = z1 = z2 = z3 = 0.0
    for k in range(columns):
        x, y, z = terms[0, k], terms[1, k], terms[2, k]
        u0, u1, u2, u3 = p[at + k], q[at + k], r[at + k], s[at + k]
        x0, y0, z0 = x0 + x * u0, y0 + y * u0, z0 + z * u0
        x1, y1, z1 = x1 + x * u1, y1 + y * u1, z1 + z * u1
        x2, y2, z2 = x2 + x * u2, y2 + y * u2, z2 + z * u2
        x3, y3, z3 = x3 + x * u3, y3 + y * u3, z3 + z * u3
    _add_four(sums[0], i, x0, x1, x2, x3)
    _add_four(sums[1], i, y0, y1, y2, y3)
    _add_four(sums[2], i, z0, z1, z2, z3)


@hidden_kernel
def _add_four(row: Floats, i: int, a: float, b: float, c: float, d: float) -> None:
    row[i] += a
    row[i + 1] += b
    row[i + 2] += c
    row[i + 3] += d
