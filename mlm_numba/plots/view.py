"""One traced point's objective, seen through a window on a plane."""

import numpy as np

from mlm_numba.arrays import Bools, Floats, floats
from mlm_numba.dense.problem import DenseProblem
from mlm_numba.plots.groups import Group, J
from mlm_numba.solving.traces import Trace

RUNAWAY = 10  # times farther from the best point than the start and the references are


class View:
    """A window on the reduced space, in which z = origin + position · directions."""

    trace: Trace
    point: int
    query: int
    paths: list[Floats]  # of the group's traced results
    best: Floats  # the global minimum of J, or the best known point
    origin: Floats
    directions: Floats  # (2, R), or (1, R) on a line
    labels: tuple[str, str]
    low: Floats
    high: Floats

    def __init__(self, group: Group, point: int | None) -> None:
        self.trace = group.traced[0][1]
        self.point = int(self.trace.points[0]) if point is None else point
        self.query = self.trace.query_of(self.point)
        self.paths = [trace.path(self.point) for _, trace in group.traced]
        self.best = self.trace.best[self.query]
        if not np.isfinite(self.trace.gap(self.best[None], self.query)).all():
            raise ValueError(
                f"Point {self.point} has nothing to draw: every distance is missing, or the "
                "objective is not finite. Choose another with point=."
            )
        self.consider(self._from_user_units([each.y[self.point] for each in group.known]))
        n_targets, size = self.trace.problem.frame.axes.shape
        if n_targets == size <= 2:
            self._use_the_targets_axes()
        else:
            self._cut_a_plane()
        # Newton's wild iterates would shrink all else to a dot, so only the paths' ends count here.
        ends = self.place(np.vstack([self.best, *(path[0] for path in self.paths), *self._ends()]))
        references = self.place(self.references[self.heard])
        shown = np.vstack([ends, np.quantile(references, [0.02, 0.98], axis=0)])
        margin = 0.2 * np.ptp(shown, axis=0) + 0.1 / np.linalg.norm(self.directions, axis=1)
        self.low, self.high = shown.min(axis=0) - margin, shown.max(axis=0) + margin

    @property
    def references(self) -> Floats:
        return self.trace.problem.frame.u

    @property
    def heard(self) -> Bools:
        """The references that count for this point."""
        problem = self.trace.problem
        if isinstance(problem, DenseProblem):
            return problem.heard[self.query]
        return np.ones(len(self.references), bool)

    def gap(self, z: Floats) -> Floats:
        """The objective at z, (..., R), less its value at `best`."""
        return self.trace.gap(z, self.query) - self.trace.gap(self.best[None], self.query)[0]

    def consider(self, z: Floats) -> None:
        """Move the best known point to the lowest of z, if that is lower. J's is certain."""
        if self.trace.objective != J:
            candidates = np.vstack([self.best, z.reshape(-1, len(self.best))])
            self.best = candidates[np.nanargmin(self.gap(candidates))]

    def place(self, z: Floats) -> Floats:
        return (z - self.origin) @ np.linalg.pinv(self.directions)

    def grid(self, resolution: int) -> tuple[list[Floats], Floats]:
        ticks = list(np.linspace(self.low, self.high, resolution).T)
        positions = np.stack(np.meshgrid(*ticks), axis=-1)
        return ticks, self.origin + positions @ self.directions

    def _ends(self) -> Floats:
        """Of the paths. One that ran away, as Newton's can on a robust loss, keeps to its start."""
        starts, ends = (np.array([path[i] for path in self.paths]) for i in (0, -1))
        reach = np.maximum(abs(starts - self.best).max(axis=1), 1 + abs(self.best).max())
        near = abs(ends - self.best).max(axis=1) <= RUNAWAY * reach
        return np.where(near[:, None], ends, starts)

    def _user_units(self) -> tuple[Floats, Floats]:
        """The references' centre in them, and the length of each target's scaled unit."""
        centre = self.trace.problem.frame.centre
        here, beside = self.trace.to_user_units(np.vstack([centre, centre + 1]))
        return here, np.where(beside == here, 1, beside - here)

    def _from_user_units(self, y: list[Floats]) -> Floats:
        frame, (centre, lengths) = self.trace.problem.frame, self._user_units()
        offsets = (floats(y).reshape(len(y), -1) - centre) / lengths
        return frame.to_reduced(frame.centre + offsets)

    def _use_the_targets_axes(self) -> None:
        frame, (centre, lengths) = self.trace.problem.frame, self._user_units()
        self.directions = frame.axes / frame.unit / lengths[:, None]
        self.origin, self.labels = -centre @ self.directions, ("y0", "y1")

    def _cut_a_plane(self) -> None:
        """Through the best point, the end farthest from it, and the paths' main direction."""
        paths = [path - self.best for path in self.paths]
        ends, offsets = self._ends() - self.best, np.nan_to_num(np.vstack(paths))
        farthest = ends[np.linalg.norm(ends, axis=1).argmax()]
        first = farthest if np.linalg.norm(farthest) > 1e-2 else offsets[0]
        # The starts count most; the paths between decide only if the starts are in line.
        others = np.vstack([[path[0] for path in paths], 1e-6 * offsets.clip(-3, 3)])
        others -= np.outer(others @ first, first) / (first @ first or 1)
        second = np.linalg.svd(others, full_matrices=False)[2][0]
        self.directions = np.linalg.qr(np.c_[first, second])[0].T / self.trace.problem.frame.unit
        self.origin = self.best
        self.labels = "first direction of the plane (scaled units)", "second direction"
