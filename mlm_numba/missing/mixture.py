"""A Gaussian mixture, and what it says about the gaps in a row."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from mlm_numba.arrays import Floats, Ints, floats
from mlm_numba.runtime.jit import inner_kernel, vector_kernel
from mlm_numba.runtime.threads import blocks

LANES = 64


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
                raise np.linalg.LinAlgError("The covariance is not positive definite.")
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
    residuals, counts = _residuals(X, mixture.means)
    scatter = np.zeros((size, width, width) if with_scatter else (0, 0, 0))
    out = Expectation(np.empty(n), np.empty((n, size)), residuals, np.zeros((n, width)), scatter)
    constants = np.log(mixture.weights) - mixture.log_dets / 2
    order, pulls = np.argsort(counts, kind="stable").view(np.uintp), residuals @ mixture.precisions
    _condition(X, counts, order, mixture.precisions, constants, pulls, out)
    scatter += np.tril(scatter, -1).mT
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
def _residuals(X: Floats, means: Floats) -> tuple[Floats, np.ndarray]:
    """x − μ for each component, with 0 in the gaps; and each row's number of gaps."""
    out, counts = np.empty((len(means), X.shape[0], X.shape[1])), np.empty(len(X), np.uint16)
    for c in range(len(means)):
        for i in range(len(X)):
            count = 0
            for m in range(X.shape[1]):
                residual = X[i, m] - means[c, m]
                out[c, i, m] = residual if residual == residual else 0.0
                count += residual != residual
            counts[i] = count
    return out, counts


@vector_kernel
def _condition(
    X: Floats,
    counts: Ints,
    order: Ints,
    precisions: Floats,
    constants: Floats,
    pulls: Floats,
    out: Expectation,
) -> None:
    """Complete the E-step in `out`, given h = P r in `pulls`.

    A row's gaps g have covariance P_gg⁻¹ and mean −P_gg⁻¹ h_g. These matrices are too small to
    vectorise, so rows with equally many gaps go through together, each in a lane of its own.
    """
    log_likelihoods, responsibilities, residuals, variances, scatter = out
    size, (n, width) = len(constants), X.shape
    gaps = np.empty((width + 1, LANES), np.uintp)
    work, energies = np.empty((3, LANES)), np.empty((size, LANES))
    done = 0
    while done < n:
        count, batch = int(np.intp(counts[order[done]])), 1
        most = min(n - done, max(min(2**16 // (count + 1) ** 2, LANES), 8))  # to stay in cache
        while batch < most and counts[order[done + batch]] == count:
            batch += 1
        rows, done = order[done : done + batch], done + batch
        for lane in range(batch):
            found = 0
            for m in range(width):
                gaps[found, lane] = m
                found += np.isnan(X[rows[lane], m])
        swept = np.empty((size, count + 1, count + 1, batch))
        for c in range(size):
            _gather(precisions[c], pulls[c], residuals[c], rows, gaps, swept[c])
            _sweep(swept[c], work, energies[c])
        for lane in range(batch):
            i, best, total = rows[lane], -np.inf, 0.0
            for c in range(size):
                responsibilities[i, c] = constants[c] - energies[c, lane] / 2
                best = max(best, responsibilities[i, c])
            for c in range(size):
                responsibilities[i, c] = np.exp(responsibilities[i, c] - best) if size > 1 else 1.0
                total += responsibilities[i, c]
            log_likelihoods[i] = best + np.log(total) - (width - count) * np.log(2 * np.pi) / 2
            for c in range(size):
                share = responsibilities[i, c] = responsibilities[i, c] / total
                for a in range(count):
                    residuals[c, i, gaps[a, lane]] = -swept[c, count, a, lane]
                    variances[i, gaps[a, lane]] -= share * swept[c, a, a, lane]
                    for b in range(a + 1 if len(scatter) else 0):
                        scatter[c, gaps[a, lane], gaps[b, lane]] -= share * swept[c, a, b, lane]


@inner_kernel
def _gather(
    precision: Floats, pulls: Floats, residuals: Floats, rows: Ints, gaps: Ints, out: Floats
) -> None:
    """The lower triangle of [[P_gg, h_g], [h_gᵀ, r·h]] in each lane."""
    count = len(out) - 1
    for lane in range(out.shape[2]):
        i, energy = rows[lane], 0.0
        for m in range(pulls.shape[1]):
            energy += residuals[i, m] * pulls[i, m]
        out[count, count, lane] = energy
    for a in range(count):
        for lane in range(out.shape[2]):
            out[count, a, lane] = pulls[rows[lane], gaps[a, lane]]
        for b in range(a + 1):
            for lane in range(out.shape[2]):
                out[a, b, lane] = precision[gaps[a, lane], gaps[b, lane]]


@inner_kernel
def _sweep(matrix: Floats, work: Floats, energies: Floats) -> None:
    """Sweep out the gaps, which leaves [[−P_gg⁻¹, ·], [P_gg⁻¹ h_g, the Mahalanobis distance]].

    `energies` gets that distance plus log det P_gg.
    """
    count, batch = len(matrix) - 1, matrix.shape[2]
    inverse, factor, det = work[0], work[1], work[2]
    for lane in range(batch):
        energies[lane], det[lane] = 0.0, 1.0
    for k in range(count):
        for lane in range(batch):
            inverse[lane] = 1 / matrix[k, k, lane]
            det[lane] *= matrix[k, k, lane]
        for a in range(count + 1):
            if a != k:
                along = matrix[max(a, k), min(a, k)]
                for lane in range(batch):
                    factor[lane] = along[lane] * inverse[lane]
                for b in range(a + 1):
                    if b != k:
                        across, entry = matrix[max(b, k), min(b, k)], matrix[a, b]
                        for lane in range(batch):
                            entry[lane] -= factor[lane] * across[lane]
        for a in range(count + 1):
            along = matrix[max(a, k), min(a, k)]
            for lane in range(batch):
                along[lane] = -inverse[lane] if a == k else along[lane] * inverse[lane]
        if k % 8 == 7 or k == count - 1:  # before the product can overflow
            for lane in range(batch):
                energies[lane], det[lane] = energies[lane] + np.log(det[lane]), 1.0
    for lane in range(batch):
        energies[lane] += matrix[count, count, lane]
