"""The Minimal Learning Machine for regression."""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from mlm_numba.arrays import Floats, Seed
from mlm_numba.estimators.base import refuse_overflow
from mlm_numba.estimators.real_targets import BaseRegressor
from mlm_numba.estimators.training import Group, Training
from mlm_numba.parts import Spec
from mlm_numba.reduced import Frame
from mlm_numba.regression.inputs import InputSpace
from mlm_numba.regression.machines import Machine
from mlm_numba.regression.per_target import solve_per_target
from mlm_numba.runtime import memory
from mlm_numba.runtime.threads import blocks, map_blocks, thread_count
from mlm_numba.solving.method import Method, Starts, choose_method, is_step
from mlm_numba.solving.multilateration import solve_distances, solve_rows
from mlm_numba.solving.results import Result
from mlm_numba.solving.traces import Traced, wants_trace


class MLMRegressor(BaseRegressor):
    """Regress output distances on input distances, then recover each output by multilateration.

    Parameters
    ----------
    n_references : a count, a share in (0, 1], or "auto": all rows up to 10,000, else 3,000.
    selector : "maximin", "random", "kmeans", your own, or an array of row indices.
    distance : "euclidean", "esd" or your own. "auto" is "esd", which takes NaN and equals
        "euclidean" where nothing is missing.
    solver : "cubic", a model per target; or jointly "exact", "newton", "damped_newton", "lm",
        "lls", "nearest" or your own. "auto" is "cubic", or "damped_newton" once an initialiser or
        a trace is asked for.
    initializer : "t_mean" (the default), "delta_pm", "delta_pm2", "random", "lls", your own, or a
        list, of which the lowest J starts. Options go in brackets: "t_mean(k=10)".
    alpha : the ridge term added to DxᵀDx. 0 is plain least squares, also on singular data.
    scale : "minmax" scales inputs and targets by the training rows; None leaves them alone.
    tol, max_iter : the stopping rule of the iterative solvers; see `multilaterate`.
    n_jobs : threads; -1 is all cores.
    random_state : seeds the selector and the initialisers.
    verbose : show the progress of a long fit.

    Attributes
    ----------
    reference_indices_ : (K,), the rows of X that are references.
    references_ : (K, L), their targets, scaled.
    """

    _frame: Frame | None  # made at fit only for a joint solver: it costs L³

    def __init__(
        self,
        n_references: int | float | str = "auto",
        selector: Spec | ArrayLike = "maximin",
        distance: Any = "auto",
        solver: Spec = "auto",
        initializer: Starts = None,
        alpha: float = 0.0,
        scale: str | None = "minmax",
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

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit on inputs (N, M) and targets (N,) or (N, L). NaN marks a gap in either."""
        method = self._method(None, None, None, None, False)
        with self._fitting(X) as table:
            self._fit(self._training(table, y, self.alpha), method)
        return self

    def _fit(self, training: Training, method: Method) -> None:
        n_patterns = len(training.patterns())
        training = training.planned(n_fits=n_patterns + (n_patterns > 1))
        space = self._input_space(training.X, training.plan)
        machines = self._machines(training.filled(), space)
        joint = next(machines)
        if n_patterns == 1:
            self._adopt(joint, [joint, *machines])
        else:
            self._adopt(joint, [g for part in training.parts(space) for g in self._machines(*part)])
        if not method.per_target:
            self._frame = self._joint_frame()
        self._seed = training.plan.seed
        self.n_iter_ = 1  # scikit-learn asks for it; the fit is direct, and only solves iterate

    def _machines(self, training: Training, space: InputSpace) -> Iterator[Group[Machine]]:
        """A machine for all these targets, then any that take some of them over under `cubic`."""
        yield training.fit(Machine, space)

    def _adopt(self, joint: Group[Machine], groups: list[Group[Machine]]) -> None:
        self._joint, self._groups = joint, groups
        self._frame = None
        self.references_ = joint.machine.references
        self.reference_indices_ = joint.reference_indices

    def predict(self, X: ArrayLike) -> Floats:
        """Predict (n, L), or (n,) if y was 1-D."""
        queries = self._queries(X)
        method = self._method(None, None, None, None, False, warn=False)
        result = self._solve(queries, method, False)
        refuse_overflow(result.y)
        if is_step(method.solver) and (failed := np.count_nonzero(~result.converged)):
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
    ) -> Result:
        """Predict, with diagnostics. An argument left at None takes the model's setting.

        `trace` is True, or the points to trace, as numbers or a mask.
        """
        method = self._method(solver, initializer, tol, max_iter, trace)
        return self._solve(self._queries(X), method, trace)

    def predict_distances(self, X: ArrayLike) -> Floats:
        """The first stage alone: δ, (n, K), the predicted distances to `references_`."""
        queries, machine = self._queries(X), self._joint.machine
        shape = len(queries), len(self.references_)
        memory.require(
            shape[0] * shape[1], "This matrix of distances", "Pass fewer rows at a time."
        )
        delta = np.empty(shape)

        def work(rows: slice) -> None:
            delta[rows] = machine.output_distances(queries[rows])

        map_blocks(work, blocks(len(queries), machine.block_height), self._threads(queries))
        return delta

    def solve_distances(
        self,
        distances: ArrayLike,
        solver: Spec | None = None,
        initializer: Starts = None,
        tol: float | None = None,
        max_iter: int | None = None,
        trace: Traced = False,
    ) -> Result:
        """The second stage alone, to compare joint solvers on one `predict_distances`."""
        check_is_fitted(self)
        method = self._method(solver, initializer, tol, max_iter, trace)
        result = solve_distances(
            self._joint_frame(), distances, method, trace, self.n_jobs, self._seed
        )
        return self._in_user_units(result)

    def _method(
        self, solver: Spec | None, initializer: Starts, tol: float | None, max_iter: int | None,
        trace: Traced, warn: bool = True,
    ) -> Method:  # fmt: skip
        return choose_method(
            self.solver if solver is None else solver,
            self.initializer if initializer is None else initializer,
            self.tol if tol is None else tol,
            self.max_iter if max_iter is None else max_iter,
            wants_trace(trace),
            default="cubic",
            # The model's own initialiser may go unused under another solver.
            warn=warn and (initializer is not None or solver is None),
        )

    def _threads(self, queries: np.ndarray) -> int:
        return self._joint.machine.threads(len(queries), thread_count(self.n_jobs))

    def _joint_frame(self) -> Frame:
        return self._frame or self._joint.machine.frame()

    def _solve(self, X: np.ndarray, method: Method, trace: Traced) -> Result:
        if method.per_target:
            return self._in_user_units(self._solve_per_target(X, method))
        machine = self._joint.machine
        result = solve_rows(
            self._joint_frame(), lambda rows: machine.output_distances(X[rows]), len(X),
            machine.block_height, method, trace, self._threads(X), self._seed,
        )  # fmt: skip
        return self._in_user_units(result)

    def _solve_per_target(self, X: np.ndarray, method: Method) -> Result:
        n_targets = self.references_.shape[1]
        result = Result.empty(len(X), n_targets, method, per_target=True)

        def work(rows: slice) -> None:
            for group in self._groups:
                weights = group.machine.source_weights(X[rows])
                solve_per_target(group.machine.ladders, weights, result, rows, group.columns)

        map_blocks(work, blocks(len(X), self._joint.machine.block_height), self._threads(X))
        if n_targets == 1:
            for name in ("cost", "n_iter", "codes", "ambiguous"):
                setattr(result, name, getattr(result, name)[:, 0])
        return result

    def _in_user_units(self, result: Result) -> Result:
        result.y = self._unscaled(result.y)
        if result.trace is not None:
            result.trace.to_user_units = self._targets.undo
        return result
