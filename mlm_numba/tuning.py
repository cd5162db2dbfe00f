"""Choose smoothing, input weights and the distance's exponent from the training rows alone.

The smoothed model is kernel ridge on the doubly centred −D, with a free intercept. Smoothing is
measured here as a share of the mean distance, which keeps its meaning when the weights change.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlm_numba.arrays import Floats, Ints, floats
from mlm_numba.distances.distance import Distance
from mlm_numba.features.repeats import repeated_rows
from mlm_numba.features.scaling import column_ranges
from mlm_numba.regression.distance_matrix import DistanceMatrix
from mlm_numba.regression.inverse import Inverse, invert
from mlm_numba.regression.target_gaps import fill_with_predictions, group_means
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime.threads import blas_threads, blocks, map_blocks

TUNING_ROWS = 2_000  # an eigendecomposition of this size takes about a second
SMOOTHINGS = np.logspace(-4, 2, 25)
EXPONENTS = (1.0, 1.75)  # of the distance: 1 suits rough targets, 1.75 smooth ones
ROUGH_ROWS = 400  # enough for a first smoothing, and to average gradients over
BLURRED = 1.25  # a target's squared error over what less smoothing would give it
DAMPING = 0.75  # weights and gradients feed each other, and undamped they overshoot
FILLING_SMOOTHING = 0.01
N_FOLDS = 5
MAX_ROUNDS = 4
LEAST_WEIGHT = 1e-3  # so that rows which differ only in an ignored input stay apart


class Given(NamedTuple):
    """None stands for a value that is still to be chosen."""

    weights: Floats | None = None  # per column of X
    exponent: float | None = None
    smoothing: float | None = None  # γ, in the units of the weighted and raised distances


class Tuned(NamedTuple):
    untuned: TrainingSet
    training: TrainingSet  # with the learnt distance and the smoothing
    importances: Floats  # per column of X, as shares
    blurred: Ints  # the columns of Y that would do much better with less smoothing


class _Sample(NamedTuple):
    """Distinct training rows. Repeats are one row, or each would vouch for the other."""

    X: Floats  # features
    Y: Floats
    counts: Ints  # of observations: a copy of a row with its targets is not another one
    n_rows: Ints

    @classmethod
    def draw(cls, training: TrainingSet) -> "_Sample":
        rows = training.ranges.sample()
        X, Y = training.features(training.X[rows]), floats(training.Y[rows])
        group = repeated_rows(X, Y)
        _, firsts, n_rows = np.unique(group, return_index=True, return_counts=True)
        counts = n_rows
        if len(firsts) < len(X):
            observations = np.unique(np.c_[group, np.nan_to_num(Y).astype(np.float32)], axis=0)
            counts = np.bincount(observations[:, 0].astype(np.intp))
        distinct = cls(X[firsts], group_means(Y, group), counts, n_rows)
        return distinct.select(column_ranges(distinct.X).sample(TUNING_ROWS))

    def select(self, rows: slice | np.ndarray) -> "_Sample":
        return _Sample(self.X[rows], self.Y[rows], self.counts[rows], self.n_rows[rows])


class _Model:
    """The smoothed model of a sample."""

    def __init__(self, training: TrainingSet, distance: Distance, sample: _Sample) -> None:
        self.training, self.distance, self.sample = training, distance, sample
        self.points = distance.embed(sample.X)
        self.distances = distance.pairwise(self.points, self.points)
        np.fill_diagonal(self.distances, 0)
        self.unit = float(self.distances.mean()) or 1.0

    def of_rows(self, rows: slice | np.ndarray) -> "_Model":
        return _Model(self.training, self.distance, self.sample.select(rows))

    def with_distance(self, distance: Distance) -> "_Model":
        return _Model(self.training, distance, self.sample)

    def inverse(self, share: float) -> Inverse:
        matrix = DistanceMatrix(self.distance, self.points, 1, merge=False)
        return invert(matrix, share * self.unit / self.sample.counts)

    def complete_targets(self) -> None:
        """Fill any gaps from the neighbouring rows, since a mean there would pass for noise."""
        Y = self.sample.Y
        if np.isnan(Y).any():
            Y = fill_with_predictions(Y, self.inverse(FILLING_SMOOTHING))
        self.sample = self.sample._replace(Y=(Y - Y[0]) / (np.ptp(Y, axis=0).max() or 1))

    def scores(self, smoothing: float | None) -> tuple[float, float, Ints]:
        """The least leave-one-out error, its smoothing as a share, and the targets it blurs."""
        shares = SMOOTHINGS if smoothing is None else np.array([smoothing / self.unit])
        Y, counts = self.sample.Y, self.sample.counts
        errors = leave_one_out_errors(self.distances / self.unit, Y, counts, shares)
        best = errors.sum(axis=1).argmin()
        blurred = np.flatnonzero(errors[best] > BLURRED * errors[: best + 1].min(axis=0) + 1e-20)
        return errors[best].sum(), shares[best], blurred

    def fit(self, share: float) -> "_Model":
        self.coefficients = self.inverse(share).fold(self.sample.Y.copy())
        return self

    def squared_errors(self, other: _Sample) -> Floats:
        X, Y = other.X, other.Y
        predicted = self.coefficients(self.distance.pairwise(self.points, self.distance.embed(X)))
        return ((predicted.T - Y) ** 2).sum(axis=1)

    def sensitivities(self) -> Floats:
        """The size of the gradient along each unweighted input, over some rows and all targets.

        With R = 1 / D and coefficients a, the gradient at row i is Σ_k R_ik a_k (x_i − x_k). Its
        sum of squares is a quadratic form in an input's column, the same form for every input.
        """
        a = self.coefficients.matrix.T * self.unit  # in mean distances, so that nothing overflows
        x = np.nan_to_num(self.points[:, : self.sample.X.shape[1]])
        x = (x - x.mean(axis=0)) / self.unit
        at = slice(None, None, -(-len(x) // ROUGH_ROWS))
        near = self.distances[at] / self.unit
        R = (near > 1e-5) / np.maximum(near, 1e-5)  # a cone's tip has none
        s, form = R @ a, R.T @ R
        form *= a @ a.T
        form[at] -= R * (2 * s @ a.T)
        np.einsum("ii->i", form)[at] += (s * s).sum(axis=1)
        return np.sqrt(np.maximum((x * (form @ x)).sum(axis=0), 0)) * self.distance.weights

    def reweighted(self) -> "_Model":
        slopes = np.sqrt(self._input_means(self.sensitivities() ** 2)) ** DAMPING
        if not slopes.any():
            return self
        weights = np.maximum(slopes / np.sqrt((slopes**2).mean()), LEAST_WEIGHT)
        # These rows say nothing about an input that does not vary among them, such as a rare flag.
        X, part = self.sample.X, self.training.settings.distance
        varying = self._input_means(column_ranges(X).varying) > 0
        weights = np.where(varying, weights, self.distance.weights)
        return self.with_distance(self.distance.reweighted(weights, part, X))

    def _input_means(self, values: np.ndarray) -> Floats:
        """An input's features, such as its levels, share one weight."""
        inputs = self.training.features.inputs
        return np.bincount(inputs, values)[inputs] / np.bincount(inputs)[inputs]


