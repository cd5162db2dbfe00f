"""Symmetric matrices of a few rows, on which a call to LAPACK would cost more than the work."""

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.runtime.jit import hidden_kernel


@hidden_kernel
def factorise(matrix: Floats, shift: float, factor: Floats) -> bool:
    """matrix + shift·I = L D Lᵀ, with 1 / D on the diagonal. Says if it is positive definite."""
    definite = True
    for i in range(len(matrix)):
        pivot = matrix[i, i] + shift
        for j in range(i):
            entry = matrix[i, j]
            for m in range(j):
                entry -= factor[m, i] * factor[j, m]
            factor[j, i], factor[i, j] = entry, entry * factor[j, j]  # L D above, and L below
            pivot -= entry * factor[i, j]
        factor[i, i], definite = 1 / pivot, definite and pivot > 0
    return definite


@hidden_kernel
def solve(factor: Floats, x: Floats) -> None:
    """Overwrite x with (L D Lᵀ)⁻¹ x."""
    for i in range(len(x)):
        for j in range(i):
            x[i] -= factor[i, j] * x[j]
    for i in range(len(x) - 1, -1, -1):
        x[i] *= factor[i, i]
        for j in range(i + 1, len(x)):
            x[i] -= factor[j, i] * x[j]


@hidden_kernel
def diagonalise(matrix: Floats, axes: Floats) -> None:
    """Jacobi's method: the eigenvalues end up ascending on the diagonal, their vectors in axes."""
    size = len(matrix)
    for i in range(size):
        for j in range(size):
            axes[i, j] = i == j
    for _ in range(30):
        turned = False
        for p in range(size):
            for q in range(p):
                if abs(matrix[p, q]) > 1e-16 * (abs(matrix[p, p]) + abs(matrix[q, q])):
                    half = (matrix[q, q] - matrix[p, p]) / 2
                    root = np.copysign(np.sqrt(half * half + matrix[p, q] ** 2), half)
                    tangent = matrix[p, q] / (half + root)
                    cosine = 1 / np.sqrt(1 + tangent * tangent)
                    _turn(matrix, axes, p, q, cosine, tangent * cosine)
                    matrix[p, q] = matrix[q, p] = 0.0
                    turned = True
        if not turned:
            break
    for p in range(size):
        for q in range(p + 1, size):
            if matrix[q, q] < matrix[p, p]:
                _turn(matrix, axes, p, q, 0.0, 1.0)  # a quarter turn swaps them


@hidden_kernel
def _turn(matrix: Floats, axes: Floats, p: int, q: int, cosine: float, sine: float) -> None:
    for i in range(len(matrix)):
        a, b = matrix[i, p], matrix[i, q]
        matrix[i, p], matrix[i, q] = cosine * a - sine * b, sine * a + cosine * b
        a, b = axes[i, p], axes[i, q]
        axes[i, p], axes[i, q] = cosine * a - sine * b, sine * a + cosine * b
    for i in range(len(matrix)):
        a, b = matrix[p, i], matrix[q, i]
        matrix[p, i], matrix[q, i] = cosine * a - sine * b, sine * a + cosine * b
