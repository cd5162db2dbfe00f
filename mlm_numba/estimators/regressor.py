"""The Minimal Learning Machine for regression."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from mlm_numba.arrays import Floats, Seed, draw_seed
from mlm_numba.estimators.base import refuse_overflow
from mlm_numba.estimators.real_targets import BaseRegressor
from mlm_numba.features.scaling import Scaling
from mlm_numba.parts import Spec
from mlm_numba.readouts.all_targets import linear_prediction, solve_each_target
from mlm_numba.readouts.examples import Examples
from mlm_numba.readouts.fitting import fit_readouts
from mlm_numba.readouts.joint import JointReadout
from mlm_numba.readouts.per_target import PerTargetReadout
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime import memory
from mlm_numba.runtime.threads import blocks, map_blocks, thread_count
from mlm_numba.solving.given import Weights, checked_start
from mlm_numba.solving.method import Method, Starts, choose_method
from mlm_numba.solving.multilateration import Job, solve_distances, solve_rows
from mlm_numba.solving.results import Result
from mlm_numba.solving.traces import Traced, wants_trace


class MLMRegressor(BaseRegressor):
    """Regress output distances on input distances, then recover each output by multilateration.

    Parameters
    ----------
    n_references : a count, a share in (0, 1], or "auto": all rows up to 10,000, else 3,000.
    selector : "maximin", "random", "kmeans", your own, or an array of row indices. "auto" takes
        half by maximin and half from dense regions.
    distance : "euclidean", your own, or "esd", which takes NaN and equals "euclidean" where nothing
        is missing. "auto" is "esd", with a 0/1 input for each column whose gaps carry information.
    solver : "cubic", a model per target; or jointly "exact", "newton", "damped_newton", "lm",
        "bfgs", "dogleg", "lls", "nearest" or your own. "auto" is "cubic", or "damped_newton" once
        an initialiser or a trace is asked for.
    initializer : "t_mean" (the default), "delta_pm", "delta_pm2", "random", "lls", "extreme", your
        own, or a list, of which the lowest J starts. Options go in brackets: "t_mean(k=10)".
    alpha : the ridge term added to DxᵀDx. 0 is plain least squares, also on singular data.
    scale : "minmax" scales inputs and targets by the training rows; None leaves them alone.
        "auto" is "minmax", except that wild inputs are left out of the range and squashed.
    tol, max_iter : the stopping rule of the iterative solvers; see `multilaterate`.
    n_jobs : threads; -1 is all cores.
    random_state : seeds the selector and the initialisers.
    verbose : show the progress of a long fit.

    Attributes
    ----------
    reference_indices_ : (K,), the rows of X that are references.
    references_ : (K, L), their targets, scaled.
    """

    def __init__(
        self,
        n_references: int | float | str = "auto",
        selector: Spec | ArrayLike = "auto",
        distance: Any = "auto",
        solver: Spec = "auto",
        initializer: Starts = None,
        alpha: float = 0.0,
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
        self.alpha = alpha
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on inputs (N, M) and targets (N,) or (N, L). NaN marks a gap in either.

        X may be an array, a sparse matrix, or a DataFrame with text and categories. A row counts
        as `sample_weight` copies of itself, so 0 leaves it out.
        """
        with self._fitting(X) as table:
            training = self._prepare(table, y, self.alpha, sample_weight)
            self._fit_readouts(training.for_joint_readout(), training.split_by_gaps())
        return self

    def _prepare(
        self, X: np.ndarray, y: ArrayLike, alpha: float, sample_weight: ArrayLike | None = None
    ) -> TrainingSet:
        self._method()  # a mistake in it should not wait for `predict`
        training = self._rows_with_targets(X, y, alpha, sample_weight)
        self._seed = training.settings.seed
        return replace(training, settings=replace(training.settings, n_models=training.n_models()))

    def _fit_readouts(self, joint: TrainingSet, per_target: Iterable[TrainingSet]) -> None:
        """A target that is in several of the sets `per_target` is predicted by the last."""
        shared = fit_readouts(joint)
        fitted = (shared if part is joint else fit_readouts(part) for part in per_target)
        self._adopt(shared.joint, [readout for each in fitted for readout in each.per_target])
        self._examples = Examples.of(joint, self.reference_indices_)

    def _adopt(self, joint: JointReadout, per_target: list[PerTargetReadout]) -> None:
        self._joint, self._per_target = joint, per_target
        self.references_, self.reference_indices_ = joint.references.values, joint.references.rows
        self.n_iter_ = 1  # scikit-learn asks for it; the fit is direct, and only solves iterate

    def predict(self, X: ArrayLike) -> Floats:
        """Predict (n, L), or (n,) if y was 1-D."""
        queries = self._queries(X)
        method = self._method(warn=False)
        result = self._solve(queries, self._job(method, len(queries), queries))
        refuse_overflow(result.y)
        if method.solver.is_step and (failed := np.count_nonzero(~result.converged)):
            warnings.warn(
                f"{result.label} did not reach a minimum for {failed} of {len(queries)} rows. "
                "solve(X).status says why; solver='exact' always does.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return result.y

    def solve(
        self,
        X: ArrayLike,
        solver: Spec | None = None,
        initializer: Starts = None,
        tol: float | None = None,
        max_iter: int | None = None,
        trace: Traced = False,
        *,
        objective: Spec = "squared",
        weights: Weights = None,
        start: ArrayLike | None = None,
        multistart: bool = False,
        gtol: float | None = None,
        random_state: Seed = None,
    ) -> Result:
        """Predict, with diagnostics. An argument left at None takes the model's setting.

        The arguments are those of `multilaterate`. `start` is in your units, and `weights`, `gtol`
        and an objective's options in scaled ones. Any of them makes "auto" a joint solver.
        `weights` replace those that the references have from `sample_weight`.
        """
        queries = self._queries(X)
        method = self._method(
            solver, initializer, tol, max_iter, trace, objective, weights,
            has_start=start is not None, gtol=gtol, multistart=multistart,
        )  # fmt: skip
        return self._solve(
            queries, self._job(method, len(queries), queries, weights, trace, start, random_state)
        )

    def predict_distances(self, X: ArrayLike) -> Floats:
        """The first stage alone: δ, (n, K), the predicted distances to `references_`."""
        queries, joint = self._queries(X), self._joint
        shape = len(queries), len(self.references_)
        memory.require(
            shape[0] * shape[1], "This matrix of distances", "Pass fewer rows at a time."
        )
        delta = np.empty(shape)

        def work(rows: slice) -> None:
            delta[rows] = joint.output_distances(queries[rows])

        map_blocks(work, blocks(len(queries), joint.block_height()), self._threads(queries))
        return delta

    def solve_distances(
        self,
        distances: ArrayLike,
        solver: Spec | None = None,
        initializer: Starts = None,
        tol: float | None = None,
        max_iter: int | None = None,
        trace: Traced = False,
        *,
        objective: Spec = "squared",
        weights: Weights = None,
        start: ArrayLike | None = None,
        multistart: bool = False,
        gtol: float | None = None,
        random_state: Seed = None,
        inputs: ArrayLike | None = None,
    ) -> Result:
        """The second stage alone, to compare joint solvers on one `predict_distances`.

        `inputs` are the queries behind the distances, for initialisers that ask about them.
        """
        check_is_fitted(self)
        method = self._method(
            solver, initializer, tol, max_iter, trace, objective, weights,
            has_start=start is not None, gtol=gtol, multistart=multistart,
        )  # fmt: skip
        queries, n = None if inputs is None else self._queries(inputs), len(np.asarray(distances))
        if queries is not None and len(queries) != n:
            raise ValueError(f"inputs has {len(queries)} rows, but distances has {n}.")
        job = self._job(method, n, queries, weights, trace, start, random_state)
        return self._in_user_units(
            solve_distances(self._joint.frame, distances, self._joint.weighted(job))
        )

    def _job(
        self,
        method: Method,
        n: int,
        X: np.ndarray | None,
        weights: Weights = None,
        trace: Traced = False,
        start: ArrayLike | None = None,
        random_state: Seed = None,
    ) -> Job:
        if any(part.learns for part in method.initializers):
            fitted = (self._examples.fitted(p) if p.learns else p for p in method.initializers)
            method = method._replace(initializers=tuple(fitted))
        if start is not None:
            start = self._targets.apply(checked_start(start, n, self.references_.shape[1]))
        per_row: dict[str, Any] = {}
        if X is not None:
            per_row = {
                "inputs": X.__getitem__,
                "linear": partial(linear_prediction, self._per_target, X),
            }
        seed = self._seed if random_state is None else draw_seed(random_state)
        return Job(method, weights, trace, self.n_jobs, seed, start, per_row)

    def _method(
        self,
        solver: Spec | None = None,
        initializer: Starts = None,
        tol: float | None = None,
        max_iter: int | None = None,
        trace: Traced = False,
        objective: Spec = "squared",
        weights: Weights = None,
        warn: bool = True,
        **iterating: Any,
    ) -> Method:
        return choose_method(
            self._asked_for("solver", solver),
            # A start replaces the model's own initialiser.
            None
            if initializer is None and iterating.get("has_start")
            else self._asked_for("initializer", initializer),
            self.tol if tol is None else tol,
            self.max_iter if max_iter is None else max_iter,
            wants_trace(trace),
            default="cubic" if weights is None else "exact",
            objective=objective,
            # The model's own initialiser may go unused under another solver.
            warn=warn and (initializer is not None or solver is None),
            **iterating,
        )

    def _threads(self, queries: np.ndarray) -> int:
        return thread_count(self.n_jobs) if self._joint.is_worth_threads(len(queries)) else 1

    def _solve(self, X: np.ndarray, job: Job) -> Result:
        joint = self._joint
        if job.method.solver.per_target and job.weights is None:
            blocking = joint.block_height(), self._threads(X)
            return self._in_user_units(
                solve_each_target(self._per_target, X, job.method, *blocking)
            )
        # Other objectives cost so much more than δ that threads always pay.
        n_jobs = self._threads(X) if job.method.objective.is_j else self.n_jobs
        result = solve_rows(
            joint.frame, lambda rows: joint.output_distances(X[rows]), len(X),
            joint.block_height(), joint.weighted(job)._replace(n_jobs=n_jobs),
        )  # fmt: skip
        return self._in_user_units(result)

    def _in_user_units(self, result: Result) -> Result:
        for each in result, *result.ends:
            each.y = self._unscaled(each.y)
            each.find_eigenvalues = partial(_from_user_units, self._targets, each.find_eigenvalues)
        if result.trace is not None:
            result.trace.to_user_units = self._targets.undo
        return result


def _from_user_units(targets: Scaling, find_eigenvalues: Any, result: Result) -> Floats:
    y = targets.apply(result.y.reshape(len(result.y), len(targets.span)))
    return find_eigenvalues(replace(result, y=y))
