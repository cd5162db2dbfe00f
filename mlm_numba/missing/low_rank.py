"""A Gaussian for wide tables, whose covariance W Wᵀ + diag(ψ) needs no M × M matrix.

It is shrunk as in `em.py`. For complete rows it is then the very same Gaussian, since N rows have a
scatter of rank N. With gaps, the scatter's leading directions are kept, and the rest joins ψ.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, qr, solve_triangular
from scipy.linalg.lapack import dpotrf, dtrtri

from mlm_numba.arrays import Floats, floats
from mlm_numba.missing.em import GAUSSIAN_TOL, MAX_ITER, MIXTURE_ROWS, prior_rows

RANK = 50  # a row with g gaps costs g · RANK² flops, in place of g³
NARROW = 200  # up to so many columns, a full covariance is cheap
WIDE = 500  # and past so many it is slow, however many rows there are to estimate it


def is_wide(Z: Floats) -> bool:
    n, width = Z.shape
    return width > max(n, NARROW) or (width > WIDE and bool(np.isnan(Z).any()))


class LowRankGaussian(NamedTuple):
    """Its precision is diag(1 / ψ) − U Uᵀ."""

    mean: Floats
    noise: Floats  # ψ
    directions: Floats  # U, (M, rank)
    log_det: float  # of the covariance

    @classmethod
    def from_factors(cls, mean: Floats, W: Floats, noise: Floats) -> "LowRankGaussian":
        scaled = W / noise[:, None]
        factor = cholesky(np.eye(W.shape[1]) + W.T @ scaled, lower=True)
        directions = floats(solve_triangular(factor, scaled.T, lower=True).T)
        return cls(mean, noise, directions, np.log(noise).sum() + _log_det(factor))

    @property
    def weights(self) -> Floats:
        """As a mixture, it has one component."""
        return np.ones(1)

    def condition(self, Z: Floats) -> tuple[Floats, Floats, float]:
        """Each entry's conditional mean and variance, and the log-likelihood of the seen ones."""
        gaps, U = np.isnan(Z), self.directions
        residuals, variances = np.where(gaps, 0, Z - self.mean), np.zeros(Z.shape)
        pulls, log_dets = residuals @ U, len(Z) * self.log_det
        for i in np.flatnonzero(gaps.any(axis=1)):
            g = np.flatnonzero(gaps[i])
            root = np.sqrt(self.noise[g])
            shift, variance, log_det = _gaps_of_a_row(root[:, None] * U[g], pulls[i])
            residuals[i, g], variances[i, g] = root * shift, root**2 * variance
            log_dets += log_det - 2 * np.log(root).sum()
        energy = (residuals**2 / self.noise).sum() - ((residuals @ U) ** 2).sum()
        log_likelihood = -(energy + log_dets + (~gaps).sum() * np.log(2 * np.pi)) / 2
        return np.where(gaps, self.mean + residuals, Z), variances, log_likelihood


def _gaps_of_a_row(B: Floats, pull: Floats) -> tuple[Floats, Floats, float]:
    """(I − B Bᵀ)⁻¹ B pull, that inverse's diagonal and log det(I − B Bᵀ), from B's shorter side."""
    few_gaps = len(B) <= B.shape[1]
    factor = dpotrf(np.eye(min(B.shape)) - (B @ B.T if few_gaps else B.T @ B), lower=True)[0]
    inverse = dtrtri(factor, lower=True)[0]
    if few_gaps:
        return inverse.T @ (inverse @ (B @ pull)), (inverse**2).sum(axis=0), _log_det(factor)
    half = B @ inverse.T
    return half @ (inverse @ pull), 1 + np.einsum("ij,ij->i", half, half), _log_det(factor)


def _log_det(factor: Floats) -> float:
    return 2 * np.log(factor.diagonal()).sum()


def fit_low_rank(Z: Floats) -> tuple[LowRankGaussian, list[float]]:
    """By EM on standardised rows. Also returns the penalised log-likelihood at each iteration."""
    rng = np.random.default_rng(0)
    Z = Z[np.sort(rng.permutation(len(Z))[:MIXTURE_ROWS])]
    (n, width), gaps = Z.shape, np.isnan(Z)
    strength, completed, variances = prior_rows(n, width), np.nan_to_num(Z), gaps.astype(float)
    W = rng.standard_normal((width, min(n, RANK))) if gaps.any() else completed.T
    objectives = [-np.inf]
    for _ in range(MAX_ITER if gaps.any() else 1):
        mean = completed.mean(axis=0)
        centred = completed - mean
        for _ in range(2):  # subspace iteration, which carries on from the last round's W
            W = centred.T @ qr(centred @ W, mode="economic")[0] / np.sqrt(n + strength)
        total = ((centred**2 + variances).sum(axis=0) + strength) / (n + strength)
        model = LowRankGaussian.from_factors(mean, W, total - (W**2).sum(axis=1))
        completed, variances, log_likelihood = model.condition(Z)
        misfit = model.log_det + (1 / model.noise).sum() - (model.directions**2).sum()
        objectives.append(float(log_likelihood - strength / 2 * misfit))
        if objectives[-1] - objectives[-2] <= Z.size * GAUSSIAN_TOL:
            break
    return model, objectives[1:]
