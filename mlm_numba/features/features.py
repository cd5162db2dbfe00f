"""The inputs as the distance sees them."""

from dataclasses import dataclass, replace

import numpy as np

from mlm_numba.arrays import Bools, Floats, Ints, floats, seen_means
from mlm_numba.features.informative_gaps import informative_gaps
from mlm_numba.features.scaling import Ranges, Scaling, check_magnitude, column_ranges
from mlm_numba.features.wild_values import squash, without_wild_values
from mlm_numba.runtime import memory
from mlm_numba.runtime.jit import kernel
from mlm_numba.runtime.stages import stage


@dataclass(frozen=True, eq=False)
class Features:
    """A scaled feature per number, a 0/1 feature per level, then one per column of telling gaps.

    Columns that do not vary among the training rows get none.
    """

    columns: Ints  # the column of the table that each number or level comes from
    levels: Floats  # the level's code, or NaN for a number
    scaling: Scaling
    squashes: bool
    fills: Floats  # what stands in for a gap; NaN leaves it to the distance
    flagged: Ints  # the columns that get a gap indicator
    heights: Floats  # and its value at a gap

    @classmethod
    def fit(cls, X: np.ndarray, ranges: Ranges, nominal: Bools, scale: str | None) -> "Features":
        used = ranges.varying & ~ranges.rare
        levels = [_codes(X[:, m]) if nominal[m] else [np.nan] for m in np.flatnonzero(used)]
        columns = np.repeat(np.flatnonzero(used), list(map(len, levels)) or 0)
        sample = ranges.sample()
        if len(columns) > X.shape[1]:
            remedy = "Encode the columns with the most levels in another way."
            memory.require(4 * len(X[sample]) * len(columns), "A feature per level", remedy)
        if scale == "auto":
            ranges = without_wild_values(ranges, X[sample], used & ~nominal)
        elif scale is None and used.any():
            check_magnitude(ranges.span[used].max(), "X")
        scaling, fills = Scaling.fit(ranges, scale).select(columns), np.full(len(columns), np.nan)
        codes = np.hstack([[], *levels])
        return cls(columns, codes, scaling, scale == "auto", fills, np.arange(0), np.empty(0))

    def with_gap_indicators(self, X: np.ndarray, Y: np.ndarray, ranges: Ranges) -> "Features":
        """A column whose gaps carry information is filled with its mean, and gets an indicator."""
        if (ranges.empty | (ranges.counts == ranges.n_rows)).all():
            return self
        X, Y = floats(X[ranges.sample()]), floats(Y[ranges.sample()])
        features = self(X)
        flagged = informative_gaps(np.isnan(X), features, Y, ranges)
        means = seen_means(features, ~np.isnan(features))
        fills = np.where(flagged[self.columns], means, np.nan)
        # A number that is out of reach lies about half a span from the mean that stands in for it.
        heights, numbers = np.ones(X.shape[1]), np.isnan(self.levels)
        spans = np.ones(len(self.columns)) if self.squashes else column_ranges(features).span
        heights[self.columns[numbers]] = spans[numbers] / 2
        return replace(self, fills=fills, flagged=np.flatnonzero(flagged), heights=heights[flagged])

    @property
    def inputs(self) -> Ints:
        """The column of the table behind each feature."""
        return np.concatenate([self.columns, self.flagged])

    def __len__(self) -> int:
        return len(self.columns) + len(self.flagged)

    def __call__(self, X: np.ndarray) -> Floats:
        with stage("embedding"):
            return _features(
                floats(X), self.columns, self.levels, self.scaling.offset, self.scaling.span,
                self.squashes, self.fills, self.flagged, self.heights,
            )  # fmt: skip


def _codes(column: Floats) -> Floats:
    return np.unique(column[~np.isnan(column)])


@kernel
def _features(
    X: Floats, columns: Ints, levels: Floats, offset: Floats, span: Floats, squashes: bool,
    fills: Floats, flagged: Ints, heights: Floats,
) -> Floats:  # fmt: skip
    out = np.empty((len(X), len(columns) + len(flagged)))
    for i in range(len(X)):
        for f in range(len(columns)):
            x = X[i, np.uintp(columns[f])]
            if np.isnan(x):
                out[i, f] = fills[f]
            elif np.isnan(levels[f]):
                scaled = (x - offset[f]) / span[f]
                out[i, f] = squash(scaled) if squashes else scaled
            else:
                out[i, f] = x == levels[f]
        for f in range(len(flagged)):
            out[i, len(columns) + f] = heights[f] if np.isnan(X[i, flagged[f]]) else 0.0
    return out
