"""Two reasons to doubt a prediction that show in its inputs: gaps, and distance from the data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.distances.distance import Distance
from mlm_numba.distances.esd import ESD
from mlm_numba.runtime.threads import blocks, built_once

N_COMPLETIONS = 16
NEAR = 0.99  # the share of the training rows that count as near the others


class Doubts(NamedTuple):
    """For some rows."""

    filled: Floats  # their features, with conditional means in the gaps
    far: Floats  # from the nearest training row, where the mean distance is 1
    swing: Floats  # (n, L), the RMS change in the prediction over what the gaps could hold


@dataclass(frozen=True, eq=False)
class Familiar:
    """What a sample of the training rows looks like."""

    predict: Callable[[Floats], Floats]  # from features
    gaps: ESD
    deviations: Floats  # of N_COMPLETIONS rows from their mean, standardised
    distance: Distance
    references: Floats
    unit: float
    own_far: Floats  # each row's distance from the other groups

    @classmethod
    def fit(
        cls,
        predict: Callable[[Floats], Floats],
        distance: Distance,
        features: Floats,
        groups: Ints | None,
    ) -> "Familiar":
        gaps = ESD().fit(features)
        filled = gaps.moments(features)[0]
        # Real rows, so that a category's gap is completed by real levels.
        donors = filled[np.argsort(np.isnan(features).sum(axis=1), kind="stable")[:N_COMPLETIONS]]
        spreads = np.where(np.ptp(donors, axis=0) > 0, donors.std(axis=0), np.inf)
        references = distance.embed(filled)
        D = distance.pairwise(references, references)
        unit, labels = D.mean() or 1.0, np.arange(len(D)) if groups is None else groups
        own_far = np.where(labels[:, None] == labels, D.max(), D).min(axis=1) / unit
        deviations = (donors - donors.mean(axis=0)) / spreads
        return cls(predict, gaps, deviations, distance, references, unit, own_far)

    @built_once
    def reach(self) -> float:
        """The farthest that is still near."""
        return float(np.quantile(self.own_far, NEAR))

    def doubts(self, features: Floats, predicted: Floats) -> Doubts:
        filled, variances = self.gaps.moments(features)
        far, swing = self._far(filled), np.zeros(predicted.shape)
        if variances is None:
            return Doubts(filled, far, swing)
        incomplete = np.flatnonzero(variances.any(axis=1))
        for rows in (incomplete[some] for some in blocks(len(incomplete), 64)):
            completions = filled[rows] + np.sqrt(variances[rows]) * self.deviations[:, None]
            flat, shape = completions.reshape(-1, filled.shape[1]), completions.shape[:2]
            answers = self.predict(np.vstack([features[rows], flat])).reshape(
                -1, *swing[rows].shape
            )
            swing[rows] = np.sqrt(((answers[1:] - answers[0]) ** 2).mean(axis=0))
            far[rows] = np.minimum(far[rows], self._far(flat).reshape(shape).min(axis=0))
        return Doubts(filled, far, swing)

    def _far(self, features: Floats) -> Floats:
        D = self.distance.pairwise(self.distance.embed(features), self.references)
        return D.min(axis=1) / self.unit
