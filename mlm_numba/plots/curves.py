"""Plots over all points: convergence curves, iteration counts and performance profiles."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from mlm_numba.arrays import Floats
from mlm_numba.parts import Spec
from mlm_numba.plots.groups import (
    Group,
    J,
    Results,
    chosen_objective,
    gap_label,
    grouped,
    least,
    symbol,
    traced_groups,
)
from mlm_numba.plots.style import LEGEND, Key, as_text, axes, keyed_looks
from mlm_numba.solving.results import Result

MOST_BANDS = 6  # more would blend into one
LABELS = {"grad_norm": "gradient norm", "step_norm": "step norm", "damping": "damping"}
COLUMNS = ("gap", "cost", *LABELS)


class _Curves(NamedTuple):
    key: Key
    objective: str
    rows: pd.DataFrame  # a trace's table


def plot_convergence(
    results: Results | pd.DataFrame,
    ax: Axes | None = None,
    y: str = "gap",
    points: Iterable[int] = (),
    *,
    objective: Spec | None = None,
) -> Axes:
    """A trace column by iteration: the median over points, in a band from 10 % to 90 %.

    A point that has stopped keeps its last value. `points` adds those points' own curves, and
    `objective` picks one of several. A DataFrame is a trace's table with the columns `solver` and
    `initializer` added, and `objective` unless that is J.
    """
    if y not in COLUMNS:
        raise ValueError(f"y must be one of {', '.join(COLUMNS)}, got {y!r}.")
    is_table = isinstance(results, pd.DataFrame)
    found = list(_from_table(results, objective) if is_table else _from_traces(results, objective))
    ax, points = axes(ax), list(points)
    table = pd.concat(each.rows.assign(on=each.key.on) for each in found)
    sizes = {name: usual_size(rows, y) for name, rows in table.groupby("on")}
    signed = y == "cost" and any(each.objective != J and each.rows[y].min() < 0 for each in found)
    (styles, handles), lengths = keyed_looks(each.key for each in found), []
    for key, _, rows in found:
        curves = rows.pivot(index="iteration", columns="point", values=y)
        if unknown := set(points) - set(curves.columns):
            raise ValueError(f"Point {min(unknown)} was not traced.")
        # A gap that is only rounding would stretch the axis over thirty decades.
        floor = None if signed else 1e-14 * sizes[key.on] or 1e-300
        curves, style = curves.clip(lower=floor), styles[key]
        held = curves.reindex(range(table["iteration"].max() + 1)).ffill()
        low, median, high = held.quantile([0.1, 0.5, 0.9], axis=1).to_numpy()
        if len(found) <= MOST_BANDS:
            alpha = 0.3 / len(found) ** 0.7
            ax.fill_between(held.index, low, high, color=style["color"], alpha=alpha, lw=0)
        ax.plot(held.index, median, linewidth=2, **style)
        if points:
            ax.plot(curves[points], linewidth=0.9, alpha=1 if len(points) < 6 else 0.35, **style)
        last = curves.count() - 1
        lengths += [last.quantile(0.9), last[points].max() if 0 < len(points) < 6 else 0]
    names = [each.objective for each in found]
    label = as_text((LABELS | {"gap": gap_label(*names), "cost": symbol(*names)})[y])
    ax.set(xlabel="iteration", ylabel=label, yscale="linear" if signed else "log")
    ax.set_xlim(0, max(1, *lengths) + 0.5)
    if y != "damping" and not signed and 0 < (top := 1e8 * max(sizes.values())) < ax.get_ylim()[1]:
        ax.set_ylim(max(ax.dataLim.minposy, 1e-300) / 10, top)  # a solver that runs away may leave
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    own = [Line2D([], [], color="0.3", linewidth=0.9, label="single points")] if points else []
    ax.legend(handles=handles + own, **LEGEND)
    return ax


def usual_size(table: pd.DataFrame, column: str) -> float:
    """Of a trace's column, or 0. If most iterates have run away, the starts still tell it."""
    starts = table[table["iteration"] == (0 if column in ("gap", "cost", "grad_norm") else 1)]
    sizes = table[column].quantile(0.9), starts[column].quantile(0.9)
    return float(min((size for size in sizes if size > 0), default=0))


