"""The MLM's two readouts, per target and joint, from one distance regression."""

from dataclasses import replace
from typing import NamedTuple

from mlm_numba.arrays import Floats, Ints
from mlm_numba.readouts.joint import JointReadout, WeightedOutputDistances
from mlm_numba.readouts.per_target import PerTargetReadout
from mlm_numba.regression.distance_regression import distance_regression
from mlm_numba.regression.fewer_references import FewerReferences
from mlm_numba.regression.first_stage import FirstStage
from mlm_numba.regression.responses import LinearBinning, OutputDistances, WeightedValues
from mlm_numba.regression.training_set import TrainingSet


class Readouts(NamedTuple):
    per_target: PerTargetReadout
    joint: JointReadout


def fit_readouts(training: TrainingSet) -> Readouts:
    """Through weights on the rows, unless coefficients make the smaller model."""
    n_rows, n_targets = training.Y.shape
    regression = distance_regression(training, n_responses=n_targets + (n_targets > 1))
    references, rows = training.Y[regression.chosen], training.rows[regression.chosen]
    if isinstance(regression, FewerReferences):
        bins = LinearBinning(references, training.Y)
        if n_targets == 1 and n_rows > bins.size:  # the grid serves the joint δ as rows would
            grid = WeightedValues.one_each(bins.grids[0][:, None])
            return from_weights(regression.fold(bins), grid, training.targets, rows, references)
        if n_rows > bins.size + len(references):
            on_grids, delta = regression.fold_each([bins, OutputDistances(references)])
            grids = [
                WeightedValues.one_each(grid[:, None], first)
                for grid, first in zip(bins.grids, bins.starts, strict=False)
            ]
            per_target = PerTargetReadout.fit(on_grids, training.targets, rows, references, grids)
            return _with_joint(per_target, delta, bins.size)
    first_stage, weighted = regression.weights()
    return from_weights(first_stage, weighted, training.targets, rows, references)


def from_weights(
    first_stage: FirstStage,
    weighted: WeightedValues,
    targets: Ints,
    reference_rows: Ints,
    references: Floats,
) -> Readouts:
    each = [weighted.of_target(target) for target in range(len(targets))]
    per_target = PerTargetReadout.fit(first_stage, targets, reference_rows, references, each)
    delta = WeightedOutputDistances(first_stage.regression, weighted, references)
    n_weights = int(weighted.sources.max()) + 1
    return _with_joint(per_target, replace(first_stage, regression=delta), n_weights)


def _with_joint(per_target: PerTargetReadout, delta: FirstStage, n_weights: int) -> Readouts:
    references, rows = per_target.references, per_target.reference_rows
    joint = JointReadout(delta, references, rows, float(per_target.units.max()), n_weights)
    return Readouts(per_target, joint)
