"""The distance regression with every row as a reference: the weights solve D w = d."""

import numpy as np

from mlm_numba.arrays import Ints
from mlm_numba.regression.distance_matrix import DistanceMatrix
from mlm_numba.regression.first_stage import FirstStage
from mlm_numba.regression.inverse import invert
from mlm_numba.regression.responses import Targets, WeightedValues
from mlm_numba.regression.rows import Rows
from mlm_numba.regression.training_set import TrainingSet


class AllRows:
    def __init__(self, training: TrainingSet, rows: Rows, chosen: Ints) -> None:
        self.training, self.chosen = training, chosen
        # Smoothing keeps repeated rows apart, as the separate observations that they are.
        merge = not training.smoothing
        self.matrix = DistanceMatrix(training.distance, rows[chosen], rows.n_threads, merge)
        self.inverse = invert(self.matrix, training.smoothing, training.settings.verbose)

    def weights(self) -> tuple[FirstStage, WeightedValues]:
        """Weights on the training rows. Repeated rows share theirs, which averages their Dy."""
        row_of, counts = self.matrix.row_of, self.matrix.counts
        rows = WeightedValues(self.training.Y[self.chosen], row_of, 1 / counts[row_of])
        return self.training.first_stage(self.matrix.points, self.inverse), rows

    def fold(self, response: Targets) -> FirstStage:
        """Coefficients that give the weighted sum of the response's rows at once."""
        sums = np.zeros((len(self.matrix.points), response.size))
        np.add.at(sums, self.matrix.row_of, response.values(self.training.Y[self.chosen]))
        coefficients = self.inverse.fold(sums / self.matrix.counts[:, None])
        return self.training.first_stage(self.matrix.points, coefficients)
