"""A Gaussian mixture, and what it says about the gaps in a row."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from mlm_numba.arrays import Floats, floats
from mlm_numba.runtime.jit import vector_kernel
from mlm_numba.runtime.threads import blocks


class Mixture(NamedTuple):
    """C Gaussians, each given by its precision: a row then costs the cube of its gaps, not of M."""

    weights: Floats  # (C,)
    means: Floats  # (C, M)
    precisions: Floats  # (C, M, M)
    log_dets: Floats  # (C,), of the covariances

    @classmethod
    def from_covariances(cls, weights: Floats, means: Floats, covariances: Floats) -> "Mixture":
        precisions, log_dets = np.empty(covariances.shape), np.empty(len(weights))
        for c, covariance in enumerate(covariances):
            factor, failed = dpotrf(covariance, lower=True)
            if failed:
                raise ValueError("The covariance is not positive definite.")
            log_dets[c] = 2 * np.log(factor.diagonal()).sum()
            lower = dpotri(factor, lower=True)[0]
            precisions[c] = lower + np.tril(lower, -1).T
        return cls(weights, floats(means), precisions, log_dets)


class Expectation(NamedTuple):
    """The E-step for a block of rows."""

    log_likelihoods: Floats  # (n,), of the observed entries
    responsibilities: Floats  # (n, C)
    residuals: Floats  # (C, n, M): each row, completed by a component, less that component's mean
    variances: Floats  # (n, M): each gap's variance within the components, averaged over them
    scatter: Floats  # (C, M, M): the conditional covariances, weighted and summed, if asked for


def expect(mixture: Mixture, X: Floats, with_scatter: bool) -> Expectation:
    (n, width), size = X.shape, len(mixture.weights)
    residuals = _residuals(X, mixture.means)
    scatter = np.zeros((size, width, width) if with_scatter else (0, 0, 0))
    out = Expectation(np.empty(n), np.empty((n, size)), residuals, np.zeros((n, width)), scatter)
    constants = np.log(mixture.weights) - mixture.log_dets / 2
    _condition(X, mixture.precisions, constants, residuals @ mixture.precisions, *out)
    return out


def conditional_moments(mixture: Mixture, X: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of every entry, given the observed entries of its row."""
    means, variances = np.array(X), np.zeros(X.shape)
    incomplete = np.flatnonzero(np.isnan(X).any(axis=1))
    for block in blocks(len(incomplete), block_height(mixture)):
        rows = incomplete[block]
        found, gaps = expect(mixture, X[rows], with_scatter=False), np.isnan(X[rows])
        completed = found.residuals + mixture.means[:, None]
        mean = np.einsum("nc,cnm->nm", found.responsibilities, completed)
        between = np.einsum("nc,cnm->nm", found.responsibilities, (completed - mean) ** 2)
        means[rows] = np.where(gaps, mean, X[rows])
        variances[rows] = np.where(gaps, found.variances + between, 0)
    return means, variances


def block_height(mixture: Mixture) -> int:
    return max(2**18 // max(mixture.means.size, 1), 256)


@vector_kernel
def _residuals(X: Floats, means: Floats) -> Floats:
    """x − μ for each component, with 0 in the gaps."""
    out = np.empty((len(means), X.shape[0], X.shape[1]))
    for c in range(len(means)):
        for i in range(len(X)):
            for m in range(X.shape[1]):
                out[c, i, m] = 0.0 if np.isnan(X[i, m]) else X[i, m] - means[c, m]
    return out


@vector_kernel
def _condition(
    X: Floats, precisions: Floats, constants: Floats, pulls: Floats, log_likelihoods: Floats,
    responsibilities: Floats, residuals: Floats, variances: Floats, scatter: Floats,
) -> None:  # fmt: skip
    """A row's gaps g have covariance P_gg⁻¹ and mean −P_gg⁻¹ h_g, where h = P r is in `pulls`."""
    size, width = len(constants), X.shape[1]
    gaps, most = np.empty(width + 1, np.intp), 0
    for i in range(len(X)):
        count = 0
        for m in range(width):
            count += np.isnan(X[i, m])
        most = max(most, count)
    covariances, column = np.empty((size, most, most)), np.empty(most)
    for i in range(len(X)):
        count = 0
        for m in range(width):
            gaps[count] = m
            count += np.isnan(X[i, m])
        best = -np.inf
        for c in range(size):
            for a in range(count):
                for b in range(count):
                    covariances[c, a, b] = precisions[c, gaps[a], gaps[b]]
            energy = _invert(covariances, c, count, column) + (width - count) * np.log(2 * np.pi)
            for m in range(width):
                energy += residuals[c, i, m] * pulls[c, i, m]
            for a in range(count):
                shift = 0.0
                for b in range(count):
                    shift -= covariances[c, a, b] * pulls[c, i, gaps[b]]
                residuals[c, i, gaps[a]] = shift
                energy += shift * pulls[c, i, gaps[a]]
            responsibilities[i, c] = constants[c] - energy / 2
            best = max(best, responsibilities[i, c])
        total = 0.0
        for c in range(size):
            responsibilities[i, c] = np.exp(responsibilities[i, c] - best)
            total += responsibilities[i, c]
        log_likelihoods[i] = best + np.log(total)
        for c in range(size):
            share = responsibilities[i, c] = responsibilities[i, c] / total
            for a in range(count):
                variances[i, gaps[a]] += share * covariances[c, a, a]
                for b in range(count if len(scatter) else 0):
                    scatter[c, gaps[a], gaps[b]] += share * covariances[c, a, b]


@vector_kernel
def _invert(matrices: Floats, c: int, size: int, row: Floats) -> float:
    """Invert a small positive definite corner by Gauss-Jordan, and return its log-determinant."""
    log_det, det = 0.0, 1.0
    for k in range(size):
        pivot = matrices[c, k, k]
        det *= pivot
        if not 1e-100 < det < 1e100:
            log_det, det = log_det + np.log(det), 1.0
        matrices[c, k, k] = 1.0
        for b in range(size):
            row[b] = matrices[c, k, b] = matrices[c, k, b] / pivot
        for a in range(size):
            if a != k:
                factor, matrices[c, a, k] = matrices[c, a, k], 0.0
                for b in range(size):
                    matrices[c, a, b] -= factor * row[b]
    return log_det + np.log(det)
