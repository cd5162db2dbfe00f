"""Fit a Gaussian, or a mixture, to standardised rows with gaps, by expectation-maximisation.

Each covariance is shrunk as if a few more rows had been seen: uncorrelated ones for the single
Gaussian, and rows like that Gaussian's for a mixture's components. This keeps constant, collinear
and too many columns regular. EM maximises the likelihood with that prior, which never falls.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.euclidean import euclidean
from mlm_numba.missing.mixture import Mixture, block_height, conditional_moments, expect
from mlm_numba.runtime import memory
from mlm_numba.runtime.threads import blocks

SIZES = (2, 3, 5, 8, 12)  # mixtures to try, for as long as AIC improves
MIXTURE_ROWS = 4_000  # the most that a mixture is fitted on, since each size costs an EM run
MAX_ITER = 100
BOLD = 1.6
# The gain in the objective, per cell, at which EM stops. Mixtures creep on to no benefit.
GAUSSIAN_TOL, MIXTURE_TOL = 1e-4, 1e-3


class Fit(NamedTuple):
    mixture: Mixture
    covariances: Floats
    log_likelihood: float
    objectives: list[float]  # one per iteration


class _State(NamedTuple):
    """Parameters, with their E-step."""

    mixture: Mixture
    covariances: Floats
    log_likelihood: float
    objective: float
    counts: Floats
    shifts: Floats
    squares: Floats


def prior_rows(n: int, width: int) -> float:
    return 0.05 + min(width**2 / n, n)  # sampling noise in a covariance grows as M² / N


def fit_gaussian(Z: Floats) -> Fit:
    n, width = Z.shape
    memory.require(8 * width**2, f"A Gaussian over {width:,} columns", "Impute the gaps first.")
    identity = np.eye(width)
    strength = prior_rows(n, width)
    filled = np.nan_to_num(Z)
    start = (filled.T @ filled + strength * identity) / (n + strength)
    np.fill_diagonal(start, np.maximum(start.diagonal(), filled.any(axis=0)))
    return _maximise(Z, np.ones(1), np.zeros((1, width)), start[None], identity, strength)


def fit_mixture(Z: Floats, n_components: int | None) -> Fit:
    """A mixture of the given size or, with None, of the size with the lowest AIC."""
    best = single = fit_gaussian(Z)
    if n_components == 1 or not Z.shape[1]:
        return single
    Z = Z[np.sort(np.random.default_rng(0).permutation(len(Z))[:MIXTURE_ROWS])]
    n, width = Z.shape
    completed = conditional_moments(single.mixture, Z)[0]

    def fit(size: int) -> Fit:
        covariances = np.repeat(single.covariances, size, axis=0)
        return _maximise(Z, *_clusters(completed, size), covariances, single.covariances[0], 1.0)

    def aic(size: int, log_likelihood: float) -> float:
        return size * (width + 1) * (width + 2) - 2 * log_likelihood

    if n_components is not None:
        return fit(n_components)
    lowest = aic(1, _sums(single.mixture, Z)[0])
    for size in SIZES:
        if n < 2 * size * (width + 1):  # too few rows to show a covariance each
            break
        candidate = fit(size)
        if aic(size, candidate.log_likelihood) >= lowest:
            break
        best, lowest = candidate, aic(size, candidate.log_likelihood)
    return best


def _clusters(points: Floats, size: int) -> tuple[Floats, Floats]:
    """Shares and centres to start from. KMeans would bring OpenMP, which hangs after a fork."""
    from sklearn.cluster import kmeans_plusplus

    centres = kmeans_plusplus(points, size, random_state=0)[0]
    for _ in range(10):
        members = euclidean(centres, points).argmin(axis=0) == np.arange(size)[:, None]
        counts = members.sum(axis=1) + 1
        centres = (members @ points + centres) / counts[:, None]
    return counts / counts.sum(), centres


def _maximise(
    Z: Floats, weights: Floats, means: Floats, covariances: Floats, prior: Floats, strength: float
) -> Fit:
    def evaluate(weights: Floats, means: Floats, covariances: Floats) -> _State:
        mixture = Mixture.from_covariances(weights, means, covariances)
        log_likelihood, *sums = _sums(mixture, Z)
        misfit = mixture.log_dets.sum() + np.vdot(mixture.precisions.sum(axis=0), prior)
        objective = log_likelihood - strength / 2 * misfit + np.log(weights).sum()
        return _State(mixture, covariances, log_likelihood, objective, *sums)

    def improve(now: _State) -> _State:
        moves = now.shifts / np.maximum(now.counts, 1e-300)[:, None]
        squares = now.squares - moves[:, :, None] * now.shifts[:, None] + strength * prior
        change = squares / (now.counts + strength)[:, None, None] - now.covariances
        weights = (now.counts + 1) / (now.counts + 1).sum()
        # EM's steps all point one way, so a longer one usually gains more. If not, its own does.
        with suppress(np.linalg.LinAlgError):
            bold = evaluate(
                weights, now.mixture.means + BOLD * moves, now.covariances + BOLD * change
            )
            if bold.objective > now.objective + least_gain:
                return bold
        return evaluate(weights, now.mixture.means + moves, now.covariances + change)

    least_gain = Z.size * (GAUSSIAN_TOL if len(weights) == 1 else MIXTURE_TOL)
    state = evaluate(weights, means, covariances)
    objectives = [-np.inf, state.objective]
    while objectives[-1] - objectives[-2] > least_gain and len(objectives) <= MAX_ITER:
        state = improve(state)
        objectives.append(state.objective)
    return Fit(state.mixture, state.covariances, state.log_likelihood, objectives[1:])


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
