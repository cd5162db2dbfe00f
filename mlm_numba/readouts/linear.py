"""The Extreme MLM's readout: the answer is w Y, folded into coefficients."""

from dataclasses import dataclass

import numpy as np

from mlm_numba.arrays import Floats, Ints, floats
from mlm_numba.regression.distance_regression import distance_regression
from mlm_numba.regression.first_stage import FirstStage
from mlm_numba.regression.responses import Targets
from mlm_numba.regression.training_set import TrainingSet


@dataclass(frozen=True, eq=False)
class LinearReadout:
    first_stage: FirstStage  # gives the answers themselves
    targets: Ints
    reference_rows: Ints

    @classmethod
    def fit(cls, training: TrainingSet) -> "LinearReadout":
        regression = distance_regression(training, n_responses=0)
        first_stage = regression.fold(Targets(len(training.targets)))
        return cls(first_stage, training.targets, training.rows[regression.chosen])

    def predict(self, X: np.ndarray, n_threads: int) -> Floats:
        return self.first_stage.map(X, floats, n_threads)
