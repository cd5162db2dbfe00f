"""Prediction intervals for one target, from its held-out errors.

One more tuned member regresses the errors' size on the inputs, the prediction and the distance to
the nearest training row. A quantile of the held-out errors over that size gives the width.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from mlm_numba.arrays import Floats
from mlm_numba.blending.leaf_fit import Fitted, fit_member
from mlm_numba.distances.coordinates import Coordinates
from mlm_numba.distances.distance import Distance
from mlm_numba.distances.euclidean import Euclidean
from mlm_numba.regression.leaves import Tree
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.tuning.points import Points
from mlm_numba.tuning.tuner import Tuner

MOST_POINTS = 2_000
LEAST_SIZE = 0.1  # of the mean error: a regression can dip to 0 where the errors do not
NEAR = 0.99  # the share of the training rows that count as near the others


@dataclass(frozen=True, eq=False)
class Nearness:
    """How far rows are from the nearest training row, where the mean distance is 1."""

    distance: Distance
    references: Floats
    unit: float
    reach: float  # the farthest that is still near

    @classmethod
    def fit(cls, distance: Distance, features: Floats, points: Points) -> tuple["Nearness", Floats]:
        """And each training row's distance from the other groups."""
        references = distance.embed(features)
        D = distance.pairwise(references, references)
        unit = D.mean() or 1.0
        groups = np.arange(len(D)) if points.groups is None else points.groups
        own = np.where(groups[:, None] == groups, D.max(), D).min(axis=1) / unit
        return cls(distance, references, unit, np.quantile(own, NEAR)), own

    def __call__(self, features: Floats) -> Floats:
        D = self.distance.pairwise(self.distance.embed(features), self.references)
        return D.min(axis=1) / self.unit


@dataclass(frozen=True, eq=False)
class Spread:
    nearness: Nearness
    variance: float  # of the target
    distance: Distance  # of the member that gives the errors' size
    references: Floats
    sizes: Fitted
    ratios: Floats  # of the held-out errors to their size, ascending
    places: Floats  # the share of new ratios that lie below each

    @classmethod
    def fit(
        cls,
        training: TrainingSet,
        plain: Distance,
        points: Points,
        held_out: Floats,
        optimism: float,
    ) -> "Spread":
        """`points` has the target of a single row for each, since a mean of repeats errs less."""
        known = np.flatnonzero(~np.isnan(points.Y[:, 0] - held_out))[:MOST_POINTS]
        points, predicted = points.select(known), held_out[known]
        if len(known) < 3 or not points.can_hold_out:
            raise ValueError(
                "Intervals need the errors of at least three different rows, each held out."
            )
        features = training.features(training.X[points.rows])
        nearness, far = Nearness.fit(plain, features, points)
        inputs = np.c_[features, predicted, np.minimum(far, nearness.reach)]
        errors = abs(points.Y - predicted[:, None])
        sized = replace(points, rows=np.arange(len(points)), Y=errors / (errors.mean() or 1))

        tuner = Tuner(inputs.__getitem__, sized, Tree.single(sized.rows))
        coordinates = Coordinates.with_ranks(Euclidean("mean").fit(inputs), inputs)
        member = tuner.learn(coordinates, squares=True)
        sizes = fit_member(member, inputs, sized)
        # Both tunings have seen these errors, so new ones are larger, as in Akaike's criterion.
        ratios = (errors / np.maximum(sizes.held_out, LEAST_SIZE))[:, 0]
        ratios *= 1 + 2 * (optimism + member.optimism)
        order = np.argsort(ratios)
        shares = points.weights[order] / points.weights.sum()
        places = np.cumsum(shares) / (1 + shares @ shares)  # i / (n + 1) under equal weights
        references = member.distance.embed(inputs)
        return cls(
            nearness, points.Y.var(), member.distance, references, sizes, ratios[order], places
        )

    def half_widths(self, features: Floats, predicted: Floats, coverage: float) -> Floats:
        far = self.nearness(features)
        near = np.minimum(far, self.nearness.reach)  # the size's regression knows nothing beyond
        inputs = self.distance.embed(np.c_[features, predicted, near])
        D = self.distance.pairwise(inputs, self.references)
        size = np.maximum(D @ self.sizes.coefficients + self.sizes.intercept, LEAST_SIZE)[:, 0]
        # Past the largest ratio that was seen, the tail is taken to be Student's.
        coverages = np.array([coverage, self.places[-1]])
        wanted, seen = stdtrit(len(self.ratios) - 1, (1 + coverages) / 2)
        ratio = np.interp(coverage, np.r_[0, self.places], np.r_[0, self.ratios])
        ratio *= max(wanted / seen, 1)
        # Two rows at the mean distance differ by twice the variance, and so may a row that far out.
        beyond = 2 * self.variance * (far - near)
        return np.hypot(ratio * size, wanted * np.sqrt(beyond))
