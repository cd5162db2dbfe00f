"""Choose the references, and the kind of regression that goes with them."""

import numpy as np

from mlm_numba.arrays import Ints
from mlm_numba.regression.all_rows import AllRows
from mlm_numba.regression.fewer_references import FewerReferences
from mlm_numba.regression.inverse import PseudoInverse
from mlm_numba.regression.references import choose_references, count_references, is_all_rows
from mlm_numba.regression.rows import Rows
from mlm_numba.regression.training_set import TrainingSet

# Each kind has `chosen` and their `point_of`, `weights()`, `response_to` and `fold(response)`.
DistanceRegression = AllRows | FewerReferences


def distance_regression(training: TrainingSet, n_responses: int) -> DistanceRegression:
    """`n_responses` says how many matrices like Dy the readouts will fold, to foresee memory."""
    rows, count = _rows_and_count(training, n_responses)
    if is_all_rows(training.settings, len(rows), count):
        regression = AllRows(training, rows, choose_references(training.settings, rows, count))
        if not (len(training.incomplete_rows) and isinstance(regression.inverse, PseudoInverse)):
            return regression  # a pseudo-inverse cannot be corrected for gaps in the targets
    return FewerReferences(training, rows, _among_complete_rows(training, rows, count))


def reference_rows(training: TrainingSet, n_responses: int) -> Ints:
    """The references of `distance_regression`, without the cost of the regression."""
    rows, count = _rows_and_count(training, n_responses)
    if is_all_rows(training.settings, len(rows), count):
        return choose_references(training.settings, rows, count)
    return _among_complete_rows(training, rows, count)


def _rows_and_count(training: TrainingSet, n_responses: int) -> tuple[Rows, int]:
    settings, X = training.settings, training.X
    count = count_references(settings, len(X), n_responses)
    return Rows(
        X, training.features, training.distance, settings.n_threads, training.weights
    ), count


def _among_complete_rows(training: TrainingSet, rows: Rows, count: int) -> Ints:
    """A reference without its own row in the fit would have a coefficient that nothing fixes."""
    incomplete = training.incomplete_rows
    chosen = choose_references(training.settings, rows, min(count + len(incomplete), len(rows)))
    return chosen[~np.isin(chosen, incomplete)][:count]