def leave_one_out_errors(distances: Floats, Y: Floats, counts: Ints, smoothings: Floats) -> Floats:
    """The mean squared leave-one-out error by γ and target, from one eigendecomposition.

    Row i is smoothed by γ / counts[i], which is γ once everything is scaled by √counts.
    """
    n, means, roots = len(Y), distances @ (counts / counts.sum()), np.sqrt(counts)[:, None]
    # The constant vector is the intercept's. Give it an eigenvalue above the rest, and drop it.
    kernel = means + means[:, None] - distances + 2 * (distances.max() or 1.0)
    kernel *= roots
    kernel *= roots.T
    values, vectors = np.linalg.eigh(kernel)
    values, vectors = values[:-1], vectors[:, :-1]
    shrink = 1 / (values[:, None] + smoothings)
    projected, diagonals = vectors.T @ (roots * Y), roots * ((vectors * vectors) @ shrink)
    errors = np.empty((len(smoothings), Y.shape[1]))
    for targets in blocks(Y.shape[1], 16):
        shrunk = shrink[:, :, None] * projected[:, None, targets]
        residuals = (vectors @ shrunk.reshape(n - 1, -1)).reshape(n, len(smoothings), -1)
        errors[:, targets] = ((residuals / diagonals[:, :, None]) ** 2).mean(axis=0)
    return errors


