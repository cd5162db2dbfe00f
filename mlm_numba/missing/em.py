"""Fit a Gaussian, or a mixture, to standardised rows with gaps, by expectation-maximisation.

Each covariance is shrunk as if a few more rows had been seen: uncorrelated ones for the single
Gaussian, and rows like that Gaussian's for a mixture's components. This keeps constant, collinear
and too many columns regular. EM maximises the likelihood with that prior, which never falls.
"""

from typing import NamedTuple

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.missing.mixture import Mixture, block_height, conditional_moments, expect
from mlm_numba.runtime import memory
from mlm_numba.runtime.threads import blocks

SIZES = (2, 3, 5, 8, 12)  # mixtures to try, for as long as the criterion improves
MAX_ITER = 100
TOL = 1e-3  # gain in the objective per row and column at which EM stops
G0, G1, K0, K1, PSI, CRIT = 0.5, 1.0, 1.0, 0.0, 1.0, "bic"


class Fit(NamedTuple):
    mixture: Mixture
    covariances: Floats
    log_likelihood: float
    objectives: list[float]  # one per iteration


def fit_gaussian(Z: Floats) -> Fit:
    n, width = Z.shape
    memory.require(8 * width**2, f"A Gaussian over {width:,} columns", "Impute the gaps first.")
    identity = np.eye(width)
    strength = G0 + G1 * width**2 / n
    filled = np.nan_to_num(Z)
    start = (filled.T @ filled + strength * identity) / (n + strength)
    np.fill_diagonal(start, np.maximum(start.diagonal(), np.nanmax(abs(filled), axis=0) > 0))
    return _maximise(Z, np.ones(1), np.zeros((1, width)), start[None], identity, strength)


def fit_mixture(Z: Floats, n_components: int | None) -> Fit:
    """A mixture of the given size, or with None of the size that the criterion prefers."""
    best = single = fit_gaussian(Z)
    if n_components == 1:
        return single
    n, width = Z.shape
    completed = conditional_moments(single.mixture, Z)[0]

    def fit(size: int) -> Fit:
        weights, means = _clusters(completed, size)
        covariances = np.repeat(single.covariances, size, axis=0)
        return _maximise(Z, weights, means, covariances, PSI * single.covariances[0], K0 + K1 * width)

    def criterion(found: Fit) -> float:
        k = len(found.mixture.weights) * (width + 1) * (width + 2) / 2 - 1
        return k * (np.log(n) if CRIT == "bic" else 2) - 2 * found.log_likelihood

    if n_components is not None:
        return fit(n_components)
    for size in SIZES:
        if n < 2 * size * (width + 1):  # too few rows to show a covariance each
            break
        candidate = fit(size)
        if criterion(candidate) >= criterion(best):
            break
        best = candidate
    return best


def _clusters(points: Floats, size: int) -> tuple[Floats, Floats]:
    centres, labels = lloyd(points, size, np.random.default_rng(0))
    return (np.bincount(labels, minlength=size) + 1) / (len(points) + size), centres


def _maximise(
    Z: Floats, weights: Floats, means: Floats, covariances: Floats, prior: Floats, strength: float
) -> Fit:
    objectives: list[float] = []
    while True:
        mixture = Mixture.from_covariances(weights, means, covariances)
        log_likelihood, counts, shifts, squares = _sums(mixture, Z)
        misfit = mixture.log_dets.sum() + np.vdot(mixture.precisions.sum(axis=0), prior)
        objectives.append(log_likelihood - strength / 2 * misfit + np.log(weights).sum())
        settled = len(objectives) > 1 and objectives[-1] - objectives[-2] <= TOL * Z.size
        if settled or len(objectives) == MAX_ITER:
            return Fit(mixture, covariances, log_likelihood, objectives)
        moves = shifts / np.maximum(counts, 1e-300)[:, None]
        means = means + moves
        squares -= moves[:, :, None] * shifts[:, None]
        covariances = (squares + strength * prior) / (counts + strength)[:, None, None]
        weights = (counts + 1) / (counts + 1).sum()


def _sums(mixture: Mixture, Z: Floats) -> tuple[float, Floats, Floats, Floats]:
    """The log-likelihood, and per component the expected sums of 1, r and r rᵀ, for r = x − μ."""
    log_likelihood, counts = 0.0, np.zeros_like(mixture.weights)
    shifts, squares = np.zeros_like(mixture.means), np.zeros_like(mixture.precisions)
    for rows in blocks(len(Z), block_height(mixture)):
        found = expect(mixture, Z[rows], with_scatter=True)
        shares = found.responsibilities.T[:, None]
        log_likelihood += found.log_likelihoods.sum()
        counts += shares.sum(axis=(1, 2))
        shifts += (shares @ found.residuals)[:, 0]
        squares += (shares * found.residuals.mT) @ found.residuals + found.scatter
    return log_likelihood, counts, shifts, squares


def lloyd(points, size, rng):
    from sklearn.cluster import KMeans
    k = KMeans(size, n_init=1, random_state=0).fit(points)
    return k.cluster_centers_, k.labels_
