"""The MLM's two readouts, per target and joint, from one distance regression."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mlm_numba.arrays import take
from mlm_numba.readouts.joint import JointReadout, WeightedOutputDistances
from mlm_numba.readouts.per_target import PerTargetReadout
from mlm_numba.readouts.references import References
from mlm_numba.regression.distance_regression import DistanceRegression, distance_regression
from mlm_numba.regression.fewer_references import FewerReferences
from mlm_numba.regression.first_stage import FirstStage
from mlm_numba.regression.responses import LinearBinning, OutputDistances, WeightedValues
from mlm_numba.regression.target_gaps import leave_out
from mlm_numba.regression.training_set import TrainingSet


class Readouts(NamedTuple):
    per_target: list[PerTargetReadout]  # one for each set of targets that lack the same rows
    joint: JointReadout


def fit_readouts(training: TrainingSet) -> Readouts:
    """Through weights on the rows, unless coefficients make the smaller model."""
    Y, (n_rows, n_targets) = training.filled_targets, training.Y.shape
    regression = distance_regression(training, n_responses(training))
    chosen, references = regression.chosen, references_of(regression)
    if isinstance(regression, FewerReferences):
        bins = LinearBinning(references.values.T, Y)
        if n_targets == 1 and n_rows > bins.size:  # the grid serves the joint δ as rows would
            return from_weights(regression.fold(bins), bins.grid(0), training.targets, references)
        if n_rows > bins.size + len(chosen):
            on_grids, delta = regression.fold_each([bins, OutputDistances(references.values)], Y)
            grids = [bins.grid(target) for target in range(n_targets)]
            readout = PerTargetReadout.fit(on_grids, training.targets, references, grids)
            return Readouts([readout], JointReadout.fit(delta, references, Y, bins.size))
    first_stage, weighted = regression.weights()
    if not len(training.incomplete_rows):
        return from_weights(first_stage, weighted, training.targets, references)
    per_target = _without_gaps(training, regression, first_stage, weighted, references)
    return Readouts(per_target, _joint(first_stage, weighted, references))


def n_responses(training: TrainingSet) -> int:
    """A grid for each target, and the joint Dy if there are several."""
    n_targets = len(training.targets)
    return n_targets + (n_targets > 1)


def references_of(regression: DistanceRegression) -> References:
    training, chosen = regression.training, regression.chosen
    values, weights = training.filled_targets[chosen], training.reference_weights(chosen)
    return References(values, training.rows[chosen], regression.point_of, weights)


def from_weights(
    first_stage: FirstStage, weighted: WeightedValues, targets: np.ndarray, references: References
) -> Readouts:
    each = [weighted.of_target(target) for target in range(len(targets))]
    per_target = PerTargetReadout.fit(first_stage, targets, references, each)
    return Readouts([per_target], _joint(first_stage, weighted, references))


def _joint(first_stage: FirstStage, rows: WeightedValues, references: References) -> JointReadout:
    delta = WeightedOutputDistances(first_stage.regression, rows, references.values)
    first_stage, n_weights = replace(first_stage, regression=delta), int(rows.sources.max()) + 1
    return JointReadout.fit(first_stage, references, rows.values, n_weights)


def _without_gaps(
    training: TrainingSet,
    regression: DistanceRegression,
    first_stage: FirstStage,
    weighted: WeightedValues,
    references: References,
) -> list[PerTargetReadout]:
    """Each target on the rows that have it, from the weights on all rows."""
    seen = [~np.isnan(training.Y[:, gaps.columns[0]]) for gaps in training.gaps]
    # A point stays if any of its repeated rows has the target.
    lost = [np.setdiff1d(weighted.sources[~r], weighted.sources[r]) for r in seen]
    left_out = leave_out(lost, partial(regression.response_to, first_stage))
    readouts = []
    for gaps, rows, without in zip(training.gaps, seen, left_out, strict=True):
        sources, columns = weighted.sources[rows], gaps.columns
        seen_rows = WeightedValues.shared(
            weighted.values[rows], sources, take(training.weights, rows)
        )
        each = [seen_rows.of_target(m) for m in columns]
        own = references.select(rows[regression.chosen], columns)
        readouts.append(
            PerTargetReadout.fit(first_stage, training.targets[columns], own, each, without)
        )
    return readouts
