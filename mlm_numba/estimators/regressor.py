"""The Minimal Learning Machine for regression."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from mlm_numba.arrays import Floats, Seed, check_count, draw_seed
from mlm_numba.estimators.base import refuse_overflow
from mlm_numba.estimators.held_readouts import HoldsReadouts
from mlm_numba.features.scaling import Scaling
from mlm_numba.parts import Spec
from mlm_numba.readouts.all_targets import linear_prediction, solve_each_target
from mlm_numba.readouts.output_references import fold_per_target
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime import memory
from mlm_numba.runtime.threads import blocks, map_blocks
from mlm_numba.solving.given import Weights, checked_start
from mlm_numba.solving.method import Method, Starts, choose_method
from mlm_numba.solving.multilateration import Job, solve_distances, solve_rows
from mlm_numba.solving.results import Result
from mlm_numba.solving.traces import Traced, wants_trace


class MLMRegressor(HoldsReadouts):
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
    output_references : None for the published model, or how many values of each target stand in
        for its references under "cubic". With 32, the answers hardly change, and the model is
        small and quick. A joint solver then fits the full model when it is first used.

    Attributes
    ----------
    reference_indices_ : (K,), the rows of X that are references.
    references_ : (K, L), their targets, scaled.
    """

    output_references: int | None = None  # also for a model that was stored without it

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
        output_references: int | None = None,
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
        self.output_references = output_references

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on inputs (N, M) and targets (N,) or (N, L). NaN marks a gap in either.

        X may be an array, a sparse matrix, or a DataFrame with text and categories. A row counts
        as `sample_weight` copies of itself, so 0 leaves it out.
        """
        with self._fitting(X) as table:
            training = self._prepare(table, y, self.alpha, sample_weight)
            if self.output_references is None:
                self._fit_readouts(training.for_joint_readout(), training.split_by_gaps())
            else:
                count = check_count(self.output_references, "output_references", least=2)
                training = training.with_own_table()
                deferred = self._defer_readouts(
                    training.for_joint_readout(), training.split_by_gaps()
                )
                for part in deferred.per_target_sets:
                    self._per_target += fold_per_target(part, count)
        return self

    def _prepare(
        self, X: np.ndarray, y: ArrayLike, alpha: float, sample_weight: ArrayLike | None = None
    ) -> TrainingSet:
        self._method()  # a mistake in it should not wait for `predict`
        training = self._rows_with_targets(X, y, alpha, sample_weight)
        self._seed = training.settings.seed
        return training.with_models_counted()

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
        queries, joint = self._queries(X), self._joint_readout()
        shape = len(queries), len(joint.references.rows)
        memory.require(
            shape[0] * shape[1], "This matrix of distances", "Pass fewer rows at a time."
        )
        delta = np.empty(shape)

        def work(rows: slice) -> None:
            delta[rows] = joint.output_distances(queries[rows])

        parts = blocks(len(queries), joint.block_height())
        map_blocks(work, parts, self._joint_threads(len(queries)))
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
        joint = self._joint_readout()
        return self._in_user_units(solve_distances(joint.frame, distances, joint.weighted(job)))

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
            per_row["inputs"] = X.__getitem__
            if any("linear" in part.asks_for for part in (method.solver, *method.initializers)):
                per_row["linear"] = partial(linear_prediction, self._per_target_readouts(), X)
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

    def _solve(self, X: np.ndarray, job: Job) -> Result:
        if job.method.solver.per_target and job.weights is None:
            readouts, blocking = self._per_target_readouts(), self._per_target_blocks(len(X))
            return self._in_user_units(solve_each_target(readouts, X, job.method, *blocking))
        joint = self._joint_readout()
        # Other objectives cost so much more than δ that threads always pay.
        n_jobs = self._joint_threads(len(X)) if job.method.objective.is_j else self.n_jobs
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
