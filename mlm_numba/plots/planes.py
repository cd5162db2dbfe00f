"""Plots of one point's J over a plane: its landscape, and a solver's basins of attraction."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator

from mlm_numba.arrays import Floats, floats
from mlm_numba.plots.style import LEGEND, Results, as_text, axes, legend_lines, looks, traced
from mlm_numba.solving import status
from mlm_numba.solving.driver import UNTRACED, iterate
from mlm_numba.solving.results import GLOBAL_GAP
from mlm_numba.solving.traces import Trace

OUTCOMES = {
    "to the global minimum": "#A6D2EE",
    "to another minimum": "#F0C36B",
    "to a saddle or maximum": "#882255",
    "no convergence": "#555555",
}


class _View(NamedTuple):
    """A window on the reduced space, in which z = origin + position · directions."""

    origin: Floats
    directions: Floats  # (2, R), or (1, R) on a line
    best: Floats
    references: Floats
    low: Floats
    high: Floats

    def place(self, z: Floats) -> Floats:
        return (z - self.origin) @ np.linalg.pinv(self.directions)

    def grid(self, resolution: int) -> tuple[list[Floats], Floats]:
        ticks = list(np.linspace(self.low, self.high, resolution).T)
        positions = np.stack(np.meshgrid(*ticks), axis=-1)
        return ticks, self.origin + positions @ self.directions


def _view(trace: Trace, point: int, paths: list[Floats], ax: Axes) -> _View:
    frame = trace.problem.frame
    best = trace.best[trace.query_of(point)]
    n_targets, size = frame.axes.shape
    if n_targets == size <= 2:  # the targets' own axes, in the user's units
        corners = trace.to_user_units(np.vstack([frame.centre, frame.centre + np.eye(size)]))
        directions = frame.axes / frame.unit / (corners[1:] - corners[0]).diagonal()[:, None]
        origin = -corners[0] @ directions
        ax.set(xlabel="y0", ylabel="y1")
    else:
        # Through the minimum, the end that lies farthest from it, and the paths' main direction.
        ends, offsets = np.array([path[-1] for path in paths]) - best, np.vstack(paths) - best
        farthest = ends[np.linalg.norm(ends, axis=1).argmax()]
        first = farthest if np.linalg.norm(farthest) > 1e-2 else offsets[0]
        # The starts count most; the paths between decide only if the starts are in line.
        others = np.vstack(
            [np.array([path[0] for path in paths]) - best, 1e-6 * offsets.clip(-3, 3)]
        )
        others -= np.outer(others @ first, first) / (first @ first or 1)
        second = np.linalg.svd(others, full_matrices=False)[2][0]
        directions, origin = np.linalg.qr(np.c_[first, second])[0].T / frame.unit, best
        ax.set(xlabel="first direction of the plane (scaled units)", ylabel="second direction")
    view = _View(origin, directions, best, frame.u, best, best)
    # Newton's wild iterates would shrink all else to a dot, so only the paths' ends count here.
    ends = view.place(np.vstack([best, *(path[[0, -1]] for path in paths)]))
    shown = np.vstack([ends, np.quantile(view.place(frame.u), [0.02, 0.98], axis=0)])
    margin = 0.2 * np.ptp(shown, axis=0) + 0.1 / np.linalg.norm(directions, axis=1)
    return view._replace(low=shown.min(axis=0) - margin, high=shown.max(axis=0) + margin)


def plot_landscape(results: Results, point: int | None = None, ax: Axes | None = None) -> Axes:
    """J around one point's answer, with the references, starts, paths and the global minimum.

    With more than two targets, J is cut by a plane through the global minimum, the farthest end
    and the starts. Everything else is projected on that plane, so a path can seem to climb.
    """
    ax, found = axes(ax), traced(results)
    trace = found[0][1]
    point = int(trace.points[0]) if point is None else point
    query, paths = trace.query_of(point), [each.path(point) for _, each in found]
    view = _view(trace, point, paths, ax)
    ticks, z = view.grid(200)
    gap = trace.gap(z, query)
    on_line = len(ticks) == 1

    def spots(z: Floats) -> Floats:
        z = np.atleast_2d(z)
        return np.c_[view.place(z), trace.gap(z, query)].T[:2]

    if on_line:
        ax.plot(ticks[0], gap, color="0.5")
        ax.set(ylabel="J above its global minimum", ylim=(-0.05 * gap.max(), gap.max()))
    else:
        levels = np.geomspace(np.quantile(gap, 0.001) + 1e-12 * gap.max(), gap.max(), 22)
        shading = ax.contourf(
            *ticks, gap.clip(levels[0]), levels, norm=LogNorm(), cmap="Greys", alpha=0.55
        )
        ax.contour(*ticks, gap, levels, colors="0.55", linewidths=0.3)
        beside = ax.inset_axes((1.02, 0, 0.035, 1))
        ax.figure.colorbar(shading, beside, label="J above its global minimum", ticks=LogLocator())
        ax.set_ylim(view.low[1], view.high[1])
    _mark(ax, spots(view.references), spots(view.best))
    styles = looks((result.solver, result.initializer) for result, _ in found)
    for (result, _), path in zip(found, paths, strict=True):
        style, along = styles[result.solver, result.initializer], spots(path)
        ax.plot(*along, marker=".", linewidth=1.3, **style)
        ax.plot(*along[:, 0], "o", mfc="white", color=style["color"], markersize=8, zorder=4)
        ax.plot(*along[:, -1], "s", color=style["color"], markersize=7, zorder=4)
    ax.plot([], [], "o", mfc="white", color="0.3", label="start")
    ax.plot([], [], "s", color="0.3", label="end")
    cut = ": J on a plane, with paths projected on it" if len(view.origin) > 2 else ""
    _finish(ax, view, f"Point {point}{cut}", legend_lines(styles))
    return ax


def plot_basins(
    results: Results,
    point: int | None = None,
    ax: Axes | None = None,
    solver: str | None = None,
    resolution: int = 250,
) -> Axes:
    """Where `solver` ends up from each start, in the plane of `plot_landscape(results)`.

    It must be one of the traced solvers; the default is the first.
    """
    found = traced(results)
    solvers = {result.solver: trace for result, trace in found}
    if solver is not None and solver not in solvers:
        raise ValueError(f"{solver!r} is not among the traced solvers: {', '.join(solvers)}.")
    ax, trace = axes(ax), solvers[solver or found[0][0].solver]
    point = int(trace.points[0]) if point is None else point
    query, paths = trace.query_of(point), [each.path(point) for _, each in found]
    view = _view(trace, point, paths, ax)
    ticks, starts = view.grid(resolution)
    z = floats(starts.reshape(-1, starts.shape[-1]))
    problem = trace.problem.select(np.full(len(z), query))
    ends = status.Outcome.empty(len(z))
    iterate(trace.solver, problem, z, trace.tol, trace.max_iter, ends, UNTRACED)
    codes = ends.codes
    reached = trace.gap(z, query) <= GLOBAL_GAP * problem.frame.cost_unit
    outcome = np.select([reached, codes == status.CONVERGED, codes == status.SADDLE], [0, 1, 2], 3)

    def spots(z: Floats) -> Floats:
        return np.c_[view.place(np.atleast_2d(z)), np.zeros(len(np.atleast_2d(z)))].T[:2]

    if len(ticks) == 1:
        ax.set(yticks=[], ylabel="")
    height = (view.low[1], view.high[1]) if len(ticks) == 2 else (-1, 1)
    ax.imshow(
        outcome.reshape(-1, resolution),
        ListedColormap(list(OUTCOMES.values())),
        vmin=0,
        vmax=3,
        extent=(view.low[0], view.high[0], *height),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
    )
    _mark(ax, spots(view.references), spots(view.best))
    ax.plot(
        *spots(np.array([path[0] for path in paths])), "o", mfc="white", color="k", label="start"
    )
    ax.set_ylim(*height)
    shares = np.bincount(outcome, minlength=len(OUTCOMES)) / len(outcome)
    patches = [
        Patch(color=shade, label=f"{name}: {share:.1%}")
        for (name, shade), share in zip(OUTCOMES.items(), shares, strict=True)
        if share
    ]
    _finish(ax, view, f"Point {point}: basins of {as_text(trace.solver.name)}", patches)
    return ax


def _mark(ax: Axes, references: Floats, best: Floats) -> None:
    size, alpha = (9, 1.0) if references.shape[1] < 30 else (3, 0.4)
    ax.plot(*references, ".", color="k", alpha=alpha, markersize=size, label="references")
    ax.plot(*best, "*", color="#F0E442", mec="k", markersize=15, zorder=5, label="global minimum")


def _finish(ax: Axes, view: _View, title: str, entries: list) -> None:
    ax.set(title=title, xlim=(view.low[0], view.high[0]))
    handles = ax.get_legend_handles_labels()[0] + entries
    ax.legend(
        handles=handles,
        ncols=3,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.13),
        frameon=False,
        **LEGEND,
    )
