"""Errors by K where there is a sweep, and otherwise scores by data set."""

from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from experiments.accuracy.tables import SCORES, set_names
from experiments.common.output import panels, plot_by_share, save_grid, variant_columns
from experiments.common.runner import Run
from mlm_numba.plots.style import as_text, colours, look, pairing

TUNED, PLAIN = {"color": "#332288", "linewidth": 2}, {"color": "#56B4E9", "linewidth": 1}
STYLES: dict[str, dict[str, Any]] = {
    "MLMRegressorCV": TUNED,
    "MLMClassifierCV": TUNED,
    "EMLMRegressor": PLAIN,
    "MLMClassifier": PLAIN,
    "ExtraTrees": {"color": "#666666", "linestyle": "--"},
    "KernelRidge": {"color": "#999933", "linestyle": "-."},
    "CatBoost": {"color": "#882255", "linestyle": ":"},
}
MARKERS = {"ExtraTrees": "^", "KernelRidge": "s", "CatBoost": "D"}


def draw_all(run: Run) -> None:
    for task, rows in run.tables["results"].groupby("task", sort=False):
        if rows["share"].notna().any():
            ending, draw, groups = ".png", draw_sweep, panels(rows, variant_columns(rows))
        else:
            ending, draw, groups = f"_{task}.png", _draw_by_set, panels(rows, [])
        drawings = [partial(draw, column=column) for column in SCORES[task]]
        save_grid(run.path(ending), groups, drawings, formats=run.formats)


def draw_sweep(rows: pd.DataFrame, ax: Axes, column: str) -> None:
    shades = colours(set(rows["solver"]) - set(STYLES))
    for (solver, start), method in rows.groupby(["solver", "initializer"], sort=False):
        label = as_text(pairing(solver, start))
        if solver in STYLES:
            ax.axhline(method[column].mean(), label=label, **STYLES[solver])
        else:
            style = look(solver, start, True) | {"color": shades[solver]}
            plot_by_share(method, ax, column, label=label, linewidth=1.2, **style)
    ax.set_ylabel(SCORES["real"][column])


def _draw_by_set(rows: pd.DataFrame, ax: Axes, column: str) -> None:
    places, names = pd.factorize(set_names(rows))
    for name, own in rows.assign(place=places).groupby("solver", sort=False):
        means, colour = own.groupby("place")[column].mean(), STYLES[name]["color"]
        ax.plot(
            means, means.index, MARKERS.get(name, "o"), color=colour, fillstyle="none", label=name
        )
    ax.set_yticks(range(len(names)), map(as_text, names), fontsize="small")
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_xlabel(SCORES[rows["task"].iloc[0]][column])
