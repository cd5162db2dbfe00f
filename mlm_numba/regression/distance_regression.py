"""Choose the references, and the kind of regression that goes with them."""

import numpy as np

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
    settings = training.settings
    count = count_references(settings, len(training.X), n_responses)
    rows = Rows(
        training.X, training.features, training.distance, settings.n_threads, training.weights
    )
    incomplete = training.incomplete_rows
    if is_all_rows(settings, len(rows), count):
        regression = AllRows(training, rows, choose_references(settings, rows, count))
        if not (len(incomplete) and isinstance(regression.inverse, PseudoInverse)):
            return regression  # a pseudo-inverse cannot be corrected for gaps in the targets
    # A reference without its own row in the fit would have a coefficient that nothing pins down.
    chosen = choose_references(settings, rows, min(count + len(incomplete), len(rows)))
    return FewerReferences(training, rows, chosen[~np.isin(chosen, incomplete)][:count])
