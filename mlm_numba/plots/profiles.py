"""The arithmetic of performance profiles, in which a point that is not solved has infinite work."""

import numpy as np

from mlm_numba.arrays import Floats


def over_the_least(efforts: Floats) -> Floats:
    """Each pairing's work over the least that any needed for that point; a row per pairing."""
    return efforts / np.nan_to_num(efforts.min(axis=0), posinf=1)


def share_within(ratios: Floats, taus: Floats) -> Floats:
    """The share of one pairing's points solved within each τ. At τ = ∞, those solved at all."""
    solved = np.sort(ratios[np.isfinite(ratios)])
    return np.searchsorted(solved, taus, side="right") / len(ratios)