def tune(training: TrainingSet, given: Given) -> Tuned:
    """Choose what is not given. The targets may be any numbers, such as one-hot classes."""
    sample, inputs, distance = _Sample.draw(training), training.features.inputs, training.distance
    X = sample.X
    if given.weights is not None:
        distance = distance.reweighted(given.weights[inputs], training.settings.distance, X)
    importances = np.zeros(training.X.shape[1])
    if len(X) < 3 or not len(inputs):
        distance, smoothing = distance.raised(given.exponent or 1.0), given.smoothing or 1e-12
        tuned = replace(training, distance=distance, smoothing=smoothing)
        return Tuned(training, tuned, importances, np.arange(0))
    n_threads = training.settings.n_threads if len(X) > 150 else 1
    with blas_threads(1):
        model = _Model(training, distance, sample)
        model.complete_targets()
        every = -(-len(X) // ROUGH_ROWS)  # the weights need only a rough smoothing
        share = model.of_rows(slice(None, None, every)).scores(given.smoothing)[1]
        if given.weights is None:
            for _ in range(_helpful_rounds(model, share, n_threads)):
                model = model.fit(share).reweighted()

        def candidate(exponent: float) -> tuple[float, float, float, Ints]:
            distance = model.distance.raised(exponent)
            raised = model if exponent == 1 else model.with_distance(distance)
            error, share, blurred = raised.scores(given.smoothing)
            return error, exponent, share * raised.unit, blurred

        exponents = [given.exponent] if given.exponent else EXPONENTS
        _, exponent, smoothing, blurred = min(map_blocks(candidate, exponents, n_threads))
        effects = model.fit(share).sensitivities() * np.nanstd(X, axis=0)
    importances = np.sqrt(np.bincount(inputs, effects**2, len(importances)))
    smoothing *= sample.n_rows.sum() / sample.counts.sum()  # the fit counts copies too
    distance, smoothing = model.distance.raised(exponent), float(given.smoothing or smoothing)
    tuned = replace(training, distance=distance, smoothing=smoothing)
    return Tuned(training, tuned, importances / (importances.sum() or 1), blurred)


def _helpful_rounds(model: _Model, share: float, n_threads: int) -> int:
    """How many rounds of reweighting lower the error on rows that the weights have not seen.

    The leave-one-out error cannot say: every row has shaped the weights. So they are learnt afresh
    in each fold. Every round must gain 1 %, and the first also half a standard error.
    """
    n = len(model.points)
    if len(set(model.training.features.inputs)) < 2 or n < 4 * N_FOLDS:
        return 0
    held_out = np.random.default_rng(0).permutation(n) % N_FOLDS == np.arange(N_FOLDS)[:, None]
    models: dict[int, _Model] = {}

    def advance(k: int) -> Floats:
        test = held_out[k]
        models[k] = models[k].reweighted() if k in models else model.of_rows(~test)
        return models[k].fit(share).squared_errors(model.sample.select(test))

    errors = np.concatenate(map_blocks(advance, range(N_FOLDS), n_threads))
    for rounds in range(MAX_ROUNDS):
        previous, errors = errors, np.concatenate(map_blocks(advance, range(N_FOLDS), n_threads))
        gain = previous - errors
        noise = 0 if rounds else gain.std() / np.sqrt(len(gain)) / 2
        if gain.mean() <= max(noise, 0.01 * previous.mean()):
            return rounds
    return MAX_ROUNDS
