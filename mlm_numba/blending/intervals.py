"""Prediction intervals, from the held-out errors.

For each target, one more tuned member regresses the errors' size on the inputs, the prediction and
the distance to the nearest training row. A quantile of the errors over that size gives the width.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from mlm_numba.arrays import Floats
from mlm_numba.blending.leaf_fit import Fitted, fit_member
from mlm_numba.blending.unfamiliar import Familiar
from mlm_numba.distances.coordinates import Coordinates
from mlm_numba.distances.distance import Distance
from mlm_numba.distances.euclidean import Euclidean
from mlm_numba.regression.leaves import Tree
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime.threads import map_blocks
from mlm_numba.tuning.points import Points, as_evidence
from mlm_numba.tuning.tuner import Tuner

MOST_POINTS = 2_000
LEAST_SIZE = 0.1  # of the mean error: a regression can dip to 0 where the errors do not
MEAN_OVER_RMS = np.sqrt(2 / np.pi)  # of the size of a Gaussian error
TOO_FEW = "Intervals need the errors of at least three different rows, each held out."


@dataclass(frozen=True, eq=False)
class Spread:
    """How large one target's errors are."""

    unit: float  # the mean error
    distance: Distance  # of the member that gives their size in that unit
    references: Floats
    sizes: Fitted
    ratios: Floats  # of the held-out errors to their size, ascending
    places: Floats  # the share of new ratios that lie below each

    @classmethod
    def fit(cls, inputs: Floats, errors: Points, swing: Floats, optimism: float) -> "Spread":
        if len(errors) < 3 or not errors.can_hold_out:
            raise ValueError(TOO_FEW)
        unit, weights = float(errors.Y.mean()) or 1e-300, as_evidence(errors.weights)
        sized = Points(np.arange(len(errors)), errors.Y / unit, weights, errors.groups)
        tuner = Tuner(inputs.__getitem__, sized, Tree.single(sized.rows))
        coordinates = Coordinates.with_ranks(Euclidean().fit(inputs), inputs)
        member = tuner.learn(coordinates, squares=True)
        sizes = fit_member(member, inputs, sized)
        ratios = errors.Y[:, 0] / _size(sizes.held_out, unit, swing)
        # Both tunings have seen these errors, so new ones are larger, as in Akaike's criterion.
        ratios *= 1 + 2 * (optimism + member.optimism)
        order = np.argsort(ratios)
        shares = weights[order] / weights.sum()
        places = np.cumsum(shares) / (1 + shares @ shares)  # i / (n + 1) under equal weights
        references = member.distance.embed(inputs)
        return cls(unit, member.distance, references, sizes, ratios[order], places)

    def half_widths(self, inputs: Floats, swing: Floats, beyond: Floats, coverage: float) -> Floats:
        """`beyond` is a variance that the held-out errors know nothing of."""
        size = _size(self.sizes.predict(self.distance, self.references, inputs), self.unit, swing)
        # Past the largest ratio that was seen, the tail is taken to be Student's.
        coverages = np.array([coverage, self.places[-1]])
        wanted, seen = stdtrit(len(self.ratios) - 1, (1 + coverages) / 2)
        ratio = np.interp(coverage, np.r_[0, self.places], np.r_[0, self.ratios])
        return np.hypot(ratio * max(wanted / seen, 1) * size, wanted * np.sqrt(beyond))


def _size(regressed: Floats, unit: float, swing: Floats) -> Floats:
    return np.hypot(unit * np.maximum(regressed[:, 0], LEAST_SIZE), MEAN_OVER_RMS * swing)


@dataclass(frozen=True, eq=False)
class Intervals:
    familiar: Familiar
    spreads: list[Spread]
    variances: Floats  # of the targets

    @classmethod
    def fit(
        cls,
        training: TrainingSet,
        predict: Callable[[Floats], Floats],
        plain: Distance,
        points: Points,
        held_out: Floats,
        optimism: Floats,
    ) -> "Intervals":
        sample = np.flatnonzero(~np.isnan(held_out).all(axis=1))[:MOST_POINTS]
        if not len(sample):
            raise ValueError(TOO_FEW)
        points, held_out = points.select(sample), held_out[sample]
        Y = training.Y[points.rows]  # a single row's, since a mean of repeats errs less
        features = training.features_of(points.rows)
        familiar = Familiar.fit(predict, plain, features, points.groups)
        filled, errors = familiar.filled(features), abs(Y - held_out)
        swing = familiar.swing(features, filled, Y.shape[1])
        near = np.minimum(familiar.own_far, familiar.reach)

        def fit(target: int) -> Spread:
            known = np.flatnonzero(~np.isnan(errors[:, target]))
            inputs = np.c_[filled.means, held_out[:, target], near][known]
            own = points.select(known).with_targets(errors[known, target, None])
            return Spread.fit(inputs, own, swing[known, target], optimism[target])

        spreads = map_blocks(fit, range(Y.shape[1]), training.settings.n_threads)
        return cls(familiar, spreads, np.nanvar(Y, axis=0))

    def half_widths(self, features: Floats, predicted: Floats, coverage: float) -> Floats:
        familiar, filled = self.familiar, self.familiar.filled(features)
        far, swing = familiar.far(filled), familiar.swing(features, filled, len(self.spreads))
        near = np.minimum(far, familiar.reach)  # the sizes' regressions know nothing beyond
        widths = np.empty(predicted.shape)
        for target, spread in enumerate(self.spreads):
            inputs = np.c_[filled.means, predicted[:, target], near]
            # Two rows at the mean distance differ by twice the variance, and so may one that far.
            beyond = 2 * self.variances[target] * (far - near)
            widths[:, target] = spread.half_widths(inputs, swing[:, target], beyond, coverage)
        return widths
