"""The main figure: each measure as a solver × initialiser heat map."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from experiments.common.output import panels
from experiments.convergence.findings import Findings, basin_column
from mlm_numba.plots.style import wrapped
from mlm_numba.workbench.comparison import PER_TARGET, SHARES

TITLES = {
    "iterations": "iterations per point",
    "evaluations": "evaluations per point",
    "us_per_point": "µs per point",
    "global_minimum": "% in the global minimum's basin",
    "best_known": "% in the best known basin",
    "accurate": "% accurate without polishing",
}
NAME_WIDTH = 20  # characters
FILLED = {"left": 0, "right": 1, "bottom": 0, "top": 1}  # saving adds the room for the labels


def heat_maps(findings: Findings) -> Figure:
    """Four for each group of rows, with the best solver and initialiser first."""
    table = findings.at_first_tol(findings.summary)
    table = table[table["initializer"] != PER_TARGET]
    groups = panels(table, findings.by)
    count = "evaluations" if findings.rank_by == "evaluations" else "iterations"
    solvers, starts = (list(table[name].unique()) for name in ("solver", "initializer"))
    starts.sort(key=lambda name: not name)
    lines = [max(wrapped(n, NAME_WIDTH).count("\n") + 1 for n in ns) for ns in (solvers, starts)]
    width = max(3.0, (0.3 + 0.16 * max(lines[1], 1.2)) * len(starts))
    height = max(0.33, 0.13 * lines[0]) * len(solvers)
    longest = min(max(map(len, starts)), NAME_WIDTH)
    room = 0.65 + 0.05 * longest + 0.08 * lines[1] + 0.17 * (max(len(t) for t, _ in groups) // 40)
    figure = Figure(figsize=(2 * width + 0.2, 2 * len(groups) * (height + room)))
    spacing = {"wspace": 0.2 / width, "hspace": room / height}
    grid = figure.subplots(2 * len(groups), 2, gridspec_kw=spacing | FILLED).reshape(-1, 4)
    for (title, rows), axes in zip(groups, grid, strict=True):
        measures = [count, "us_per_point", basin_column(rows), "accurate"]
        for place, (ax, measure) in enumerate(zip(axes, measures, strict=True)):
            _draw(ax, rows, measure, solvers, starts)
            ax.set_title(f"{wrapped(title, 40)}\n{TITLES[measure]}", fontsize=9)
            ax.tick_params(length=0, labelsize=8, labelleft=place % 2 == 0)
    return figure


def _draw(
    ax: Axes, rows: pd.DataFrame, measure: str, solvers: list[str], starts: list[str]
) -> None:
    """Darker is better."""
    is_share = measure in SHARES
    factor, found = 100 if is_share else 1, rows[measure].clip(lower=0 if is_share else 1e-3)
    lowest_share = rows[list(SHARES)].min(axis=None)  # so that a shade means the same in both
    scale = Normalize(lowest_share, 1) if is_share else LogNorm(found.min(), found.max())
    colours = np.ones((len(solvers), len(starts), 4))
    for row, value in zip(rows.to_dict("records"), found, strict=True):
        y, x = solvers.index(row["solver"]), starts.index(row["initializer"])
        merit, text = 0.0, "no\nsteps" if measure != "us_per_point" else "-"
        if not np.isnan(value):
            merit = float(scale(value)) if is_share else 1 - float(scale(value))
            merit = 1.0 if is_share and value == 1 else merit
            colours[y, x] = colormaps["Greens" if is_share else "Blues"](0.08 + 0.8 * merit)
            mean, error = factor * row[measure], factor * row[f"{measure}_se"]
            if is_share and value < 1:
                mean = min(mean, 99.9)  # a miss must not round to 100 %
            decimals = int(mean < 100)
            text = f"{mean:.{decimals}f}" + ("" if np.isnan(error) else f"\n±{error:.{decimals}f}")
        colour = "white" if merit > 0.65 else "black"
        ax.text(x, y, text, ha="center", va="center", fontsize=7.5, color=colour, in_layout=False)
    ax.pcolormesh(np.arange(len(starts) + 1) - 0.5, np.arange(len(solvers) + 1) - 0.5, colours)
    ax.invert_yaxis()
    ax.set_yticks(range(len(solvers)), [wrapped(name, NAME_WIDTH) for name in solvers])
    names = [wrapped(name or "no start", NAME_WIDTH) for name in starts]
    ax.set_xticks(range(len(starts)), names, rotation=40, ha="right", rotation_mode="anchor")
    ax.spines[:].set_visible(False)
