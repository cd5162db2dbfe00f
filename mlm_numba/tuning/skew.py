"""A shifted logarithm for skewed targets, on which errors grow with the value."""

from dataclasses import dataclass, replace

import numpy as np

from mlm_numba.arrays import Floats

SHIFTS = np.geomspace(0.2, 100, 12)  # in standard deviations; less would magnify the least values
SKEWED = 0.05  # the gain in Gaussian log-likelihood per row that is worth a member
HEADROOM = 0.5  # how far a logarithm may exceed the largest in training


@dataclass(frozen=True, eq=False)
class Logarithm:
    """t = unit · log((y − origin) / reach), per target. A negative reach mirrors the target."""

    origin: Floats
    reach: Floats  # from the origin to the farthest value
    unit: Floats  # so that t varies as much as y does
    correction: Floats  # the mean of eᵗ exceeds e to the mean of t

    @classmethod
    def fit(cls, Y: Floats) -> "Logarithm | None":
        """None if the targets are not skewed."""
        low, high, spread = np.nanmin(Y, axis=0), np.nanmax(Y, axis=0), np.nanstd(Y, axis=0)
        if not (high > low).all():
            return None
        shifts = SHIFTS[:, None] * spread
        origins = np.vstack([low - shifts, high + shifts])
        gains, spreads = np.empty((2, *origins.shape))
        for k, origin in enumerate(origins):
            t = np.log(abs(Y - origin) / spread)
            spreads[k] = np.nanstd(t, axis=0)
            gains[k] = -np.log(spreads[k]) - np.nanmean(t, axis=0)
        best = gains.argmax(axis=0), np.arange(Y.shape[1])
        if gains[best].mean() < SKEWED:
            return None
        origin = origins[best]
        reach = np.where(origin < low, high, low) - origin
        return cls(origin, reach, spread / spreads[best], np.ones(len(origin)))

    def apply(self, Y: Floats) -> Floats:
        return self.unit * np.log(np.maximum((Y - self.origin) / self.reach, 1e-9))

    def undo(self, T: Floats) -> Floats:
        ratios = np.exp(np.minimum(T / self.unit, HEADROOM))
        return self.origin + self.reach * self.correction * ratios

    def unbiased(self, T: Floats, Y: Floats, weights: Floats) -> "Logarithm":
        """Such that the held-out predictions T have the mean of their targets Y."""
        seen = weights[:, None] * ~np.isnan(T + Y)
        true, predicted = (np.nansum(seen * (v - self.origin), axis=0) for v in (Y, self.undo(T)))
        ratios = np.divide(true, predicted, out=np.ones(len(true)), where=predicted != 0)
        return replace(self, correction=self.correction * ratios)
