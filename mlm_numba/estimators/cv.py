"""The MLM with smoothing and input weights that it chooses itself."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from mlm_numba.arrays import Floats, Seed, floats
from mlm_numba.estimators.regressor import MLMRegressor
from mlm_numba.parts import Spec
from mlm_numba.readouts import leave_one_out
from mlm_numba.regression.references import count_references
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime.threads import thread_count
from mlm_numba.solving.method import Starts
from mlm_numba.tuning import Given, Tuned, tune

MOST_MODELS = 3  # for the same rows; each takes the time and memory of a fit


class MLMRegressorCV(MLMRegressor):
    """The most accurate MLM: it smooths noisy targets and plays down irrelevant inputs.

    Smoothing and the distance's exponent are chosen by the closed-form leave-one-out error. Each
    input is weighted by the size of the model's own gradient along it, if that helps on held-out
    rows. All are chosen on about 2,000 rows at most.

    The targets share these choices. Under `cubic`, those with many gaps, and those that
    want much less smoothing than the rest, get their own.

    Parameters
    ----------
    smoothing : "auto", or γ > 0 in the units of the scaled, weighted input distances.
    input_weights : "auto", None for equal weights, or a positive weight per input.
    exponent : the power in (0, 2) to which input distances are raised. "auto" is 1 or 1.75.

    The others are those of `MLMRegressor`.

    Attributes
    ----------
    smoothing_, exponent_ : the shared values.
    target_smoothing_ : (L,), each target's γ under `cubic`.
    input_weights_ : (M,), the shared weights; all 1 where learning them did not help.
    feature_importances_ : (M,), the gradient's size along each input times that input's standard
        deviation, as shares.
    """

    def __init__(
        self,
        n_references: int | float | str = "auto",
        selector: Spec | ArrayLike = "auto",
        distance: Any = "auto",
        solver: Spec = "auto",
        initializer: Starts = None,
        smoothing: float | str = "auto",
        input_weights: ArrayLike | str | None = "auto",
        exponent: float | str = "auto",
        scale: str | None = "auto",
        tol: float = 1e-4,
        max_iter: int = 400,
        n_jobs: int | None = -1,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_references = n_references
        self.selector = selector
        self.distance = distance
        self.solver = solver
        self.initializer = initializer
        self.smoothing = smoothing
        self.input_weights = input_weights
        self.exponent = exponent
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit on inputs (N, M) and targets (N,) or (N, L). NaN marks a gap in either."""
        with self._fitting(X) as table:
            training = self._prepare(table, y, alpha=0.0)
            given = Given(
                self._given_weights(), self._given("exponent", 2), self._given("smoothing")
            )
            count_references(training.settings, *training.Y.shape)  # refuse before tuning
            shared = tune(training.for_joint_readout(), given)
            self._describe(shared)
            each = (
                shared if part is training else tune(part, given)
                for part in training.split_by_gaps()
            )
            per_target = (part for tuned in each for part in self._with_sharper(tuned, given))
            self._fit_readouts(shared.training, per_target)
        return self

    def _with_sharper(self, tuned: Tuned, given: Given) -> Iterator[TrainingSet]:
        """Targets that the smoothing would blur are tuned again, without the noisy ones."""
        for n_models in range(1, MOST_MODELS + 1):
            self.target_smoothing_[tuned.training.targets] = tuned.training.smoothing
            yield tuned.training
            if not len(tuned.blurred) or n_models == MOST_MODELS:
                return
            tuned = tune(tuned.untuned.of_targets(tuned.blurred), given)

    def _describe(self, shared: Tuned) -> None:
        training = shared.training
        self.smoothing_, self.exponent_ = training.smoothing, training.distance.exponent
        self.input_weights_ = np.ones(self.n_features_in_)
        self.input_weights_[training.features.inputs] = training.distance.weights
        self.feature_importances_ = shared.importances
        self.target_smoothing_ = np.empty(len(training.targets))

    def predict_loo(self) -> Floats:
        """Each training row's prediction by the model without that row and its repeats.

        The scaling and the chosen values stay as they are. Learnt weights have seen every row,
        so with them the errors are optimistic. Where y had a gap, the result is NaN.
        """
        check_is_fitted(self)
        method, n_threads = self._method(warn=False), thread_count(self.n_jobs)
        y = np.full((self._n_rows, self.references_.shape[1]), np.nan)
        if method.solver.per_target:
            for readout in self._per_target:
                answers = leave_one_out.per_target_answers(readout, method, n_threads)
                y[np.ix_(readout.references.rows, readout.targets)] = answers
        else:
            if needy := [part.name for part in method.initializers if part.needs_an_estimator]:
                raise ValueError(f"The initializer {needy[0]!r} has seen the rows to be left out.")
            answers = leave_one_out.joint_answers(self._joint, method, n_threads, self._seed)
            y[self.reference_indices_] = answers
        return self._unscaled(y)

    def _given(self, name: str, limit: float = np.inf) -> float | None:
        value = getattr(self, name)
        if isinstance(value, str) and value == "auto":
            return None
        if not isinstance(value, Real) or not 0 < float(value) < limit:
            raise ValueError(f"{name} must be 'auto' or a number in (0, {limit}), got {value!r}.")
        return float(value)

    def _given_weights(self) -> Floats | None:
        given, size = self.input_weights, self.n_features_in_
        if isinstance(given, str) and given == "auto":
            return None
        weights = np.ones(size) if given is None else np.asarray(given)
        numbers = weights.shape == (size,) and weights.dtype.kind in "fiu"
        if not (numbers and 0 < weights.min() <= weights.max() < np.inf):
            raise ValueError(f"input_weights must be 'auto', None or {size} positive numbers.")
        return floats(weights)
