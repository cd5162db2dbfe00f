"""The papers' formulas in NumPy and SciPy, as one would first write them."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist

from experiments.ranging.baselines import range_jacobian, range_residuals
from mlm_numba.arrays import Floats

THREADED_ROWS = 16_000  # OpenBLAS's threaded Cholesky crashes on matrices not much larger


def scipy_lm(references: Floats, distances: Floats, starts: Floats) -> Floats:
    """MINPACK's LM with an analytic Jacobian, stopped by the step tolerance alone, as ours is."""

    def residuals(y: Floats, squares: Floats) -> Floats:
        differences = y - references
        return np.einsum("kl,kl->k", differences, differences) - squares

    def jacobian(y: Floats, squares: Floats) -> Floats:
        return 2 * (y - references)

    return np.array(
        [
            least_squares(
                residuals,
                start,
                jacobian,
                method="lm",
                xtol=1e-4,
                ftol=1e-15,
                gtol=1e-15,
                args=(delta**2,),
            ).x
            for delta, start in zip(distances, starts, strict=True)
        ]
    )


def scipy_ranges(anchors: Floats, ranges: Floats, starts: Floats, loss: str = "linear") -> Floats:
    """`least_squares` on the range residuals, with an analytic Jacobian and its own defaults."""
    return np.array(
        [
            least_squares(
                range_residuals, y, range_jacobian, loss=loss, args=(anchors[kept], scan[kept])
            ).x
            for scan, kept, y in zip(ranges, ~np.isnan(ranges), starts, strict=True)
        ]
    )


def fit(X: Floats, Y: Floats) -> Floats:
    """B with all rows as references. A repeated one would make it singular, and gets zeros."""
    distinct = np.sort(np.unique(X, axis=0, return_index=True)[1])
    Dx, Dy = cdist(X, X[distinct]), cdist(Y, Y)
    factor = cho_factor(Dx.T @ Dx, overwrite_a=True, check_finite=False)
    B = np.zeros_like(Dy)
    B[distinct] = cho_solve(factor, Dx.T @ Dy, check_finite=False)
    return B


def single_target(X: Floats, t: Floats, queries: Floats) -> Floats:
    """Fit and predict one C-MLM, with all the cubics solved at once."""
    squares = (cdist(queries, X) @ fit(X, t[:, None])) ** 2
    u = t - t.mean()
    p, b = 3 * (u**2).mean() - squares.mean(axis=1), (u**3).mean() - squares @ u / len(u)
    companions = np.zeros((len(queries), 3, 3))
    companions[:, 1, 0], companions[:, 2, 1], companions[:, 0, 1], companions[:, 0, 2] = 1, 1, -p, b
    z = np.linalg.eigvals(companions).real
    best = (z**4 + 2 * p[:, None] * z**2 - 4 * b[:, None] * z).argmin(axis=1)
    return t.mean() + z[np.arange(len(z)), best]


def maximin(X: Floats, count: int) -> list[int]:
    chosen, gap = [int(cdist([X.mean(axis=0)], X).argmin())], np.full(len(X), np.inf)
    while len(chosen) < count:
        np.minimum(gap, cdist(X[chosen[-1:]], X)[0], out=gap)
        chosen.append(int(gap.argmax()))
    return chosen
