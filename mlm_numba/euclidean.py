"""Euclidean distances by matrix product."""

import numpy as np

from mlm_numba.arrays import Floats, floats, read_only
from mlm_numba.runtime.jit import vector_kernel

CANCELS = 1e-3  # ‖a‖² + ‖b‖² − 2 a·b below this share of the norms has lost too many digits
FEW = 3  # rows for which centring and a product cost more than plain differences


def euclidean(A: Floats, B: Floats, variances: bool = False, root: bool = True) -> Floats:
    """‖a − b‖ for all pairs, accurate also where a ≈ b.

    With `variances`, the last column is no coordinate but is added under the root.
    """
    A, B, width = read_only(A), read_only(B), A.shape[1] - variances
    if len(B) <= FEW < len(A):
        return floats(euclidean(B, A, variances, root).T)
    if len(A) <= FEW or not width:
        # No products and infinite norms: every entry counts as cancelled.
        out, left_norms = np.zeros((len(A), len(B))), np.full(max(len(A), len(B)), np.inf)
        right_norms = left_norms
    else:
        centre, out = _column_means(A, width), np.empty((len(A), len(B)))
        (left, left_norms), (right, right_norms) = _centred(A, centre), _centred(B, centre)
        _products(left, right, out)
    _from_products(out, left_norms, right_norms, A, B, width, root)
    return out


@vector_kernel
def _products(left: Floats, right: Floats, out: Floats) -> None:
    np.dot(left, right.T, out)  # compiled, this is SciPy's BLAS: see runtime.blas


@vector_kernel
def _column_means(A: Floats, width: int) -> Floats:
    means, share = np.zeros(width), 1 / len(A)
    for i in range(len(A)):
        for m in range(width):
            means[m] += A[i, m] * share
    return means


@vector_kernel
def _centred(A: Floats, centre: Floats) -> tuple[Floats, Floats]:
    """The centred coordinates, and their squared norms plus any variance."""
    centred, norms = np.empty((len(A), len(centre))), np.empty(len(A))
    for i in range(len(A)):
        norm = A[i, -1] if A.shape[1] > len(centre) else 0.0
        for m in range(len(centre)):
            centred[i, m] = A[i, m] - centre[m]
            norm += centred[i, m] * centred[i, m]
        norms[i] = norm
    return centred, norms


@vector_kernel
def _from_products(
    out: Floats, a_norms: Floats, b_norms: Floats, A: Floats, B: Floats, width: int, root: bool
) -> None:
    for i in range(len(A)):
        cancelled, norm = 0, a_norms[i]
        for j in range(len(B)):
            square = norm + b_norms[j] - 2 * out[i, j]
            sound = square > CANCELS * (norm + b_norms[j])
            cancelled += not sound
            out[i, j] = (np.sqrt(square) if root else square) if sound else -1.0
        if cancelled:
            for j in range(len(B)):
                if out[i, j] < 0:
                    square = A[i, -1] + B[j, -1] if A.shape[1] > width else 0.0
                    for m in range(width):
                        square += (A[i, m] - B[j, m]) ** 2
                    out[i, j] = np.sqrt(square) if root else square
