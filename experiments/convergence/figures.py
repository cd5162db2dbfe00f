"""The study's figures. Curves come as a panel per initialiser, with a line per solver."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, NullLocator

from experiments.common.output import panels, save_figure, save_grid
from experiments.convergence.findings import Findings, basin_column
from experiments.convergence.heat_maps import FILLED, TITLES, heat_maps
from mlm_numba.plots.style import SPARE_COLOURS, colours, wrapped

Shades = dict[str, str]  # by solver
Drawing = Callable[[pd.DataFrame, Axes, Shades], None]
Strip = tuple[str, pd.DataFrame, Drawing]  # a row of panels with common axes
ROUNDING = 1e-16  # of a scaled gap
PANEL = 1.9  # inches
DISTANCE_LOOKS = {
    "esd": ("#000000", "o"),
    "euclidean": ("#888888", "x"),
    "euclidean(impute='mean')": ("#E69F00", "s"),
    "euclidean(impute='em')": ("#009E73", "^"),
}


def draw_all(findings: Findings, profiles: pd.DataFrame) -> None:
    run, by, work = findings.run, findings.by, findings.work

    def save(suffix: str, figure: Figure) -> None:
        box = figure.get_tightbbox().padded(0.1)
        save_figure(figure, run.path(f"{suffix}.png"), run.formats, bbox_inches=box)

    shades = colours(findings.table["solver"])
    counted = findings.table.dropna(subset=work)
    if findings.summary[["iterations", "accurate"]].notna().any(axis=None):
        save("", heat_maps(findings))
    strips: dict[str, list[Strip]] = {"_sweep": [], "_curves": [], "_precision": []}
    for title, rows in panels(counted, by):
        first = findings.at_first_tol(rows)
        if first["share"].nunique() > 1:
            for column in work, basin_column(rows):
                strips["_sweep"].append((title, first, partial(_sweep, column=column)))
        if rows["tol"].nunique() > 1:
            strips["_precision"].append((title, rows, partial(_precision, work=work)))
    if "curves" in run.tables:
        strips["_curves"] = [(*each, _curves) for each in panels(run.tables["curves"], by)]
    if len(profiles):
        draw = partial(_profiles, last_tau=_last_tau(profiles))
        strips["_profiles"] = [(*each, draw) for each in panels(profiles, by[1:])]
    for suffix, each in strips.items():
        if each:
            save(suffix, small_multiples(each, shades))
    if len(rows := findings.by_distance):
        groups = panels(rows, [name for name in by if name not in ("distance", "missing_rate")])
        draw = partial(_distances, names=list(rows["distance"].unique()))
        save_grid(run.path("_distances.png"), groups, [draw], formats=run.formats)


def small_multiples(strips: list[Strip], shades: Shades) -> Figure:
    names = pd.concat(rows[["solver", "initializer"]] for _, rows, _ in strips)
    starts = list(names["initializer"].unique())
    title_width = max(22 * len(starts), 64)
    lines = max(wrapped(f"from {name}", 24).count("\n") for name in starts)
    lines += max(wrapped(title, title_width).count("\n") for title, *_ in strips)
    room = 1.1 + 0.16 * lines
    height = len(strips) * (PANEL + room) - room
    figure = Figure(figsize=((PANEL if len(starts) > 2 else 2.8) * len(starts), height))
    spacing = {"wspace": 0.1, "hspace": room / PANEL}
    grid = figure.subplots(
        len(strips), len(starts), sharex="row", sharey="row", squeeze=False,
        gridspec_kw=spacing | FILLED,
    )  # fmt: skip
    for (title, rows, draw), axes in zip(strips, grid, strict=True):
        for ax, start in zip(axes, starts, strict=True):
            if len(own := rows[rows["initializer"] == start]):
                draw(own, ax, shades)
            # Solvers often agree, so each line is thinner than the one that it may cover.
            for place, line in enumerate(reversed(ax.lines)):
                width = 1 + 1.6 * place / max(len(ax.lines), 4)
                line.set(linewidth=width, markersize=1.5 + 1.3 * width)
            ax.set_title(wrapped(f"from {start}" if start else "no start", 24), fontsize=9)
            ax.tick_params(labelsize=8)
            ax.grid(alpha=0.25)
            ax.xaxis.label.set(fontsize=8)
            ax.yaxis.label.set(fontsize=8, visible=ax is axes[0])
            ax.xaxis.set_minor_locator(NullLocator())
            ax.yaxis.set_minor_locator(NullLocator())
        above = 1 + (0.3 + 0.16 * lines) / PANEL
        heading = wrapped(title, title_width)
        axes[0].text(0, above, heading, transform=axes[0].transAxes, fontsize=9, weight="bold")
    handles = [
        Line2D([], [], color=shades[name], linewidth=2.5, label=wrapped(name, 30))
        for name in names["solver"].unique()
    ]
    figure.legend(
        handles=handles, loc="upper center", bbox_to_anchor=(0.5, -0.45 / height),
        ncols=max(len(starts), 2), frameon=False, fontsize=9,
    )  # fmt: skip
    return figure


def _sweep(rows: pd.DataFrame, ax: Axes, shades: Shades, column: str) -> None:
    is_share = column == basin_column(rows)
    for solver, own in rows.groupby("solver", sort=False):
        found = own.groupby("share")[column].agg(["mean", "sem"]) * (100 if is_share else 1)
        _with_bars(ax, 100 * found.index, found, color=shades[solver], marker="o")
    ax.set(xlabel="references, % of the rows", ylabel=TITLES[column])
    if is_share:  # or a panel in which all succeed would run past 100 %
        ax.update_datalim([(100 * rows["share"].min(), 90)])
    elif (rows[column] > 0).any():
        ax.set_yscale("log")
        _plain_numbers(ax.yaxis)


def median_curve(trace: pd.DataFrame) -> pd.Series:
    """Over all points, until half have stopped: past that it would level off at their ends."""
    gaps = trace.pivot(index="iteration", columns="point", values="gap")
    medians = gaps.ffill().median(axis=1)[2 * gaps.count(axis=1) >= gaps.shape[1]]
    return medians.where(medians > 0)


def _curves(rows: pd.DataFrame, ax: Axes, shades: Shades) -> None:
    for solver, own in rows.groupby("solver", sort=False):
        curve = median_curve(own)
        ax.plot(curve, color=shades[solver], marker="o", markevery=[-1])
    ax.set(xlabel="iteration", ylabel="median gap to the best minimum")
    if ax.xaxis.get_data_interval()[1] > 60:  # a slow solver would squeeze the others
        ax.set_xscale("symlog", linthresh=10)
    if ax.get_xscale() == "symlog":  # which another panel of the row may have chosen
        ax.xaxis.set_major_locator(FixedLocator([0, 5, 10, 30, 100, 300, 1000, 10_000]))
        ax.xaxis.set_major_formatter("{x:g}")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    if (rows["gap"] > 0).any():
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(numticks=6))


def _precision(rows: pd.DataFrame, ax: Axes, shades: Shades, work: str) -> None:
    rows = rows.assign(digits=np.log10(rows["median_gap"].clip(ROUNDING, 1 / ROUNDING)))
    for solver, own in rows.groupby("solver", sort=False):
        found = own.groupby("tol")[[work, "digits"]].mean()
        ax.plot(found[work], 10 ** found["digits"], "o-", color=shades[solver])
    ax.set(xlabel=TITLES[work], ylabel="median gap, scaled; a dot per tol", yscale="log")
    ax.yaxis.set_major_locator(LogLocator(numticks=6))
    if (rows[work] > 0).any():
        ax.set_xscale("log")
        _plain_numbers(ax.xaxis)


def _profiles(rows: pd.DataFrame, ax: Axes, shades: Shades, last_tau: float) -> None:
    for solver, own in rows[rows["tau"] <= last_tau].groupby("solver", sort=False):
        ax.step(own["tau"], own["solved"], where="post", color=shades[solver])
    ax.set(xscale="log", xlim=(1, last_tau), ylim=(0, 1.03), ylabel="share solved accurately")
    ax.set_xlabel(f"τ, {rows['work'].iloc[0]} over the least")
    ax.xaxis.set_major_locator(LogLocator(base=2 if last_tau <= 16 else 4))
    ax.xaxis.set_major_formatter("{x:g}")


def _last_tau(profiles: pd.DataFrame) -> float:
    """A little past where the last curve levels off."""
    final = profiles.groupby(list(profiles.columns.drop(["tau", "solved"])))["solved"]
    rising = profiles["tau"][profiles["solved"] < final.transform("max") - 0.01]
    return 1.5 * max([2.0, *rising])


def _distances(rows: pd.DataFrame, ax: Axes, names: list[str]) -> None:
    x = "missing_rate" if rows["missing_rate"].nunique() > 1 else "share"
    for name, own in rows.groupby("distance", sort=False):
        found = own.groupby([x, "split"])["rmse"].mean().groupby(x).agg(["mean", "sem"])
        spare = SPARE_COLOURS[names.index(name) % len(SPARE_COLOURS)], "D"
        shade, marker = DISTANCE_LOOKS.get(name, spare)
        _with_bars(
            ax, 100 * found.index, found, color=shade, marker=marker, label=wrapped(name, 30)
        )
    about = {"missing_rate": "input cells removed, %", "share": "references, % of the rows"}
    ax.set(xlabel=about[x], ylabel="RMSE ± standard error")


def _with_bars(ax: Axes, x: pd.Index, found: pd.DataFrame, **style: Any) -> None:
    errors = found["sem"] if found["sem"].notna().any() else None
    ax.errorbar(x, found["mean"], errors, linewidth=1.2, elinewidth=0.8, markersize=3, **style)


def _plain_numbers(axis: Axis) -> None:
    """On a logarithmic axis, which may span less than a decade."""
    low, high = axis.get_minpos(), axis.get_data_interval()[1]
    steps = (1,) if high > 100 * low else (1, 3) if high > 10 * low else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=steps) if high > 3 * low else MaxNLocator(4))
    axis.set_major_formatter("{x:g}")
