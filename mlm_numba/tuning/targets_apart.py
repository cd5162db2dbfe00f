"""Which real targets are tuned together, and which get a blend of their own."""

from collections.abc import Iterator

import numpy as np

from mlm_numba.arrays import Ints
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.tuning.members import Tuned, tune
from mlm_numba.tuning.plain import Given
from mlm_numba.tuning.points import Points

MOST_BLENDS = 3  # for the same rows; each takes the time of a fit
MOSTLY = 0.5  # of a leaf's rows


def tuned_parts(
    training: TrainingSet, groups: Ints | None, given: Given
) -> Iterator[tuple[TrainingSet, Points, Tuned]]:
    """A later part overrides an earlier one's targets."""
    for part in training.split_by_gaps():
        yield from _with_targets_apart(part, groups, given, MOST_BLENDS)


def _with_targets_apart(
    training: TrainingSet, groups: Ints | None, given: Given, n_blends: int
) -> Iterator[tuple[TrainingSet, Points, Tuned]]:
    """All targets; then those that its smoothing would blur, and those that a leaf mostly lacks."""
    points = Points.of(training, groups)
    tuned = tune(training, points, given, real=True)
    yield training, points, tuned
    if n_blends > 1 and 0 < len(blurred := tuned.plain.blurred) < len(training.targets):
        yield from _with_targets_apart(training.of_targets(blurred), groups, given, n_blends - 1)
    for gaps in training.gaps:
        missing_by_leaf = np.isnan(points.Y[tuned.tree.leaves, gaps.columns[0]]).mean(axis=1)
        if missing_by_leaf.max() > MOSTLY:
            yield from _with_targets_apart(training.on_own_rows(gaps), groups, given, 1)
