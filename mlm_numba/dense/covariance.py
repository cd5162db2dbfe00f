"""The residuals and the covariance of a position that minimises the robust objective.

Least squares has the covariance N⁻¹, for N = Σ n nᵀ / s². The robust objective is a little less
efficient, and takes every range to be a little too long, which shifts its answer along
N⁻¹ Σ n / s.
"""

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.dense import small
from mlm_numba.objectives.robust import usual_noise
from mlm_numba.runtime.jit import hidden_kernel, kernel

INEFFICIENCY, BIAS = 1.14, 0.32  # under Gaussian noise; the second is in units of that noise
OUTLIER = 3  # a residual of more times the noise counts less and less


@kernel
def describe(
    anchors: Floats, ranges: Floats, y: Floats, sigma: float, residuals: Floats, covariance: Floats
) -> None:
    """Fill the last two. With a `sigma` of 0, the noise comes from each scan's residuals."""
    size, n_axes = anchors.shape
    by_axis, rows = anchors.T.copy(), np.empty((n_axes + 2, size))
    work = np.empty((2, n_axes, n_axes)), np.empty((2, n_axes))
    for q in range(len(y)):
        _describe_scan(by_axis, ranges[q], y[q], sigma, rows, work, residuals[q], covariance[q])


@hidden_kernel
def _describe_scan(
    anchors: Floats, ranges: Floats, y: Floats, sigma: float, rows: Floats,
    work: tuple[Floats, Floats], residuals: Floats, covariance: Floats,
) -> None:  # fmt: skip
    (matrices, vectors), size, n_axes = work, len(ranges), len(y)
    N, factor, shift, column = matrices[0], matrices[1], vectors[0], vectors[1]
    offsets, first, second = rows[2:], rows[0], rows[1]
    count = total = squares = trace = 0.0
    for k in range(size):
        count += ranges[k] == ranges[k]
        total += ranges[k] if ranges[k] > 0 else 0.0
        first[k] = 0.0
    for i in range(n_axes):
        for k in range(size):
            offsets[i, k] = y[i] - anchors[i, k]
            first[k] += offsets[i, k] ** 2
    typical = total / count if total else 1.0
    for k in range(size):
        d = np.sqrt(first[k])
        s = sigma if sigma else usual_noise(ranges[k], typical)
        residual = residuals[k] = ranges[k] - d
        heard, square = residual == residual, (residual / s) ** 2
        share = OUTLIER**2 / square if square > OUTLIER**2 else 1.0
        scale = 1 / (s * d) if heard & (d > 0) else 0.0
        squares += share * square if heard else 0.0
        first[k], second[k] = share * scale, share * scale * scale
    for i in range(n_axes):
        pull = 0.0
        for k in range(size):
            pull += first[k] * offsets[i, k]
        shift[i] = pull
        for j in range(i + 1):
            product = 0.0
            for k in range(size):
                product += second[k] * offsets[i, k] * offsets[j, k]
            N[i, j] = product
        trace += N[i, i]

    noise = 1.0 if sigma or count <= n_axes else squares / (count - n_axes)
    small.factorise(N, 1e-12 * trace, factor)  # a direction that no range sees gets a huge variance
    small.solve(factor, shift)
    for i in range(n_axes):
        for j in range(n_axes):
            column[j] = i == j
        small.solve(factor, column)
        for j in range(i + 1):
            entry = noise * (INEFFICIENCY * column[j] + BIAS**2 * shift[i] * shift[j])
            covariance[i, j] = covariance[j, i] = entry
