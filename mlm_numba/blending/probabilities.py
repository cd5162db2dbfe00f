"""Scores as log odds, by a rising curve that is fitted on the held-out scores.

A class's log odds are a · s + b · log(s + floor) for its score s, plus an offset of its own. The
logarithm suits noisy classes, whose scores are nearly probabilities already, and the slope suits
those that are well apart. A label is two classes, with scores s and 1 − s, and labels share their
offset.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit, log_softmax

from mlm_numba.arrays import Floats, Ints
from mlm_numba.readouts.multi_label import find_cut
from mlm_numba.tuning.members import rare_columns
from mlm_numba.tuning.points import Points, as_evidence

SAMPLE_POINTS = 20_000
FLOOR = 0.05  # scores stray about this far from 0 by chance, and a rarer class's by its share
BOUNDS = (0.1, 1e3), (0, 1e3)  # on a and b


@dataclass(frozen=True, eq=False)
class Calibration:
    labels: bool  # whether each column is a label of its own, or else one of the classes
    rare: Ints  # the columns that are blended apart
    floors: Floats
    factors: Floats  # a and b
    offsets: Floats
    cut: float = 0.0  # the log odds above which labels are on as often as in training

    @classmethod
    def fit(cls, held_out: Floats, points: Points, labels: bool) -> "Calibration":
        floors = np.array([FLOOR]) if labels else np.minimum(FLOOR, points.mean_targets)
        # Until it is fitted, the scores stand as probabilities.
        curve = cls(labels, rare_columns(points), floors, np.array([0.0, 1.0]), 0 * floors)
        known = np.flatnonzero(~np.isnan(held_out).any(axis=1))[:SAMPLE_POINTS]
        if len(known) < 3:
            return curve
        scores, Y, weights = held_out[known], points.Y[known], as_evidence(points.weights[known])
        curve = curve._with_least_log_loss(scores, Y, weights / weights.sum())
        if labels and 0 < (share := np.average(Y.mean(axis=1), weights=weights)) < 1:
            return replace(curve, cut=find_cut(curve(scores), float(share), weights))
        return curve

    def __call__(self, scores: Floats) -> Floats:
        return self._terms(scores) @ self.factors + self.offsets

    def _with_least_log_loss(self, scores: Floats, Y: Floats, shares: Floats) -> "Calibration":
        terms, labels, n_offsets = self._terms(scores), self.labels, len(self.offsets)
        # One more row, of any class, keeps the odds finite where the held-out scores never err.
        # The offsets are held to 0 as weakly.
        doubt = 1 / (len(Y) + 1)
        soft = (1 - doubt) * Y + doubt * (Y.mean() if labels else 1 / Y.shape[1])

        def log_loss(parameters: Floats) -> tuple[float, Floats]:
            factors, offsets = np.split(parameters, [2])
            z = terms @ factors + offsets
            logs = log_expit(z) if labels else log_softmax(z, axis=1)
            each = soft * logs + (1 - soft) * log_expit(-z) if labels else soft * logs
            pull = shares[:, None] * (np.exp(logs) - soft)
            by_offset = pull.reshape(-1, n_offsets).sum(axis=0) + doubt * offsets
            value = -shares @ each.sum(axis=1) + doubt * offsets @ offsets / 2
            return value, np.r_[np.einsum("nc,nck->k", pull, terms), by_offset]

        start, bounds = np.r_[1, 1, self.offsets], [*BOUNDS, *[(None, None)] * n_offsets]
        best = minimize(log_loss, start, jac=True, bounds=bounds, tol=1e-13).x
        return replace(self, factors=best[:2], offsets=best[2:])

    def _terms(self, scores: Floats) -> Floats:
        """What a and b multiply, along a last axis."""

        def of(s: Floats) -> Floats:
            return np.stack([s, np.log(np.maximum(s, 0) + self.floors)], axis=-1)

        return of(scores) - of(1 - scores) if self.labels else of(self._summing_to_one(scores))

    def _summing_to_one(self, scores: Floats) -> Floats:
        """The common classes share what the rare ones leave."""
        if not 0 < len(self.rare) < scores.shape[1]:
            return scores
        parts = np.maximum(scores, 1e-9)
        parts[:, self.rare] = 0
        return scores + parts * ((1 - scores.sum(axis=1)) / parts.sum(axis=1))[:, None]
