"""Pairings on the same problems and one objective, each scored against its yardstick."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from mlm_numba.arrays import Bools, Floats
from mlm_numba.parts import Part
from mlm_numba.registry import INITIALIZERS, listed
from mlm_numba.runtime.clock import seconds
from mlm_numba.solving import status
from mlm_numba.solving.method import GIVEN_START, Starts
from mlm_numba.solving.results import Result
from mlm_numba.solving.traces import Traced

TIMED_POINTS = 2_000  # fewer are repeated, so that the cost of a call does not pass for solving
POLISH: dict[str, Any] = {"tol": 1e-7, "max_iter": 1000}
NO_BASIN = (status.SADDLE, status.SINGULAR, status.NON_FINITE)


@dataclass(eq=False)
class Race:
    """`solve` is a model's `solve_distances`, or `multilaterate` with its references."""

    solve: Callable[..., Result]
    distances: Floats
    objective: Part
    weights: Any = None
    inputs: Any = None  # the queries, if `solve` is a model's
    start: Any = None
    stopping: dict[str, Any] = field(default_factory=dict)  # tol, max_iter, gtol and multistart

    @cached_property
    def best(self) -> Result:
        """The global minimum of J, or another objective's best known value."""
        return self._solve("exact" if self.objective.is_j else "best_known")

    @property
    def basin_column(self) -> str:
        """What a table calls the share in the yardstick's basin."""
        return "global_minimum" if self.objective.is_j else "best_known"

    def run(self, solver: Part, initializer: Starts, trace: Traced = False) -> Result:
        arguments = self._arguments(solver, initializer, None)
        return self._solve(
            solver, initializer, trace=trace if solver.is_step else False, **arguments
        )

    def microseconds(self, solver: Part, initializer: Starts) -> float:
        """Per point and all in."""
        rows = timed_rows(len(self.distances), repeat="dense" not in solver.asks_for)
        arguments = self._arguments(solver, initializer, rows) | {"distances": self.distances[rows]}
        return best_microseconds(partial(self._solve, solver, initializer, **arguments)) / len(rows)

    def settle(self, results: Sequence[Result]) -> None:
        """Lower the best known values to any that these have beaten, and tell their traces."""
        if self.objective.is_j:
            return
        best = self.best = self.best.with_arrays(np.copy)
        for result in results:
            better = result.cost < best.cost
            best.y[better], best.cost[better] = result.y[better], result.cost[better]
        for trace in (result.trace for result in results if result.trace is not None):
            trace.least_cost = best.cost[trace.points]

    def in_the_best_basin(self, result: Result) -> Bools:
        """Which answers reach the yardstick, as they are or once damped Newton polishes them."""
        found = result.reached(self.best)
        rows = np.flatnonzero(~found & ~np.isin(result.codes, NO_BASIN))
        if len(rows):
            given = {"distances": self.distances[rows], "weights": self._weights(rows)}
            with warnings.catch_warnings(action="ignore"):  # of answers that had run away
                polished = self._solve("damped_newton", start=result.y[rows], **given, **POLISH)
            found[rows] = polished.reached(self.best.with_arrays(lambda array: array[rows]))
        return found

    def scores(self, result: Result) -> dict[str, float]:
        return {
            "iterations": result.n_iter.mean(),
            "evaluations": result.n_evals.mean(),
            "converged": result.converged.mean(),
            self.basin_column: self.in_the_best_basin(result).mean(),
            "accurate": result.reached(self.best).mean(),
        }

    def _solve(self, solver: Part | str, initializer: Starts = None, **arguments: Any) -> Result:
        arguments = {"distances": self.distances, "weights": self.weights} | arguments
        return self.solve(
            solver=solver, initializer=initializer, objective=self.objective, **arguments
        )

    def _arguments(
        self, solver: Part, initializer: Starts, rows: np.ndarray | None
    ) -> dict[str, Any]:
        """For all rows, or for a selection. A part is given only what it needs, or time is lost."""
        starts = [] if initializer is None else listed(initializer)
        parts = [solver, *(INITIALIZERS.resolve(each) for each in starts)]
        per_row = {"start": self.start} if GIVEN_START in parts else {}
        if self.inputs is not None and any(part.needs_an_estimator for part in parts):
            per_row["inputs"] = self.inputs
        if rows is None:
            return self.stopping | per_row
        per_row = {name: _safe_indexing(values, rows) for name, values in per_row.items()}
        return self.stopping | per_row | {"weights": self._weights(rows)}

    def _weights(self, rows: np.ndarray) -> Any:
        per_query = np.ndim(self.weights) == 2
        return np.asanyarray(self.weights)[rows] if per_query else self.weights


def timed_rows(n: int, repeat: bool = True) -> np.ndarray:
    return np.tile(np.arange(n), -(-TIMED_POINTS // n) if repeat else 1)


def best_microseconds(work: Callable[[], object]) -> float:
    """Of three runs; or of one, if it takes a fifth of a second."""
    return 1e6 * seconds(work, repeats=3, budget=0.2)
