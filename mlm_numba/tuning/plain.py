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
from mlm_numba.regression.inverse import AnchoredCholesky
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.tuning.search import BETA, HIGHEST_EXPONENT, Family, Trial
from mlm_numba.tuning.terms import Shared, Whole
from mlm_numba.tuning.tuner import Member, Tuner, differences

SAMPLE_POINTS = 500
SMOOTH_BETA = 0.875  # an exponent of 1.75, which suits targets without noise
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
    some = distance.embed(training.features_of(training.ranges.sample(100)))
    smoothing = given.smoothing or 1e-10 * (distance.pairwise(some, some).mean() or 1)
    return Plain(Member(distance, float(smoothing)), np.zeros(training.X.shape[1]), np.arange(0))


def tune_plain(
    tuner: Tuner, training: TrainingSet, coordinates: Coordinates, given: Given
) -> Plain:
    """Weights are learnt for the Euclidean distance, and then serve a user's own too."""
    weights, optimism = given.weights, 0.0
    if weights is None:
        best, weights = _learn_weights(tuner, training, coordinates, given.exponent)
        unit, optimism = coordinates.spreads[0], best.n_parameters() / best.n
    distance = _weighted(training, weights)
    if given.weights is not None or not is_built_in(distance):
        best, unit = _tune_power(tuner, distance, given.exponent)
    if given.smoothing:
        best = _best_under(given.smoothing, best, unit)

    beta = best.kernel.beta
    smoothing = given.smoothing or _smoothing_of(best, unit, beta)
    member = Member(distance.raised(2 * beta), smoothing, None, optimism)
    slopes, Z = tuner.slopes(best, coordinates)
    effects = np.linalg.norm(slopes, axis=0) * distance.weights**2 * Z.std(axis=0)
    importances = np.sqrt(np.bincount(training.features.inputs, effects**2, len(weights)))
    blurred = np.arange(0) if given.smoothing else _blurred(best)
    return Plain(member, importances / (importances.sum() or 1), blurred)


def _learn_weights(
    tuner: Tuner, training: TrainingSet, coordinates: Coordinates, exponent: float | None
) -> tuple[Trial, Floats]:
    """A weight for each column of X, which all of its features share."""
    used, weight_of = np.unique(training.features.inputs, return_inverse=True)
    best = tuner.tune(
        lambda features: Shared(differences(coordinates, True, features), weight_of),
        np.bincount(weight_of, tuner.guess(coordinates)) / np.bincount(weight_of),
        partial(Family.powers, exponent=exponent),
    )
    weights = np.ones(training.X.shape[1])
    weights[used] = np.sqrt(best.kernel.weights / best.kernel.weights.mean())
    return best, weights


def _tune_power(tuner: Tuner, distance: Distance, exponent: float | None) -> tuple[Trial, float]:
    """The exponent and smoothing of a distance that is settled, and the unit that it was put in."""
    D = _distances(distance, tuner.features(tuner.points.rows[:SAMPLE_POINTS]))
    unit = D.max() or 1.0
    most = HIGHEST_EXPONENT if is_built_in(distance) else _highest_sound_exponent(D / unit)
    best = tuner.tune(
        lambda features: Whole((_distances(distance, features) / unit) ** 2),
        np.ones(1),
        partial(Family.powers, exponent=exponent, most=most),
    )
    return best, unit


def _highest_sound_exponent(D: Floats) -> float:
    """Above it, a user's distance is not of negative type, and only smoothing would hide that."""
    for exponent in HIGHEST_EXPONENT, 1.0, 0.5:
        raised = D**exponent
        if AnchoredCholesky.fit(raised.copy(), raised[0], 0, 1e-8):
            return exponent
    return 0.25


def _smoothing_of(trial: Trial, unit: float, beta: float) -> float:
    """In the model's units. The search's distance is the model's times a constant, and so is γ."""
    kernel = trial.kernel
    return float(kernel.smoothing * beta * (unit / np.sqrt(kernel.weights.mean())) ** (2 * beta))


def _best_under(smoothing: float, trial: Trial, unit: float) -> Trial:
    """The search was free to choose γ, so another exponent may suit the one that is given."""
    low, high = (bounds[BETA] for bounds in trial.family.bounds)
    betas = np.unique(np.clip([trial.kernel.beta, 0.5, SMOOTH_BETA], low, high))
    each = (trial.varied(beta, smoothing / _smoothing_of(trial, unit, beta)) for beta in betas)
    return min(each, key=lambda other: other.loss)


def is_built_in(distance: Distance) -> bool:
    return isinstance(distance.metric, ESD | Euclidean)


def _weighted(training: TrainingSet, weights: Floats | None) -> Distance:
    if weights is None:
        return training.distance
    features = training.features_of(training.ranges.sample())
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
    sharper = best.varied(best.kernel.beta, 1 / SHARPER), best.varied(SMOOTH_BETA, 1 / SHARPER**2)
    errors, *others = (best.shares @ trial.residuals**2 for trial in (best, *sharper))
    return np.flatnonzero(errors > BLURRED * np.minimum(*others) + 1e-20)
