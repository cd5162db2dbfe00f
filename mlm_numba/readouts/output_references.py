"""The per-target readout with a few output references, folded into coefficients.

J sums a piecewise smooth function over the references' values, so a few values with the right
weights give nearly the same minimum. Linear binning on those needs only a few coefficients per
reference row, and the factor of D can go.
"""

import numpy as np

from mlm_numba.readouts.fitting import references_of
from mlm_numba.readouts.per_target import PerTargetReadout
from mlm_numba.readouts.references import TargetReferences
from mlm_numba.regression.distance_regression import distance_regression
from mlm_numba.regression.responses import LinearBinning
from mlm_numba.regression.training_set import TrainingSet


def fold_per_target(training: TrainingSet, count: int) -> list[PerTargetReadout]:
    """One for each set of targets that lack the same rows, with `count` references at most."""
    regression = distance_regression(training, n_responses=0)
    everyone = references_of(regression)
    groups = [
        (gaps.columns, everyone.select(~np.isin(regression.chosen, gaps.rows), gaps.columns))
        for gaps in training.gaps
    ]
    stand_ins = {
        column: summarise(each, count)
        for columns, references in groups
        for column, each in zip(columns, references.per_target(), strict=True)
    }
    values = [stand_ins[column].values for column in range(len(stand_ins))]
    bins = LinearBinning(values, training.filled_targets)
    first_stage = regression.fold(bins)
    return [
        PerTargetReadout.fit(
            first_stage,
            training.targets[columns],
            references,
            [bins.grid(column) for column in columns],
            stand_ins=[stand_ins[column] for column in columns],
        )
        for columns, references in groups
    ]


def summarise(references: TargetReferences, count: int) -> TargetReferences:
    """The means and weights of `count` bins of the values, or the values if they are no more.

    The bin with the largest sum of squares is halved at its mean. Bins of equal weight would
    lump a long tail together, and waste places on a value that most rows share.
    """
    values, place = np.unique(references.values, return_inverse=True)
    weights = np.bincount(place, references.weights).astype(np.float64)
    if len(values) <= count:
        return TargetReferences(values, weights)

    def mean(start: int, stop: int) -> float:
        return np.average(values[start:stop], weights=weights[start:stop])

    def squares(start: int, stop: int) -> float:
        deviations = values[start:stop] - mean(start, stop)
        return float(weights[start:stop] @ deviations**2) if stop - start > 1 else -1.0

    bins = {(0, len(values)): 0.0}
    while len(bins) < count:
        start, stop = max(bins, key=bins.__getitem__)
        del bins[start, stop]
        # Rounding can put the mean of two close values on either of them.
        middle = int(np.clip(np.searchsorted(values, mean(start, stop)), start + 1, stop - 1))
        bins |= {half: squares(*half) for half in [(start, middle), (middle, stop)]}
    return TargetReferences(
        np.array([mean(*each) for each in bins]),
        np.array([weights[start:stop].sum() for start, stop in bins]),
    )
