"""Training sets that stand in for the full readouts, which are large, until those are needed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from mlm_numba.arrays import Ints
from mlm_numba.readouts.fitting import Readouts, fit_readouts, n_responses
from mlm_numba.readouts.joint import JointReadout
from mlm_numba.readouts.per_target import PerTargetReadout
from mlm_numba.regression.distance_regression import reference_rows
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime.threads import built_once, fit_threads


@dataclass(frozen=True, eq=False)
class DeferredReadouts:
    """Only the training sets are stored. A target in several of them is predicted by the last."""

    joint_set: TrainingSet
    per_target_sets: list[TrainingSet]

    @classmethod
    def to_keep(cls, joint: TrainingSet, per_target: Iterable[TrainingSet]) -> "DeferredReadouts":
        """With the references chosen now. The sets must have tables of their own."""

        @cache  # so that the two readouts go on sharing a set
        def kept(training: TrainingSet) -> TrainingSet:
            chosen = reference_rows(training, n_responses(training))
            settings = replace(training.settings, selector=chosen)
            return replace(training, settings=settings)

        return cls(kept(joint), list(map(kept, per_target)))

    @property
    def chosen(self) -> Ints:
        """The references among the rows of `joint_set`, as `to_keep` chose them."""
        return np.asarray(self.joint_set.settings.selector)

    @property
    def joint(self) -> JointReadout:
        return self._shared.joint

    @built_once
    def per_target(self) -> list[PerTargetReadout]:
        fitted = (
            self._shared if part is self.joint_set else _fit(part) for part in self.per_target_sets
        )
        return [readout for each in fitted for readout in each.per_target]

    @built_once
    def _shared(self) -> Readouts:
        return _fit(self.joint_set)


def _fit(training: TrainingSet) -> Readouts:
    with fit_threads(len(training.X), training.settings.n_threads):
        return fit_readouts(training)
