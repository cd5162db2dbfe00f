"""Plots over all points: convergence curves, iteration counts and performance profiles."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from mlm_numba.plots.style import LEGEND, Results, axes, legend_lines, listed, looks, traced
from mlm_numba.solving.results import Result

MOST_BANDS = 6  # more would blend into one
LABELS = {
    "gap": "J above its global minimum",
    "cost": "J",
    "grad_norm": "gradient norm",
    "step_norm": "step norm",
    "damping": "damping",
}


def plot_convergence(
    results: Results | pd.DataFrame,
    ax: Axes | None = None,
    y: str = "gap",
    points: Iterable[int] = (),
) -> Axes:
    """A trace column by iteration: the median over points, in a band from 10 % to 90 %.

    A point that has stopped keeps its last value. `points` adds those points' own curves. A
    DataFrame is a trace's table with the columns `solver` and `initializer` added.
    """
    if y not in LABELS:
        raise ValueError(f"y must be one of {', '.join(LABELS)}, got {y!r}.")
    if not isinstance(results, pd.DataFrame):
        results = pd.concat(
            trace.to_frame().assign(solver=result.solver, initializer=result.initializer)
            for result, trace in traced(results)
        )
    ax, points = axes(ax), list(points)
    groups = results.groupby(["solver", "initializer"], sort=False)
    # A gap that is only rounding would stretch the axis over thirty decades.
    floor = 1e-14 * results[y].quantile(0.9) or 1e-300
    styles, lengths = looks(key for key, _ in groups), []
    for (solver, initializer), rows in groups:
        curves = rows.pivot(index="iteration", columns="point", values=y)
        if unknown := set(points) - set(curves.columns):
            raise ValueError(f"Point {min(unknown)} was not traced.")
        curves, style = curves.clip(lower=floor), styles[solver, initializer]
        held = curves.reindex(range(results["iteration"].max() + 1)).ffill()
        low, median, high = held.quantile([0.1, 0.5, 0.9], axis=1).to_numpy()
        if len(styles) <= MOST_BANDS:
            alpha = 0.3 / len(styles) ** 0.7
            ax.fill_between(held.index, low, high, color=style["color"], alpha=alpha, lw=0)
        ax.plot(held.index, median, linewidth=2, **style)
        if points:
            ax.plot(curves[points], linewidth=0.9, alpha=1 if len(points) < 6 else 0.35, **style)
        last = curves.count() - 1
        lengths += [last.quantile(0.9), last[points].max() if 0 < len(points) < 6 else 0]
    ax.set(xlabel="iteration", ylabel=LABELS[y], yscale="log", xlim=(0, max(*lengths, 1) + 0.5))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    own = [Line2D([], [], color="0.3", linewidth=0.9, label="single points")] if points else []
    ax.legend(handles=legend_lines(styles) + own, **LEGEND)
    return ax


def plot_iterations(results: Results, ax: Axes | None = None) -> Axes:
    """A histogram of the iterations per point, on a logarithmic axis if some take very many."""
    ax, found = axes(ax), listed(results)
    counts = np.concatenate([result.n_iter.ravel() for result in found])
    most = counts.max()
    edges = np.arange(counts.min(), most + 2) - 0.5
    if most > 60:
        edges = np.unique(np.geomspace(max(counts.min(), 1), most + 1, 32).round()) - 0.5
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    styles = looks((result.solver, result.initializer) for result in found)
    for result in found:
        shares = np.histogram(result.n_iter.clip(edges[0]), edges)[0] / result.n_iter.size
        ax.stairs(shares, edges, linewidth=1.6, **styles[result.solver, result.initializer])
    ax.set(xlabel="iterations", ylabel="share of points")
    ax.legend(handles=legend_lines(styles), **LEGEND)
    return ax


def plot_profiles(results: Results, ax: Axes | None = None, exact: Result | None = None) -> Axes:
    """The share of points solved within τ times the fewest iterations that any pairing needed.

    Solved means that the global minimum was reached, so a curve levels off at its success rate.
    That minimum comes from `exact` or from `compare`; failing both, the lowest J found stands in.
    """
    ax, found = axes(ax), listed(results)
    exact = exact or getattr(results, "exact", None)
    if exact is None:
        exact = replace(found[0], cost=np.fmin.reduce([result.cost for result in found]))
    found = [result for result in found if result.n_iter.any()] or found
    effort = np.array([np.where(r.reached(exact), np.maximum(r.n_iter, 1), np.inf) for r in found])
    ratios = effort / np.nan_to_num(effort.min(axis=0), posinf=1)
    taus = np.unique(np.r_[1, ratios[np.isfinite(ratios)]])
    taus = np.r_[taus, 1.5 * taus[-1]]
    styles = looks((result.solver, result.initializer) for result in found)
    for result, ratio in zip(found, ratios, strict=True):
        shares = np.searchsorted(np.sort(ratio), taus, side="right") / len(ratio)
        ax.step(taus, shares, where="post", **styles[result.solver, result.initializer])
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlabel="τ, iterations over the best pairing's", ylabel="share at the global minimum")
    ax.set(ylim=(0, 1.02), xlim=(1, taus[-1]))
    ax.legend(handles=legend_lines(styles), **LEGEND)
    return ax
