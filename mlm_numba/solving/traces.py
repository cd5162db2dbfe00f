"""Every iterate of the traced points, as a table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mlm_numba.arrays import Bools, Floats, Ints
from mlm_numba.dense.problem import DenseProblem
from mlm_numba.parts import Part
from mlm_numba.reduced import Problem
from mlm_numba.runtime import memory
from mlm_numba.solvers.exact import global_minimum
from mlm_numba.solving.best_known import lowest_end
from mlm_numba.solving.driver import LOG_FIELDS, N_FIELDS, TRACE_REMEDY

if TYPE_CHECKING:
    import pandas as pd

Traced = bool | ArrayLike | None


@dataclass(repr=False, eq=False)
class Trace:
    """The iterations of the traced points. `to_frame` gives them as a table.

    It keeps each point's problem, so that the objective can be evaluated anywhere afterwards.
    """

    points: Ints  # the traced rows of the queries, ascending
    problem: Problem | DenseProblem  # a query per traced point
    log: Floats  # the driver's, with `query` counting the traced points
    solver: Part
    tol: float
    max_iter: int
    gtol: float
    n_queries: int
    to_user_units: Callable[[Floats], Floats] = np.asarray
    truth: Floats | None = None  # every query's true answer, in the user's units, if it is known

    def to_frame(self, truth: ArrayLike | None = None) -> pd.DataFrame:
        """A row per point and iteration, where 0 is the start.

        `cost` is the objective, and `gap` its excess over J's global minimum, or over another
        objective's best known value. `step_norm`, `damping` and `accepted` describe the step that
        led to the row; after a rejected one the iterate is unchanged. The iterate `y0`, `y1`, ...
        is in the user's units, and the rest in scaled ones. With the true answers of all the
        queries, `error` is the iterate's root-mean-square error over the targets.
        """
        import pandas as pd

        frame, fields = self.problem.frame, dict(zip(LOG_FIELDS, self.log.T, strict=False))
        query, z = fields["query"].astype(np.intp), self.iterates
        is_last = np.diff(query, append=len(self.points)) > 0
        gap, least = self.gap(z, query), self.least_cost
        slope_unit = 1 if isinstance(self.problem, DenseProblem) else 4 * frame.cost_unit
        columns = {
            "point": self.points[query],
            "iteration": fields["iteration"].astype(np.intp),
            "n_evals": fields["n_evals"].astype(np.intp),
            "cost": least[query] + gap,
            "gap": np.maximum(gap, 0),
            "grad_norm": fields["grad_norm"] * (slope_unit / frame.unit),
            "step_norm": fields["step_norm"] * frame.unit,
            "damping": fields["damping"],
            "accepted": fields["accepted"].astype(bool),
            "distance_to_end": np.linalg.norm(z - z[is_last][query], axis=1) * frame.unit,
        }
        columns |= dict(
            zip(self.solver.columns, self.log[:, N_FIELDS + z.shape[1] :].T, strict=True)
        )
        iterates = self.to_user_units(frame.from_reduced(z))
        if (truth := self.truth if truth is None else truth) is not None:
            errors = iterates - self._checked(truth)[columns["point"]]
            columns["error"] = np.sqrt(np.ma.masked_invalid(errors**2).mean(axis=1).filled(np.nan))
        return pd.DataFrame(columns | {f"y{j}": y for j, y in enumerate(iterates.T)})

    def rmse(self, truth: ArrayLike | None = None) -> pd.Series:
        """The RMSE that the traced points would have had with each `max_iter`, from 0 up."""
        if truth is None and self.truth is None:
            raise ValueError("Give the true answers, as in trace.rmse(y).")
        errors = self.to_frame(truth).pivot(index="iteration", columns="point", values="error")
        return ((errors.ffill() ** 2).mean(axis=1) ** 0.5).rename("rmse")

    def _checked(self, truth: ArrayLike) -> Floats:
        y, n_targets = np.asarray(truth, np.float64), len(self.problem.frame.centre)
        y = y[:, None] if y.ndim == 1 else y
        if y.shape != (self.n_queries, n_targets):
            raise ValueError(
                f"The true answers have shape {np.shape(truth)}, but there are {self.n_queries} "
                f"queries and {n_targets} targets."
            )
        return y

    @property
    def iterates(self) -> Floats:
        """z, for each row of the log."""
        return self.log[:, N_FIELDS : N_FIELDS + self.problem.frame.u.shape[1]]

    @property
    def objective(self) -> str:
        return self.problem.objective.name if isinstance(self.problem, DenseProblem) else "squared"

    @cached_property
    def best(self) -> Floats:
        """Each traced point's global minimum of J, or best known point, in reduced coordinates."""
        problem = self.problem
        if not isinstance(problem, DenseProblem):
            return global_minimum(problem).z
        if problem.objective.is_j:
            y = problem.reduced.frame.from_reduced(global_minimum(problem.reduced).z)
            return problem.frame.to_reduced(y)
        ends = self.iterates[np.diff(self.log[:, 0], append=np.inf) > 0]
        found = lowest_end(problem)
        return np.where((problem.costs(ends) < problem.costs(found))[:, None], ends, found)

    @cached_property
    def least_cost(self) -> Floats:
        """The objective at `best`."""
        if isinstance(self.problem, DenseProblem):
            return self.problem.costs(self.best)
        (frame, c, b, variance), z = self.problem, self.best
        reduced = ((z * z).sum(axis=1) + c) ** 2 + 4 * ((frame.eigenvalues * z - b) * z).sum(axis=1)
        return np.maximum(reduced + variance, 0) * frame.cost_unit

    def gap(self, z: Floats, query: Ints | int) -> Floats:
        """The objective at z, (..., R), less `least_cost`.

        For unweighted J this is a sum of squares, which stays accurate down to the last iterate.
        """
        if isinstance(self.problem, DenseProblem):
            each = np.broadcast_to(query, z.shape[:-1]).flatten()
            costs = self.problem.costs(z.reshape(len(each), z.shape[-1]), each)
            return (costs - self.least_cost[each]).reshape(z.shape[:-1])
        frame, best = self.problem.frame, self.best
        mu = (best * best).sum(axis=1) + self.problem.c
        curvature = np.maximum(mu[:, None] + 2 * frame.eigenvalues, 0)[query]
        error = z - best[query]
        growth = (error * (z + best[query])).sum(axis=-1)
        return (growth**2 + 2 * (curvature * error**2).sum(axis=-1)) * frame.cost_unit

    def query_of(self, point: int) -> int:
        """The position of `point` among the traced ones."""
        if point not in self.points:
            raise ValueError(f"Point {point} was not traced: solve again with trace=[{point}].")
        return int(np.searchsorted(self.points, point))

    def path(self, point: int) -> Floats:
        """The iterates of one point, in reduced coordinates."""
        return self.iterates[self.log[:, 0] == self.query_of(point)]

    def __repr__(self) -> str:
        return f"Trace of {len(self.points):,} points in {len(self.log):,} rows: see .to_frame()"


