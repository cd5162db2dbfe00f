"""The Extreme MLM's readout: the answer is w Y, folded into coefficients."""

from dataclasses import dataclass

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.regression.distance_regression import distance_regression
from mlm_numba.regression.first_stage import FirstStage
from mlm_numba.regression.responses import Targets
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime.threads import blocks, map_blocks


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
        y = np.empty((len(X), len(self.targets)))

        def work(rows: slice) -> None:
            y[rows] = self.first_stage(X[rows]).T

        height = min(max(2**18 // len(self.first_stage.points), 256), 4096)
        map_blocks(work, blocks(len(X), height), n_threads if len(X) > height else 1)
        return y
