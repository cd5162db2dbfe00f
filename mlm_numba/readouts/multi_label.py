"""The multi-label MLM of Hämäläinen et al.: the references vote with weights |δ|^−p.

References with the same labels have the same δ, so it is folded for each distinct set of labels.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import rankdata

from mlm_numba.arrays import Bools, Floats, Ints, floats, take
from mlm_numba.regression.distance_regression import distance_regression
from mlm_numba.regression.first_stage import FirstStage
from mlm_numba.regression.leave_one_out import fold_and_leave_out
from mlm_numba.regression.responses import OutputDistances
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime import blas, memory

POWERS = 2 ** np.linspace(0, 8, 81)  # from a broad average to the nearest reference alone
TUNING_ROWS = 5_000  # the most on which the power and the cut are chosen


@dataclass(frozen=True, eq=False)
class MultiLabelReadout:
    first_stage: FirstStage  # gives δ to each of the label sets
    label_sets: Floats  # (U, C), of 0 and 1
    votes: Floats  # (U,), the weight of the references that have each
    power: float
    cut: float
    reference_rows: Ints

    @classmethod
    def fit(cls, training: TrainingSet) -> "MultiLabelReadout":
        regression = distance_regression(training, n_responses=1)
        chosen = regression.chosen
        distinct, set_of = np.unique(training.Y[chosen], axis=0, return_inverse=True)
        label_sets = floats(distinct)
        votes = floats(np.bincount(set_of.ravel(), training.reference_weights(chosen)))
        rows = np.arange(len(training.X))[training.ranges.sample(TUNING_ROWS)]
        memory.require(
            5 * max(len(rows), len(chosen)) * len(votes),
            f"A fit with {len(votes):,} different sets of labels",
            "Lower n_references.",
        )
        first_stage, delta = fold_and_leave_out(regression, OutputDistances(label_sets), rows)

        scores_for = partial(_vote, _log_ratios(delta), label_sets, votes)
        labels, weights = training.Y[rows], take(training.weights, rows)
        losses = [ranking_loss(labels, scores_for(power), weights) for power in POWERS]
        power = float(POWERS[np.round(losses, 12).argmin()])  # so that rounding breaks no tie
        share = float(np.average(labels.mean(axis=1), weights=weights))
        cut = find_cut(scores_for(power), share, weights)
        return cls(first_stage, label_sets, votes, power, cut, training.rows[chosen])

    def predict(self, X: np.ndarray, n_threads: int) -> Floats:
        """The scores less the cut, (n, C)."""
        return self.first_stage.map(X, self._margins, n_threads)

    def _margins(self, delta: Floats) -> Floats:
        scores = _vote(_log_ratios(delta), self.label_sets, self.votes, self.power)
        # A high power leaves scores so small that, less the cut, they would round to one number.
        # Stretching the margins by a few last digits per place keeps each row's ranking.
        stretch = 1 + 4 * np.finfo(float).eps * rankdata(-scores, "min", axis=1)
        return (scores - self.cut) * np.where(scores < self.cut, stretch, 1)


def ranking_loss(labels: Bools, scores: Floats, weights: Floats | None = None) -> float:
    """The mean share of a row's pairs in which a label that is off scores at least as high."""
    ascending = np.take_along_axis(labels, np.lexsort((~labels, scores)), axis=1)
    wrong = (ascending.cumsum(axis=1) * ~ascending).sum(axis=1)
    pairs = labels.sum(axis=1) * (~labels).sum(axis=1)
    return float(np.average(wrong / np.maximum(pairs, 1), weights=weights))


def find_cut(scores: Floats, share: float, weights: Floats | None = None) -> float:
    """The value that this share of the scores (n, C) exceed, halfway between two of them."""
    order = np.argsort(-scores, axis=None)
    counts = np.ones(len(order)) if weights is None else weights[order // scores.shape[1]]
    # A score beyond each end lets the share be 0 or 1.
    descending = np.r_[scores.max() + 1, scores.ravel()[order], scores.min() - 1]
    shares = np.r_[0, counts.cumsum() / counts.sum()]
    last_in, first_out = np.searchsorted(shares, [share - 1e-10, share + 1e-10])
    return float(descending[last_in] + descending[first_out]) / 2


def _log_ratios(delta: Floats) -> Floats:
    """log |δ|, less each row's least, so that no power of it overflows."""
    logs = np.log(np.maximum(abs(floats(delta)), np.finfo(float).tiny))
    return logs - logs.min(axis=1, keepdims=True)


def _vote(log_ratios: Floats, label_sets: Floats, votes: Floats, power: float) -> Floats:
    weights = votes * np.exp(-power * log_ratios)
    return blas.product(weights, label_sets) / weights.sum(axis=1, keepdims=True)
