"""Every iterate of the traced points, as a table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from mlm_numba.arrays import Bools, Floats, Ints
from mlm_numba.parts import Part
from mlm_numba.reduced import Problem
from mlm_numba.runtime import memory
from mlm_numba.solvers.exact import global_minimum
from mlm_numba.solving.driver import LOG_FIELDS, N_FIELDS, TRACE_REMEDY

if TYPE_CHECKING:
    import pandas as pd

Traced = bool | ArrayLike | None
UNTRACED = np.zeros(0, bool)


@dataclass(repr=False, eq=False)
class Trace:
    """The iterations of the traced points. `to_frame` gives them as a table.

    It keeps each point's reduced problem, so that J can be evaluated anywhere afterwards.
    """

    points: Ints  # the traced rows of the queries, ascending
    problem: Problem  # a query per traced point
    log: Floats  # the driver's, with `query` counting the traced points
    solver: Part
    tol: float
    max_iter: int
    to_user_units: Callable[[Floats], Floats] = np.asarray

    def to_frame(self) -> pd.DataFrame:
        """A row per point and iteration, where 0 is the start.

        `cost` is J, and `gap` its excess over the global minimum. `step_norm`, `damping` and
        `accepted` describe the step that led to the row; after a rejected one the iterate is
        unchanged. The iterate `y0`, `y1`, ... is in the user's units, and the rest in scaled ones.
        """
        import pandas as pd

        frame, fields = self.problem.frame, dict(zip(LOG_FIELDS, self.log.T, strict=False))
        query, z = fields["query"].astype(np.intp), self.log[:, N_FIELDS:]
        gap, least = self.gap(z, query), self.least_cost()
        columns = {
            "point": self.points[query],
            "iteration": fields["iteration"].astype(np.intp),
            "cost": least[query] + gap,
            "gap": gap,
            "grad_norm": fields["grad_norm"] * (4 * frame.cost_unit / frame.unit),
            "step_norm": fields["step_norm"] * frame.unit,
            "damping": fields["damping"],
            "accepted": fields["accepted"].astype(bool),
        }
        iterates = self.to_user_units(frame.from_reduced(z))
        return pd.DataFrame(columns | {f"y{j}": y for j, y in enumerate(iterates.T)})

    def least_cost(self) -> Floats:
        """The global minimum of J for each traced point."""
        frame, c, b, variance = self.problem
        z = global_minimum(self.problem).z
        reduced = ((z * z).sum(axis=1) + c) ** 2 + 4 * ((frame.eigenvalues * z - b) * z).sum(axis=1)
        return np.maximum(reduced + variance, 0) * frame.cost_unit

    def gap(self, z: Floats, query: Ints | int) -> Floats:
        """J(z) − min J, as a sum of squares that stays accurate down to the last iterate."""
        frame, best = self.problem.frame, global_minimum(self.problem).z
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
        return self.log[self.log[:, 0] == self.query_of(point), N_FIELDS:]

    def __repr__(self) -> str:
        return f"Trace of {len(self.points):,} points in {len(self.log):,} rows: see .to_frame()"


def wants_trace(trace: Traced) -> bool:
    return trace is not None and trace is not False and trace is not np.False_


def traced_mask(trace: Traced, n: int, n_targets: int) -> Bools:
    """Read `trace` as all points, a mask or point numbers."""
    chosen = np.asarray(trace)
    mask = np.zeros(n, bool)
    if chosen.dtype == bool and chosen.shape in ((), (n,)):
        mask[:] = chosen
    elif not chosen.size or (chosen.dtype.kind in "iu" and -n <= chosen.min() <= chosen.max() < n):
        mask[chosen.astype(np.intp)] = True
    else:
        raise ValueError(f"trace must be True, a mask of length {n} or point numbers below {n}.")
    # Eight rows a point is typical, and joining the blocks holds them twice.
    memory.require(16 * mask.sum() * (N_FIELDS + n_targets), "The trace", TRACE_REMEDY)
    return mask


def join_blocks(pieces: list[tuple[Problem, Floats]]) -> tuple[Problem, Floats]:
    """Chain the traced problems and the logs of consecutive blocks."""
    problems, logs = zip(*pieces, strict=True)
    frames, *parts = zip(*problems, strict=True)
    problem = Problem(frames[0], *map(np.concatenate, parts))
    empty = np.empty((0, N_FIELDS + problem.b.shape[1]))
    log = np.concatenate([empty, *(log for log in logs if len(log))])
    log[:, 0] = np.cumsum(log[:, 1] == 0) - 1
    return problem, log
