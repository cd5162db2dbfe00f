"""SciPy's `least_squares` on the range residuals, a scan at a time."""

import numpy as np
from scipy.optimize import least_squares

from mlm_numba.arrays import Bools, Floats

LOSSES = {"scipy": "linear", "scipy soft_l1": "soft_l1"}


def scipy_positions(
    anchors: Floats, ranges: Floats, starts: Floats, loss: str
) -> tuple[Floats, Bools]:
    """The positions, and which of them converged."""
    # SciPy's first radius and its tolerance on steps grow with the distance from the origin.
    centre = anchors.mean(axis=0)
    y, converged = np.empty(starts.shape), np.empty(len(starts), bool)
    for q, heard in enumerate(np.isfinite(ranges)):
        scan = anchors[heard] - centre, ranges[q, heard]
        found = least_squares(
            range_residuals, starts[q] - centre, range_jacobian, loss=loss, args=scan
        )
        y[q], converged[q] = centre + found.x, found.success
    return y, converged


def range_residuals(y: Floats, anchors: Floats, ranges: Floats) -> Floats:
    return np.linalg.norm(y - anchors, axis=1) - ranges


def range_jacobian(y: Floats, anchors: Floats, ranges: Floats) -> Floats:
    offsets = y - anchors
    return offsets / np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-300)
