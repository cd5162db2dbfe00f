"""The plain member: the model's own distance, with a weight per input and raised to a power."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.distances.coordinates import Coordinates
from mlm_numba.distances.distance import Distance
from mlm_numba.distances.esd import ESD
from mlm_numba.distances.euclidean import Euclidean
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.tuning.search import Family, Trial, search
from mlm_numba.tuning.terms import Shared, Whole
from mlm_numba.tuning.tuner import Member, Tuner, differences

SHARPER = 30  # how much less smoothing is tried for each target
BLURRED = 1.25  # a target's squared error over what that gives it


class Given(NamedTuple):
    """None stands for a value that is still to be chosen."""

    weights: Floats | None = None  # per column of X
    exponent: float | None = None
    smoothing: float | None = None  # γ, in the units of the weighted and raised distances


class Plain(NamedTuple):
    member: Member
    importances: Floats  # per column of X, as shares
    blurred: Ints  # the columns of Y that would do much better with less smoothing

    def applied_to(self, training: TrainingSet) -> TrainingSet:
        return replace(training, distance=self.member.distance, smoothing=self.member.smoothing)


def untuned(training: TrainingSet, given: Given) -> Plain:
    """For rows that are too few or too alike to choose anything by."""
    distance = _weighted(training, given.weights).raised(given.exponent or 1.0)
    some = distance.embed(training.features(training.X[training.ranges.sample(100)]))
    smoothing = given.smoothing or 1e-10 * (distance.pairwise(some, some).mean() or 1)
    return Plain(Member(distance, float(smoothing)), np.zeros(training.X.shape[1]), np.arange(0))


def tune_plain(
    tuner: Tuner, training: TrainingSet, coordinates: Coordinates, given: Given
) -> Plain:
    """Weights are learnt for the Euclidean distance, and then serve a user's own too."""
    inputs, family = training.features.inputs, partial(Family.powers, exponent=given.exponent)
    weights, unit, optimism = given.weights, coordinates.spreads[0], 0.0
    if weights is None:
        used, weight_of = np.unique(inputs, return_inverse=True)
        best = tuner.tune(
            lambda features: Shared(differences(coordinates, True, features), weight_of),
            np.bincount(weight_of, tuner.guess(coordinates)) / np.bincount(weight_of),
            family,
        )
        weights, optimism = np.ones(training.X.shape[1]), best.n_parameters() / best.n
        weights[used] = np.sqrt(best.kernel.weights / best.kernel.weights.mean())
    distance = _weighted(training, weights)
    if given.weights is not None or not is_built_in(distance):
        unit = _distances(distance, tuner.features(tuner.points.rows[:100])).max() or 1.0
        best = tuner.tune(
            lambda features: Whole((_distances(distance, features) / unit) ** 2), np.ones(1), family
        )

    # The search's distance is this one times a constant, and its smoothing is too.
    kernel = best.kernel
    smoothing = (
        kernel.smoothing
        * kernel.beta
        * (unit / np.sqrt(kernel.weights.mean())) ** (2 * kernel.beta)
    )
    if given.smoothing:
        theta = np.r_[best.theta[:-1], best.theta[-1] + np.log(given.smoothing / smoothing)]
        best = search(best.family, theta, best.blocks, n_steps=0)
    member = Member(
        distance.raised(2 * kernel.beta), float(given.smoothing or smoothing), None, optimism
    )
    slopes, Z = tuner.slopes(best, coordinates)
    effects = np.linalg.norm(slopes, axis=0) * distance.weights**2 * Z.std(axis=0)
    importances = np.sqrt(np.bincount(inputs, effects**2, len(weights)))
    blurred = np.arange(0) if given.smoothing else _blurred(best)
    return Plain(member, importances / (importances.sum() or 1), blurred)


def is_built_in(distance: Distance) -> bool:
    return isinstance(distance.metric, ESD | Euclidean)


def _weighted(training: TrainingSet, weights: Floats | None) -> Distance:
    if weights is None:
        return training.distance
    features = training.features(training.X[training.ranges.sample()])
    return training.distance.reweighted(
        weights[training.features.inputs], training.settings.distance, features
    )


def _distances(distance: Distance, features: Floats) -> Floats:
    points = distance.embed(features)
    D = distance.pairwise(points, points)
    np.fill_diagonal(D, 0)
    return D


def _blurred(best: Trial) -> Ints:
    if best.residuals.shape[1] == 1:
        return np.arange(0)
    try:
        sharper = Trial(
            best.family, np.r_[best.theta[:-1], best.theta[-1] - np.log(SHARPER)], best.blocks
        )
    except np.linalg.LinAlgError:
        return np.arange(0)
    errors, sharper_errors = (best.shares @ trial.residuals**2 for trial in (best, sharper))
    return np.flatnonzero(errors > BLURRED * sharper_errors + 1e-20)
