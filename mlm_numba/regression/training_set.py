"""Training rows with their features and distance, ready for a distance regression."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlm_numba.arrays import Bools, Floats, Ints
from mlm_numba.distances.distance import Distance
from mlm_numba.features.features import Features
from mlm_numba.features.scaling import Ranges, column_ranges
from mlm_numba.missing.model import RowModel
from mlm_numba.parts import Part
from mlm_numba.regression.first_stage import FirstStage, Regression
from mlm_numba.regression.settings import Settings


@dataclass(frozen=True, eq=False)
class TrainingSet:
    X: np.ndarray
    Y: np.ndarray  # (N, L), scaled; or one-hot, for classes
    rows: Ints  # their numbers in the user's X
    targets: Ints  # their numbers in the user's y
    settings: Settings
    ranges: Ranges  # of X
    features: Features
    distance: Distance
    smoothing: float | None = None

    @classmethod
    def fit(
        cls, X: np.ndarray, Y: np.ndarray, settings: Settings, keep: Bools | None = None
    ) -> "TrainingSet":
        """The first two steps of a fit, on the rows that `keep` marks."""
        rows = np.arange(len(X)) if keep is None else np.flatnonzero(keep)
        if len(rows) < len(X):
            X, Y, settings = X[rows], Y[rows], _for_rows(settings, rows)
        ranges = column_ranges(X)
        features = Features.fit(ranges, settings.scale)
        distance = Distance.fit(settings.distance, features(X[ranges.sample()]))
        return cls(X, Y, rows, np.arange(Y.shape[1]), settings, ranges, features, distance)

    def first_stage(self, points: Floats, regression: Regression) -> FirstStage:
        return FirstStage(self.features, self.distance, points, regression)

    def of_targets(self, columns: Ints) -> "TrainingSet":
        if len(columns) == len(self.targets):
            return self
        return replace(self, Y=self.Y[:, columns], targets=self.targets[columns])

    def split_by_gaps(self) -> Iterator["TrainingSet"]:
        """Each set of targets with the rows that have them; itself, if there are no gaps."""
        for columns in self.gap_patterns:
            part, seen = self.of_targets(columns), ~np.isnan(self.Y[:, columns[0]])
            if seen.all():
                yield part
            else:
                own = TrainingSet.fit(part.X, part.Y, part.settings, seen)
                yield replace(own, rows=part.rows[seen], targets=part.targets)

    @cached_property
    def gap_patterns(self) -> list[Ints]:
        """The columns of Y, grouped by which rows have them."""
        patterns: dict[bytes, list[int]] = {}
        for column, gaps in enumerate(np.isnan(self.Y.T)):
            patterns.setdefault(gaps.tobytes(), []).append(column)
        return [np.array(columns) for columns in patterns.values()]

    def filled(self) -> "TrainingSet":
        """With each gap in Y at its mean given the row's other targets; itself, if it has none."""
        if not np.isnan(self.Y).any():
            return self
        model = RowModel.fit(self.Y[column_ranges(self.Y).sample()], 1)
        return replace(self, Y=model.moments(self.Y)[0])


def _for_rows(settings: Settings, rows: Ints) -> Settings:
    """References that were given by row number are renumbered, if they are among `rows`."""
    if isinstance(settings.selector, Part):
        return settings
    kept = settings.selector[np.isin(settings.selector, rows)]
    if not len(kept):
        raise ValueError("A target has no value in any of the rows that selector names.")
    return replace(settings, selector=np.searchsorted(rows, kept))
