"""What a learnt distance weighs: standardised features, their ranks, and directions among both."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from mlm_numba.arrays import Floats, Ints, floats
from mlm_numba.runtime.jit import kernel

N_KNOTS = 33  # quantiles, between which a rank is linear
ALIKE = 0.97  # a rank that correlates more with its feature adds nothing to it
FLAG_SPREAD = 0.5  # of an even 0/1 flag; a rare one's own spread would blow it up


class Located(NamedTuple):
    """Rows in coordinates. Where they had gaps, these are conditional means and variances."""

    means: Floats
    variances: Floats | None


@dataclass(frozen=True, eq=False)
class Coordinates:
    gaps: Any  # a fitted built-in metric, whose `moments` stand in for gaps
    centres: Floats
    spreads: Floats
    ranked: Ints  # the features that enter as ranks too
    knots: Floats  # (len(ranked), N_KNOTS), standardised
    ranks: Floats  # the same shape
    directions: Floats  # a column for each, over the other coordinates

    @classmethod
    def plain(cls, gaps: Any, features: Floats) -> "Coordinates":
        """The features as they are, in one common unit."""
        means, none = gaps.moments(features)[0], np.empty((0, N_KNOTS))
        spreads = np.full(means.shape[1], np.ptp(means, axis=0).max() or 1.0)
        no_directions = np.empty((len(spreads), 0))
        return cls(gaps, means.mean(axis=0), spreads, np.arange(0), none, none, no_directions)

    @classmethod
    def with_ranks(cls, gaps: Any, features: Floats) -> "Coordinates":
        means = gaps.moments(features)[0]
        low, high = means.min(axis=0), means.max(axis=0)
        is_flag = ((features == low) | (features == high) | np.isnan(features)).all(axis=0)
        spreads = np.where(is_flag, FLAG_SPREAD * (high - low), means.std(axis=0))
        centres, spreads = means.mean(axis=0), np.where(high > low, spreads, np.inf)
        Z = (means - centres) / spreads

        varied = np.flatnonzero(~is_flag & (high > low))
        ascending = np.sort(Z[:, varied], axis=0)
        ranks = rankdata(ascending, axis=0)
        ranks = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0)
        unlike = (ranks * ascending).mean(axis=0) < ALIKE
        at_knots = np.ix_(np.linspace(0, len(Z) - 1, N_KNOTS).round().astype(int), unlike)
        return cls(
            gaps, centres, spreads, varied[unlike], floats(ascending[at_knots].T),
            floats(ranks[at_knots].T), np.empty((len(centres) + unlike.sum(), 0)),
        )  # fmt: skip

    def __len__(self) -> int:
        return sum(self.directions.shape)

    def along(self, directions: Floats) -> "Coordinates":
        return replace(self, directions=floats(directions))

    def __call__(self, features: Floats) -> Located:
        means, variances = self.gaps.moments(features)
        Z = _standardised(means, self.centres, self.spreads, self.ranked, self.knots, self.ranks)
        if self.directions.size:
            Z = np.hstack([Z, Z @ self.directions])
        if variances is not None:
            variances = variances / self.spreads**2
            variances = np.hstack([variances, variances[:, self.ranked]])
            variances = np.hstack([variances, variances @ self.directions**2])
        return Located(Z, variances)


@kernel
def _standardised(
    X: Floats, centres: Floats, spreads: Floats, ranked: Ints, knots: Floats, ranks: Floats
) -> Floats:
    width = len(centres)
    Z = np.empty((len(X), width + len(ranked)))
    for i in range(len(X)):
        for m in range(width):
            Z[i, m] = (X[i, m] - centres[m]) / spreads[m]
        for r in range(len(ranked)):
            z, above = Z[i, ranked[r]], 0
            for k in range(N_KNOTS):
                above += knots[r, k] <= z
            below = max(above - 1, 0)
            Z[i, width + r] = ranks[r, below]
            if 0 < above < N_KNOTS:
                share = (z - knots[r, below]) / (knots[r, above] - knots[r, below])
                Z[i, width + r] += share * (ranks[r, above] - ranks[r, below])
    return Z