def wants_trace(trace: Traced) -> bool:
    return trace is not None and trace is not False and trace is not np.False_


def traced_mask(trace: Traced, n: int, n_targets: int, n_distances: int) -> Bools:
    """Read `trace` as all points, a mask or point numbers. Each keeps `n_distances` numbers."""
    chosen = np.asarray(trace)
    mask = np.zeros(n, bool)
    if chosen.dtype == bool and chosen.shape in ((), (n,)):
        mask[:] = chosen
    elif not chosen.size or (chosen.dtype.kind in "iu" and -n <= chosen.min() <= chosen.max() < n):
        mask[chosen.astype(np.intp)] = True
    else:
        raise ValueError(f"trace must be True, a mask of length {n} or point numbers below {n}.")
    # Eight rows a point is typical, and joining the blocks holds them twice.
    per_point = 16 * (N_FIELDS + n_targets) + 4 * n_distances
    memory.require(mask.sum() * per_point, "The trace", TRACE_REMEDY)
    return mask


def join_blocks(
    pieces: list[tuple[Any, Floats]], n_columns: int
) -> tuple[Problem | DenseProblem, Floats]:
    """Chain the traced problems and the logs of consecutive blocks."""
    problems, logs = zip(*pieces, strict=True)
    problem = problems[0]
    if isinstance(problem, DenseProblem):
        weights = [np.broadcast_to(each.weights, each.distances.shape) for each in problems]
        distances = np.concatenate([each.distances for each in problems])
        problem = replace(problem, distances=distances, weights=np.concatenate(weights))
    else:
        frames, *parts = zip(*problems, strict=True)
        problem = Problem(frames[0], *map(np.concatenate, parts))
    empty = np.empty((0, N_FIELDS + problem.frame.u.shape[1] + n_columns))
    log = np.concatenate([empty, *(log for log in logs if len(log))])
    log[:, 0] = np.cumsum(log[:, 1] == 0) - 1
    return problem, log
