"""Scores as log odds, by a rising curve that is fitted on the held-out scores.

A class's log odds are a · s + b · log(s + floor) for its score s. The logarithm suits noisy
classes, whose scores are nearly probabilities already, and the slope suits those that are well
apart. A label is two classes, with scores s and 1 − s, and an offset.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit, log_softmax

from mlm_numba.arrays import Floats
from mlm_numba.readouts.multi_label import find_cut
from mlm_numba.tuning.points import Points

SAMPLE_POINTS = 20_000
FLOOR = 0.05  # scores stray about this far from 0 by chance
BOUNDS = (0.1, 1e3), (0, 1e3), (-1e3, 1e3)  # on a, b and the offset


@dataclass(frozen=True, eq=False)
class Calibration:
    labels: bool  # whether each column is a label of its own, or else one of the classes
    factors: Floats  # a, b and the offset
    cut: float = 0.0  # the log odds above which labels are on as often as in training

    @classmethod
    def fit(cls, held_out: Floats, points: Points, labels: bool) -> "Calibration":
        known = np.flatnonzero(~np.isnan(held_out).any(axis=1))[:SAMPLE_POINTS]
        if len(known) < 3:
            return cls(labels, np.array([0.0, 1.0, 0.0]))  # the scores stand as probabilities
        terms, Y, weights = _terms(held_out[known], labels), points.Y[known], points.weights[known]
        shares = weights / weights.sum()
        # One more row, of any class, keeps the odds finite where the held-out scores never err.
        doubt = 1 / (len(known) + 1)
        soft = (1 - doubt) * Y + doubt * (Y.mean() if labels else 1 / Y.shape[1])

        def log_loss(factors: Floats) -> tuple[float, Floats]:
            z = terms @ factors
            logs = log_expit(z) if labels else log_softmax(z, axis=1)
            each = soft * logs + (1 - soft) * log_expit(-z) if labels else soft * logs
            return -shares @ each.sum(axis=1), np.einsum(
                "n,nc,nck->k", shares, np.exp(logs) - soft, terms
            )

        fitted = cls(labels, minimize(log_loss, (1, 1, 0), jac=True, bounds=BOUNDS, tol=1e-13).x)
        if labels and 0 < (share := shares @ Y.mean(axis=1)) < 1:
            return replace(fitted, cut=find_cut(terms @ fitted.factors, share, weights))
        return fitted

    def __call__(self, scores: Floats) -> Floats:
        return _terms(scores, self.labels) @ self.factors


def _terms(scores: Floats, labels: bool) -> Floats:
    """What a, b and the offset multiply, along a last axis."""
    terms = np.stack([scores, np.log(np.maximum(scores, 0) + FLOOR), np.ones_like(scores)], axis=-1)
    return terms - _terms(1 - scores, False) * [1, 1, 0] if labels else terms
