"""Training rows with their features and distance, ready for a distance regression."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlm_numba.arrays import Bools, Floats, Ints, take
from mlm_numba.distances.distance import Distance
from mlm_numba.features.features import Features
from mlm_numba.features.scaling import Ranges, column_ranges
from mlm_numba.missing.model import RowModel
from mlm_numba.parts import Part
from mlm_numba.regression.first_stage import FirstStage, Regression
from mlm_numba.regression.references import is_all_rows, wanted_count
from mlm_numba.regression.settings import Settings
from mlm_numba.regression.target_gaps import Gaps, gap_patterns

FEW_GAPS = 1 / 8  # of the rows; a correction for more costs as much as a fit


@dataclass(frozen=True, eq=False)
class TrainingSet:
    X: np.ndarray
    Y: np.ndarray  # (N, L), scaled and with NaN for gaps; or one-hot, for classes
    rows: Ints  # their numbers in the user's X
    targets: Ints  # their numbers in the user's y
    settings: Settings
    ranges: Ranges  # of X
    features: Features
    distance: Distance
    smoothing: float | None = None
    weights: Floats | None = None  # (N,), positive: each row counts as so many copies

    @classmethod
    def fit(
        cls,
        X: np.ndarray,
        Y: np.ndarray,
        settings: Settings,
        keep: Bools | None = None,
        weights: Floats | None = None,
    ) -> "TrainingSet":
        """The first two steps of a fit, on the rows that `keep` marks."""
        rows = np.arange(len(X)) if keep is None else np.flatnonzero(keep)
        if len(rows) < len(X):
            X, Y, weights = X[rows], Y[rows], take(weights, rows)
            settings = _for_rows(settings, rows)
        ranges = column_ranges(X)
        features = Features.fit(X, ranges, settings.nominal, settings.scale)
        if settings.gap_indicators:
            features = features.with_gap_indicators(X, Y, ranges)
        distance = Distance.fit(settings.distance, features(X[ranges.sample()]))
        targets = np.arange(Y.shape[1])
        return cls(X, Y, rows, targets, settings, ranges, features, distance, weights=weights)

    def with_own_table(self) -> "TrainingSet":
        """For a model that keeps X, which its owner may change."""
        return replace(self, X=np.array(self.X))

    def features_of(self, rows: slice | Ints) -> Floats:
        return self.features(self.X[rows])

    def first_stage(self, points: Floats, regression: Regression) -> FirstStage:
        return FirstStage(self.features, self.distance, points, regression)

    def reference_weights(self, chosen: Ints) -> Floats | None:
        """Where every row is a reference, so are its copies. A selector takes a row only once."""
        is_every_row = len(chosen) + len(self.incomplete_rows) >= len(self.X)
        return take(self.weights, chosen) if is_every_row else None

    def of_targets(self, columns: Ints) -> "TrainingSet":
        if len(columns) == len(self.targets):
            return self
        return replace(self, Y=self.Y[:, columns], targets=self.targets[columns])

    @cached_property
    def gaps(self) -> list[Gaps]:
        """The columns of Y, grouped by the rows that they lack."""
        return gap_patterns(self.Y)

    @cached_property
    def incomplete_rows(self) -> Ints:
        return np.unique(np.concatenate([gaps.rows for gaps in self.gaps]))

    @cached_property
    def filled_targets(self) -> np.ndarray:
        """Y, with each gap at its mean given the row's other targets."""
        if not len(self.incomplete_rows):
            return self.Y
        return RowModel.fit(self.Y[column_ranges(self.Y).sample()], 1).moments(self.Y)[0]

    def for_joint_readout(self) -> "TrainingSet":
        """Itself, if one regression can serve every target."""
        return replace(self, Y=self.filled_targets) if self.many_gaps else self

    def split_by_gaps(self) -> Iterator["TrainingSet"]:
        """The targets with few gaps or none, and then each other set of them on its own rows."""
        shared = [gaps.columns for gaps in self.gaps if gaps.columns[0] not in self.many_gaps]
        if shared:
            yield self.of_targets(np.sort(np.concatenate(shared)))
        yield from map(self.on_own_rows, self.many_gaps.values())

    def on_own_rows(self, gaps: Gaps) -> "TrainingSet":
        """These targets alone, without the rows that they lack."""
        part = self.of_targets(gaps.columns)
        own = TrainingSet.fit(part.X, part.Y, part.settings, ~np.isnan(part.Y[:, 0]), part.weights)
        return replace(own, rows=part.rows[own.rows], targets=part.targets)

    @cached_property
    def many_gaps(self) -> dict[int, Gaps]:
        """The sets of targets that need a regression of their own, by their first column.

        With fewer references than rows, these are chosen among the complete rows, so enough of
        those must be left.
        """
        if not len(self.incomplete_rows):
            return {}
        settings, n = self.settings, len(self.X)
        count = wanted_count(settings, n)
        most_incomplete = (1 - FEW_GAPS if is_all_rows(settings, n, count) else FEW_GAPS) * n
        named = np.arange(0) if isinstance(settings.selector, Part) else settings.selector
        many, incomplete = {}, np.arange(0)
        for gaps in sorted(self.gaps, key=lambda gaps: len(gaps.rows)):
            union = np.union1d(incomplete, gaps.rows)
            few = len(gaps.rows) <= min(FEW_GAPS * n, 2 * count) and len(union) <= most_incomplete
            if few and not np.isin(gaps.rows, named).any():
                incomplete = union
            else:
                many[int(gaps.columns[0])] = gaps
        return many

    def with_models_counted(self) -> "TrainingSet":
        """For the memory check: what all regressions hold, in models for complete targets."""
        corrected = sum(len(g.rows) for g in self.gaps if g.columns[0] not in self.many_gaps)
        own = len(self.many_gaps)
        n_models = 1 + own + (0 < own < len(self.gaps)) + 2 * corrected / len(self.X)
        counted = copy(self)  # which keeps the gaps that have been found, as `replace` would not
        vars(counted)["settings"] = replace(self.settings, n_models=n_models)
        return counted


def _for_rows(settings: Settings, rows: Ints) -> Settings:
    """References that were given by row number are renumbered, if they are among `rows`."""
    if isinstance(settings.selector, Part):
        return settings
    kept = settings.selector[np.isin(settings.selector, rows)]
    if not len(kept):
        raise ValueError("Every row that selector names lacks a target, or has a weight of zero.")
    return replace(settings, selector=np.searchsorted(rows, kept))
