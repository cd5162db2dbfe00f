"""The distance regression with every row as a reference: the weights solve D w = d."""

import numpy as np

from mlm_numba.arrays import Floats, Ints, take
from mlm_numba.features.repeats import repeated_rows
from mlm_numba.regression.distance_matrix import DistanceMatrix
from mlm_numba.regression.first_stage import FirstStage
from mlm_numba.regression.inverse import invert
from mlm_numba.regression.responses import DenseResponse, WeightedValues
from mlm_numba.regression.rows import Rows
from mlm_numba.regression.target_gaps import fill_with_predictions, group_means, unit_columns
from mlm_numba.regression.training_set import TrainingSet


class AllRows:
    """Repeated rows are one point. They share its weight, which averages their Dy."""

    def __init__(self, training: TrainingSet, rows: Rows, chosen: Ints) -> None:
        self.training, self.chosen = training, chosen
        distance, smoothing = training.distance, None
        if training.smoothing is None:
            self.matrix = DistanceMatrix(distance, rows[chosen], rows.n_threads, merge=True)
            self.point_of = self.matrix.row_of
        else:
            self.point_of = repeated_rows(training.features_of(chosen), training.Y[chosen])
            firsts = np.unique(self.point_of, return_index=True)[1]
            counts = np.bincount(self.point_of, take(training.weights, chosen))
            self.matrix = DistanceMatrix(
                distance, rows[chosen[firsts]], rows.n_threads, merge=False
            )
            smoothing = training.smoothing / counts  # the mean of n rows is n times less noisy
        self.inverse = invert(self.matrix, smoothing, training.settings.verbose)
        self.point_of_row = self.point_of[np.argsort(chosen)]

    def weights(self) -> tuple[FirstStage, WeightedValues]:
        """Weights on the training rows."""
        training = self.training
        rows = WeightedValues.shared(training.filled_targets, self.point_of_row, training.weights)
        return training.first_stage(self.matrix.points, self.inverse), rows

    def response_to(self, first_stage: FirstStage, points: Ints) -> Floats:
        """Columns of the R in `target_gaps.py`."""
        return self.inverse(unit_columns(len(first_stage.points), points), total=0.0)

    def fold(self, response: DenseResponse) -> FirstStage:
        """Coefficients that give the weighted sum of the response's rows at once."""
        coefficients = self.inverse.fold(self.at_points(response))
        return self.training.first_stage(self.matrix.points, coefficients)

    def at_points(self, response: DenseResponse) -> Floats:
        """The response with a row per point, and no gaps."""
        training = self.training
        means = group_means(response.values(training.Y), self.point_of_row, training.weights)
        return fill_with_predictions(means, self.inverse)
