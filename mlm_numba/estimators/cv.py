"""The MLM for regression, on distances that it learns."""

from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from mlm_numba.arrays import Floats, Seed
from mlm_numba.blending.blend import Blend
from mlm_numba.estimators.base import refuse_overflow
from mlm_numba.estimators.real_targets import warn_of_a_wild_target
from mlm_numba.estimators.regressor import MLMRegressor
from mlm_numba.estimators.tuned import BaseTuned, checked_groups
from mlm_numba.parts import Spec
from mlm_numba.readouts import leave_one_out
from mlm_numba.regression.references import count_references
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime.threads import thread_count
from mlm_numba.solving.method import Method, Starts
from mlm_numba.solving.multilateration import Job
from mlm_numba.solving.results import Result
from mlm_numba.tuning.members import tune
from mlm_numba.tuning.plain import Plain
from mlm_numba.tuning.points import Points
from mlm_numba.tuning.targets_apart import tuned_parts


class MLMRegressorCV(MLMRegressor, BaseTuned):
    """The most accurate MLM: it learns its distance, smooths noisy targets and gives intervals.

    It blends up to four members, each tuned by its leave-one-out error. The plain member has the
    model's own distance, weighted and raised to a power; solvers work on that one. A large table is
    fitted in overlapping leaves, so that every row counts.

    Parameters
    ----------
    smoothing : "auto", or γ > 0 in the units of the scaled, weighted input distances.
    input_weights : "auto", None for equal weights, or a positive weight per input.
    exponent : "auto", or the power in (0, 2) to which input distances are raised.

    If you give any of these, or a distance of your own, the plain member is the only one. The other
    parameters are as in `MLMRegressor`, except that solver="auto" is the blend, for which
    n_references="auto" is every row.

    Attributes
    ----------
    smoothing_, exponent_, input_weights_ : the plain member's, for all targets together.
    target_smoothing_ : (L,), each target's γ under `cubic`.
    feature_importances_ : (M,), the size of the plain member's gradient along each input times
        that input's standard deviation, as shares.
    """

    _blends: list[Blend] = []  # a later one overrides an earlier one's targets; format 1 has none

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

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit on inputs (N, M) and targets (N,) or (N, L). NaN marks a gap in either.

        A row counts as `sample_weight` copies of itself. Rows with one label in `groups` are held
        out together: in tuning, in `predict_loo` and for the intervals.
        """
        with self._fitting(X) as table:
            given = self._given()
            training = self._prepare(table, y, 0.0, sample_weight).with_own_table()
            numbers = checked_groups(groups, len(table), training.rows)
            count_references(training.settings, *training.Y.shape)  # refuse before tuning
            warn_of_a_wild_target(training)
            self._blends, self.target_smoothing_ = [], np.empty(len(training.targets))
            plains: dict[TrainingSet, Plain] = {}
            for part, points, tuned in tuned_parts(training, numbers, given):
                self._blends.append(Blend.fit(part, points, tuned, real=True))
                self.target_smoothing_[part.targets] = tuned.plain.member.smoothing
                plains[part] = tuned.plain
            smoothed = {part: plain.applied_to(part) for part, plain in plains.items()}

            joint = training.for_joint_readout()
            if joint not in plains:  # its targets' gaps were filled
                points = Points.of(joint, numbers)
                plains[joint] = tune(joint, points, given, real=True, plain_only=True).plain
            self._describe(training, plains[joint])
            joint = smoothed.get(joint) or plains[joint].applied_to(joint)
            self._defer_readouts(joint, smoothed.values())
        return self

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """The lower and upper ends, shaped like `predict`, that hold this share of new targets.

        They lie around the blend's prediction, whatever the solver. The first call learns where
        the errors are large, which takes about a third of a fit's time for each target.
        """
        queries, n_threads = self._queries(X), thread_count(self.n_jobs)
        if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
            raise ValueError(
                f"coverage must be a share between 0 and 1, such as 0.9, got {coverage!r}."
            )
        if not self._blends:
            raise ValueError("A model that version 0.1.0 stored has no intervals: fit it again.")
        ends = np.empty((2, len(queries), len(self.target_smoothing_)))
        for blend in self._blends:
            y = refuse_overflow(blend.predict(queries, n_threads))
            widths = refuse_overflow(blend.half_widths(queries, y, float(coverage), n_threads))
            ends[:, :, blend.targets] = y - widths, y + widths
        return self._unscaled(ends[0]), self._unscaled(ends[1])

    def predict_loo(self) -> Floats:
        """Each training row's prediction by the model without that row, its repeats and its group.

        The scaling and the chosen values stay as they are. Those have seen every row, so the
        errors are a little optimistic. Where y had a gap, or the weight was 0, the result is NaN.
        """
        check_is_fitted(self)
        method, n_threads = self._method(warn=False), thread_count(self.n_jobs)
        y = np.full((self._n_rows, self.references_.shape[1]), np.nan)
        if self._is_blend(method):
            for blend in self._blends:
                y[np.ix_(blend.model.training.rows, blend.targets)] = blend.leave_one_out()
        elif self._blends and self._blends[0].points.groups is not None:
            raise ValueError("Only the blend can hold out groups: use solver='auto'.")
        elif method.solver.per_target:
            for readout in self._per_target_readouts():
                answers = leave_one_out.per_target_answers(readout, method, n_threads)
                y[np.ix_(readout.references.rows, readout.targets)] = answers
        else:
            if needy := [part.name for part in method.initializers if part.needs_an_estimator]:
                raise ValueError(f"The initializer {needy[0]!r} has seen the rows to be left out.")
            answers = leave_one_out.joint_answers(
                self._joint_readout(), method, n_threads, self._seed
            )
            y[self.reference_indices_] = answers
        return self._unscaled(y)

    def _is_blend(self, method: Method) -> bool:
        return method.automatic and method.solver.per_target and bool(self._blends)

    def _solve(self, X: np.ndarray, job: Job) -> Result:
        if not self._is_blend(job.method):
            return super()._solve(X, job)
        y = np.empty((len(X), len(self.target_smoothing_)))
        for blend in self._blends:
            y[:, blend.targets] = blend.predict(X, thread_count(self.n_jobs))
        return self._in_user_units(Result.unsolved(y, "blend"))
