"""Two reasons to doubt a prediction that show in its inputs: gaps, and distance from the data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.distances.coordinates import Located
from mlm_numba.distances.distance import Distance
from mlm_numba.distances.esd import ESD
from mlm_numba.runtime.threads import blocks, built_once

N_COMPLETIONS = 16
NEAR = 0.99  # the share of the training rows that count as near the others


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

    def filled(self, features: Floats) -> Located:
        return Located(*self.gaps.moments(features))

    def far(self, filled: Located) -> Floats:
        """From the nearest training row over any way of filling gaps; the mean distance is 1."""
        far = self._far(filled.means)
        for rows, completions in self._completions(filled):
            each = self._far(completions).reshape(-1, len(rows))
            far[rows] = np.minimum(far[rows], each.min(axis=0))
        return far

    def swing(self, features: Floats, filled: Located, n_targets: int) -> Floats:
        """(n, L), the RMS change in the prediction over what the gaps could hold."""
        swing = np.zeros((len(features), n_targets))
        for rows, completions in self._completions(filled):
            answers = self.predict(np.vstack([features[rows], completions]))
            answers = answers.reshape(-1, len(rows), n_targets)
            swing[rows] = np.sqrt(((answers[1:] - answers[0]) ** 2).mean(axis=0))
        return swing

    def _completions(self, filled: Located) -> Iterator[tuple[Ints, Floats]]:
        """Blocks of the rows that have gaps, and those rows once for each way of filling them."""
        means, variances = filled
        if variances is None:
            return
        incomplete = np.flatnonzero(variances.any(axis=1))
        for rows in (incomplete[some] for some in blocks(len(incomplete), 64)):
            completions = means[rows] + np.sqrt(variances[rows]) * self.deviations[:, None]
            yield rows, completions.reshape(-1, means.shape[1])

    def _far(self, features: Floats) -> Floats:
        D = self.distance.pairwise(self.distance.embed(features), self.references)
        return D.min(axis=1) / self.unit