def _from_traces(results: Results, objective: Spec | None) -> Iterator[_Curves]:
    for group in traced_groups(results, objective):
        # Each trace has its own best known values, and one may have found lower ones than another.
        lowest = None if group.objective == J else group.least_cost()
        for result, trace in group.traced:
            rows = trace.to_frame()
            if lowest is not None:
                rows["gap"] = (rows["cost"] - lowest[rows["point"]]).clip(lower=0)
            yield _Curves(_key(result, group), group.objective, rows)


def _from_table(table: pd.DataFrame, objective: Spec | None) -> Iterator[_Curves]:
    table = table.assign(objective=table.get("objective", J))
    if objective is not None:
        wanted = chosen_objective(objective, list(table["objective"].unique()))
        table = table[table["objective"] == wanted]
    by = ["solver", "initializer", "objective"]
    for (solver, initializer, name), rows in table.groupby(by, sort=False):
        yield _Curves(Key(solver, initializer, symbol(name)), name, rows)


def _key(result: Result, group: Group) -> Key:
    return Key(result.solver, result.initializer, group.name)


def plot_iterations(
    results: Results, ax: Axes | None = None, *, objective: Spec | None = None
) -> Axes:
    """A histogram of the iterations per point, on a logarithmic axis if some take very many.

    `objective` picks one of several.
    """
    groups = grouped(results, objective)
    found = [(_key(result, group), result.n_iter) for group in groups for result in group.results]
    ax, counts = axes(ax), np.concatenate([n_iter.ravel() for _, n_iter in found])
    most = counts.max()
    edges = np.arange(counts.min(), most + 2) - 0.5
    if most > 60:
        edges = np.unique(np.geomspace(max(counts.min(), 1), most + 1, 32).round()) - 0.5
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    styles, handles = keyed_looks(key for key, _ in found)
    for key, n_iter in found:
        shares, style = np.histogram(n_iter.clip(edges[0]), edges)[0] / n_iter.size, styles[key]
        ax.stairs(shares, edges, linewidth=1.6, color=style["color"], linestyle=style["linestyle"])
        if "marker" in style:  # which stairs cannot carry
            middles, filled = (edges[1:] + edges[:-1]) / 2, shares > 0
            ax.plot(middles[filled], shares[filled], **style)[0].set(linestyle="", markevery=1)
    ax.set(xlabel="iterations", ylabel="share of points")
    ax.legend(handles=handles, **LEGEND)
    return ax


def plot_profiles(
    results: Results,
    ax: Axes | None = None,
    exact: Results | None = None,
    *,
    objective: Spec | None = None,
) -> Axes:
    """The share of points solved within τ times the fewest iterations that any pairing needed.

    Solved means at J's global minimum, or at another objective's best known value, so a curve
    levels off at its success rate. That comes from `compare` or from `exact`, which is a result for
    each objective; failing both, the lowest cost known stands in. Pairings race only against those
    on their own objective. `objective` picks one of several.
    """
    groups = grouped(results, objective, exact)
    ax, found = axes(ax), [each for group in groups for each in _effort_ratios(group)]
    ratios = np.concatenate([ratio for _, ratio in found])
    taus = np.unique(np.r_[1, ratios[np.isfinite(ratios)]])
    taus = np.r_[taus, 1.5 * taus[-1]]
    styles, handles = keyed_looks(key for key, _ in found)
    for key, ratio in found:
        shares = np.searchsorted(np.sort(ratio), taus, side="right") / len(ratio)
        ax.step(taus, shares, where="post", **styles[key])
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlabel("τ, iterations over the best pairing's")
    ax.set_ylabel(f"share at the {least(*(group.objective for group in groups))}")
    ax.set(ylim=(0, 1.02), xlim=(1, taus[-1]))
    ax.legend(handles=handles, **LEGEND)
    return ax


def _effort_ratios(group: Group) -> list[tuple[Key, Floats]]:
    """Each result's iterations over the fewest in its group; infinite where it missed the best."""
    best = group.best()
    found = [result for result in group.results if result.n_iter.any()] or group.results
    effort = np.array([np.where(r.reached(best), np.maximum(r.n_iter, 1), np.inf) for r in found])
    ratios = effort / np.nan_to_num(effort.min(axis=0), posinf=1)
    return [(_key(r, group), ratio.ravel()) for r, ratio in zip(found, ratios, strict=True)]
