"""Series of measurements of one thing, such as many scans at one place, that came without groups.

Each row of a series vouches for the others, so leaving out one row at a time would choose the
weights that tell known things apart, and not those that serve a new one.
"""

from collections.abc import Callable

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.regression.target_gaps import group_means
from mlm_numba.tuning.points import Points

LEAST_SERIES = 10  # fewer values of the targets are rather classes
LEAST_LENGTH = 3  # on average
WITHIN = 0.25  # the most of the inputs' variance that lies within series
SAMPLE_POINTS = 4_000


def find_series(points: Points, coordinates: Callable[[Ints], Floats]) -> Ints | None:
    """A number for each point, if points with equal targets have nearly equal coordinates."""
    if len(np.unique(points.Y[:, 0])) > len(points) / LEAST_LENGTH:  # quicker than whole rows
        return None
    series = np.unique(np.nan_to_num(points.Y, nan=np.inf), axis=0, return_inverse=True)[1].ravel()
    if not LEAST_SERIES <= series.max() + 1 <= len(points) / LEAST_LENGTH:
        return None
    # Whole series, so that a long table's sample has several rows of each.
    count = max(SAMPLE_POINTS * (series.max() + 1) // len(points), LEAST_SERIES)
    chosen = np.random.default_rng(0).permutation(series.max() + 1)[:count]
    sample = np.flatnonzero(np.isin(series, chosen))[:SAMPLE_POINTS]
    Z, own = coordinates(points.rows[sample]), np.unique(series[sample], return_inverse=True)[1]
    within = ((Z - group_means(Z, own)[own]) ** 2).sum() / max(len(Z) - own.max() - 1, 1)
    return series if within < WITHIN * Z.var(axis=0).sum() else None
