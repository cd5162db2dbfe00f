"""Choose the references, and the kind of regression that goes with them."""

from mlm_numba.regression.all_rows import AllRows
from mlm_numba.regression.fewer_references import FewerReferences
from mlm_numba.regression.references import choose_references, count_references, is_all_rows
from mlm_numba.regression.rows import Rows
from mlm_numba.regression.training_set import TrainingSet

# Each kind has `chosen`, `weights()` for weights on the rows, and `fold(response)`.
DistanceRegression = AllRows | FewerReferences


def distance_regression(training: TrainingSet, n_responses: int) -> DistanceRegression:
    """`n_responses` says how many matrices like Dy the readouts will fold, to foresee memory."""
    settings = training.settings
    count = count_references(settings, len(training.X), n_responses)
    rows = Rows(training.X, training.features, training.distance, settings.n_threads)
    kind = AllRows if is_all_rows(settings, len(rows), count) else FewerReferences
    return kind(training, rows, choose_references(settings, rows, count))
