"""Plots of one point's objective over a plane: its landscape, and a solver's basins."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator

from mlm_numba.arrays import Floats, floats
from mlm_numba.parts import Spec
from mlm_numba.plots.groups import J, Results, gap_label, least, traced_groups
from mlm_numba.plots.layout import add_legend, axes, set_title
from mlm_numba.plots.notes import block_notes, trace_notes
from mlm_numba.plots.style import as_text, legend_lines, looks
from mlm_numba.plots.view import View
from mlm_numba.runtime.threads import blocks
from mlm_numba.solving import status
from mlm_numba.solving.driver import UNTRACED, iterate
from mlm_numba.solving.results import GLOBAL_GAP
from mlm_numba.solving.traces import Trace

OUTCOMES = {
    "to the {}": "#A6D2EE",
    "to another minimum": "#F0C36B",
    "to a saddle or maximum": "#882255",
    "no convergence": "#555555",
}
BLOCK = 2**18  # distances at a time: each start needs its own copy of the point's


def plot_landscape(
    results: Results,
    point: int | None = None,
    ax: Axes | None = None,
    *,
    objective: Spec | None = None,
) -> Axes:
    """The objective around one point's answer, with the references, starts and paths.

    A star marks J's global minimum, or another objective's best known point. `objective` picks one
    of several; the default is the first. With more than two targets, the plane goes through the
    star, the farthest end and the starts. The rest is projected on it, so a path can seem to climb.
    """
    group = traced_groups(results, objective)[0]
    view, label = View(group, point), as_text(gap_label(group.objective))
    ax, (ticks, z) = _axes_of(view, ax), view.grid(200)
    view.consider(z)
    gap = view.gap(z)
    top = gap[np.isfinite(gap)].max()

    def spots(z: Floats) -> Floats:
        z = np.atleast_2d(z)
        return np.c_[view.place(z), view.gap(z)].T[:2]

    if len(ticks) == 1:
        ax.plot(ticks[0], gap, color="0.5")
        ax.set(ylabel=label, ylim=(-0.05 * top, top))
    else:
        levels = np.geomspace(max(np.nanquantile(gap, 0.001), 0) + 1e-12 * top, top, 22)
        shading = ax.contourf(
            *ticks, gap.clip(levels[0]), levels, norm=LogNorm(), cmap="Greys", alpha=0.55
        )
        ax.contour(*ticks, gap, levels, colors="0.55", linewidths=0.3)
        beside = ax.inset_axes((1.02, 0, 0.035, 1))
        ax.figure.colorbar(shading, beside, label=label, ticks=LogLocator())
        ax.set_ylim(view.low[1], view.high[1])
    _mark(ax, view, spots)
    styles = looks((result.solver, result.initializer) for result, _ in group.traced)
    for (result, _), path in zip(group.traced, view.paths, strict=True):
        style, along = styles[result.solver, result.initializer], spots(path)
        ax.plot(*along, marker=".", linewidth=1.3, **style)
        ax.plot(*along[:, 0], "o", mfc="white", color=style["color"], markersize=8, zorder=4)
        ax.plot(*along[:, -1], "s", color=style["color"], markersize=7, zorder=4)
    ax.plot([], [], "o", mfc="white", color="0.3", label="start")
    ax.plot([], [], "s", color="0.3", label="end")
    cut = " on a plane, with paths projected on it" if len(view.origin) > 2 else ""
    _finish(ax, view, f"{group.name}{cut}", legend_lines(styles), trace_notes([group]))
    return ax


def plot_basins(
    results: Results,
    point: int | None = None,
    ax: Axes | None = None,
    solver: str | None = None,
    resolution: int = 250,
    *,
    objective: Spec | None = None,
) -> Axes:
    """Where `solver` ends up from each start, in the plane of `plot_landscape(results)`.

    `solver` and `objective` must be among those traced; the default is the first of each.
    """
    group = traced_groups(results, objective)[0]
    solvers = {result.solver: (result, trace) for result, trace in group.traced}
    if solver is not None and solver not in solvers:
        raise ValueError(
            f"{solver!r} is not among the traced solvers on {group.name}: {', '.join(solvers)}. "
            "A solver of whole blocks has no trace."
        )
    result, trace = solvers[solver or next(iter(solvers))]
    view = View(group, point)
    ax, (ticks, starts) = _axes_of(view, ax), view.grid(resolution)
    z = floats(starts.reshape(-1, starts.shape[-1]))
    codes = _descend(trace, view.point, z)
    view.consider(z)
    reached = view.gap(z) <= GLOBAL_GAP * result.cost_unit[view.point]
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
    _mark(ax, view, spots)
    first = np.array([path[0] for path in view.paths])
    ax.plot(*spots(first), "o", mfc="white", color="k", label="start")
    ax.set_ylim(*height)
    shares = np.bincount(outcome, minlength=len(OUTCOMES)) / len(outcome)
    patches = [
        Patch(color=shade, label=f"{name.format(least(group.objective))}: {share:.1%}")
        for (name, shade), share in zip(OUTCOMES.items(), shares, strict=True)
        if share
    ]
    _finish(ax, view, f"basins of {result.solver} on {group.name}", patches, block_notes([group]))
    return ax


def _descend(trace: Trace, point: int, z: Floats) -> np.ndarray:
    """Move each row of z to where the traced solver ends from it. Returns the status codes."""
    query, codes = trace.query_of(point), []
    for rows in blocks(len(z), max(BLOCK // len(trace.problem.frame.u), 1)):
        ends = status.Outcome.empty(len(z[rows]))
        problem = trace.problem.select(np.full(len(ends.codes), query))
        iterate(
            trace.solver, problem, z[rows], trace.tol, trace.max_iter, ends, UNTRACED, trace.gtol
        )
        codes.append(ends.codes)
    return np.concatenate(codes)


def _axes_of(view: View, ax: Axes | None) -> Axes:
    ax = axes(ax)
    ax.set(xlabel=view.labels[0], ylabel=view.labels[1])
    return ax


def _mark(ax: Axes, view: View, spots: Callable[[Floats], Floats]) -> None:
    references, heard = spots(view.references), view.heard
    size, alpha = (9, 1.0) if len(heard) < 30 else (3, 0.4)
    ax.plot(*references[:, heard], ".", color="k", alpha=alpha, markersize=size, label="references")
    if not heard.all():
        label = "missing or of weight 0"
        ax.plot(*references[:, ~heard], "x", color="0.3", markersize=0.7 * size, label=label)
    label = "global minimum" if view.trace.objective == J else "best known"
    ax.plot(*spots(view.best), "*", color="#F0E442", mec="k", markersize=15, zorder=5, label=label)


def _finish(ax: Axes, view: View, subject: str, entries: list, notes: list[str]) -> None:
    set_title(ax, f"Point {view.point}: {subject}")
    ax.set_xlim(view.low[0], view.high[0])
    add_legend(ax, ax.get_legend_handles_labels()[0] + entries, notes)
