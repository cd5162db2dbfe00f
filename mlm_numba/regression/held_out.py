"""The smoothed model's residual at each point, had it never seen that point or its group.

With the precision matrix P and the coefficients a = P Y, a group's residuals are P_gg⁻¹ a_g.
"""

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.regression.inverse import AnchoredCholesky, PseudoInverse
from mlm_numba.regression.target_gaps import gap_patterns

NO_ROWS = np.arange(0)


class HeldOut:
    """Multiplies by P_gg⁻¹ for every group g, in the model that lacks the points `missing`.

    It gives NaN at those points, and wherever holding a group out would leave nothing.
    """

    def __init__(self, P: Floats, groups: Ints | None, missing: Ints = NO_ROWS) -> None:
        # Without the missing points, the precision is P − passed_on · P[missing].
        passed_on = np.linalg.solve(P[np.ix_(missing, missing)], P[missing]).T
        seen = np.delete(np.arange(len(P)), missing)
        self.factors = np.full(len(P), np.nan)
        self.blocks: list[tuple[Ints, np.ndarray]] = []  # groups of one size, and their inverses
        if groups is None and len(seen) > 1:
            diagonal = P.diagonal() - (passed_on * P[missing].T).sum(axis=1)
            self.factors[seen] = 1 / diagonal[seen]
        elif groups is not None and np.ptp(groups[seen]):
            for own in _by_size(seen, groups[seen]):
                block = P[own[:, :, None], own[:, None]] - passed_on[own] @ P[:, missing][own].mT
                self.blocks.append((own, np.linalg.inv(block)))

    def __call__(self, values: Floats) -> Floats:
        out = values * self.factors[:, None]
        for own, inverses in self.blocks:
            out[own] = inverses @ values[own]
        return out


def _by_size(points: Ints, groups: Ints) -> list[Ints]:
    """For each size that a group has, an array with a row of points for every such group."""
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    return [points[order[starts[sizes == size, None] + np.arange(size)]] for size in set(sizes)]


def held_out_residuals(
    inverse: AnchoredCholesky | PseudoInverse, a: Floats, Y: Floats, groups: Ints | None
) -> Floats:
    """For each target, on the points that have it. It uses up `inverse`."""
    if groups is None and len(Y) > 1 and not np.isnan(Y).any():
        return a / inverse.into_precision_diagonal()[:, None]
    P, residuals = inverse.into_precision(), np.empty(Y.shape)
    for gaps in gap_patterns(Y):
        residuals[:, gaps.columns] = HeldOut(P, groups, gaps.rows)(a[:, gaps.columns])
    return residuals
