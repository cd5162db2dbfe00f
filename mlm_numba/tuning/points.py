"""The training rows as points. Repeats are one point, or each would vouch for the other."""

from dataclasses import dataclass, replace

import numpy as np

from mlm_numba.arrays import Floats, Ints, floats, seen_means
from mlm_numba.features.repeats import repeated_rows
from mlm_numba.regression.target_gaps import group_means
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime.threads import built_once

LEAST_WEIGHT = 1e-6  # of the mean: the factorisation loses as many digits


@dataclass(frozen=True, eq=False)
class Points:
    """In a shuffled order that does not depend on the rows' own, so any slice is a fair sample."""

    rows: Ints  # a row of the training set for each
    Y: Floats  # the mean over its rows
    weights: Floats  # their sum, which also counts a repeat that lacks one of the targets
    groups: Ints | None
    point_of: Ints | None = None  # for each row of the training set; a selection has none

    @classmethod
    def of(cls, training: TrainingSet, groups: Ints | None) -> "Points":
        """`groups` has a number for each row of the user's X."""
        X = floats(training.X[:, np.unique(training.features.inputs)])
        Y = floats(training.Y)
        point_of = repeated_rows(X, Y) if X.size else np.zeros(len(X), np.intp)
        if groups is not None:
            point_of, groups = _within_groups(point_of, Y, groups[training.rows])
        rows = np.unique(point_of, return_index=True)[1]
        Y = group_means(Y, point_of, training.weights)
        weights = np.bincount(point_of, training.weights)
        ascending = np.lexsort((_fingerprints(Y), _fingerprints(X)[rows]))
        order = np.random.default_rng(0).permutation(ascending)
        weights = np.maximum(weights[order], LEAST_WEIGHT * weights.mean())
        rows, point_of = rows[order], np.argsort(order)[point_of]
        return cls(rows, Y[order], weights, None if groups is None else groups[rows], point_of)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def can_hold_out(self) -> bool:
        return len(self) > 1 and (self.groups is None or bool(np.ptp(self.groups)))

    def without_a_lone_group(self) -> "Points":
        """Points that are all in one group can still be held out one by one."""
        return self if self.can_hold_out else replace(self, groups=None)

    def with_targets(self, Y: Floats) -> "Points":
        return replace(self, Y=Y)

    def select(self, some: slice | Ints) -> "Points":
        """A target that all of these lack is at its mean."""
        Y = self.Y[some]
        Y = np.where(np.isnan(Y).all(axis=0), self.mean_targets, Y)
        groups = None if self.groups is None else self.groups[some]
        return Points(self.rows[some], Y, self.weights[some], groups)

    def normalised(self) -> "Points":
        """With centred targets of about unit size, whose squares cannot overflow."""
        Y = self.Y - self.mean_targets
        return self.with_targets(Y / (np.nanmax(abs(Y)) or 1))

    @built_once
    def mean_targets(self) -> Floats:
        return seen_means(self.Y, ~np.isnan(self.Y))


def _within_groups(point_of: Ints, Y: Floats, groups: Ints) -> tuple[Ints, Ints | None]:
    """Equal inputs in two groups are two points, unless their targets are equal too."""
    if point_of.max() + 1 == len(point_of):
        return point_of, groups
    whole_rows = np.c_[point_of, np.nan_to_num(Y, nan=np.inf)]
    _, firsts, copy_of = np.unique(whole_rows, True, True, axis=0)
    joined = groups[firsts[copy_of.ravel()]]
    if np.ptp(groups) and not np.ptp(joined):  # every group is a copy of the first
        return point_of, None
    return np.unique(point_of * (joined.max() + 1) + joined, return_inverse=True)[1], joined


def as_evidence(weights: Floats) -> Floats:
    """Weights of which none exceeds 1 / √n of their sum: a heavy point is still one observation."""
    for _ in range(100):
        most = weights.sum() / np.sqrt(len(weights))
        if weights.max() <= 1.01 * most:
            break
        weights = np.minimum(weights, most)
    return weights


def _fingerprints(table: Floats) -> Floats:
    """A number per row, whose order survives rounding and a change of units."""
    mix = np.random.default_rng(0).standard_normal(len(table.T))
    total = np.zeros(len(table))
    for factor, column in zip(mix, table.T, strict=True):
        low, high = np.fmin.reduce(column), np.fmax.reduce(column)
        total += factor * np.nan_to_num((column - low) / (high - low or 1), nan=np.pi)
    return total
