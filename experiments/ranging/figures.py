"""The floor plan and the distribution of errors, a row of two panels per survey."""

from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from experiments.common.output import save_grid
from experiments.ranging.survey import Survey, sample
from mlm_numba import locate
from mlm_numba.plots.style import SPARE_COLOURS, as_text

SHOWN = 40  # scans on a floor plan
LOOKS: dict[str, dict[str, Any]] = {
    "locate": {"color": "#D55E00", "linewidth": 2.4, "zorder": 3},
    "scipy": {"color": "black", "linestyle": ":", "zorder": 4},
    "scipy soft_l1": {"color": "black", "linestyle": "--", "zorder": 4},
}
COLOURS = ("#999999", "#0072B2", "#009E73", "#56B4E9", *SPARE_COLOURS)


def save_figure(path: Path, surveys: list[Survey], errors: list[pd.DataFrame]) -> None:
    groups = [(survey.name, table) for survey, table in zip(surveys, errors, strict=True)]
    survey_of = {id(table): survey for survey, table in zip(surveys, errors, strict=True)}
    drawings = [
        lambda table, ax: _draw_plan(survey_of[id(table)], ax),
        lambda table, ax: _draw_errors(survey_of[id(table)], table, ax),
    ]
    save_grid(path, groups, drawings)


def _draw_plan(survey: Survey, ax: Axes) -> None:
    shown = survey.select(sample(len(survey), SHOWN))
    y = locate(shown.anchors, shown.ranges, near=shown.near).y[:, :2]
    ax.plot(*survey.anchors[:, :2].T, "k^", markersize=7, label="anchor", zorder=4)
    if shown.truth is not None:
        truth = shown.truth[:, :2]
        joins = list(np.stack([truth, y], axis=1))
        ax.add_collection(LineCollection(joins, colors="0.5", linewidths=0.7))
        ax.plot(*truth.T, "o", color="0.3", fillstyle="none", markersize=5, label="true position")
    ax.plot(*y.T, ".", color=LOOKS["locate"]["color"], markersize=5, label="position from locate")
    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xlabel="x, m", ylabel="y, m", title=f": {len(shown):,} of {len(survey):,} scans")


def _draw_errors(survey: Survey, errors: pd.DataFrame, ax: Axes) -> None:
    colours, shares = cycle(COLOURS), np.arange(len(errors) + 1) / len(errors)
    for name, column in errors.items():
        look = LOOKS.get(str(name)) or {"color": next(colours), "linewidth": 1.2}
        ax.step(np.append(0, np.sort(column)), shares, where="post", label=as_text(name), **look)
    # The tails of the worst methods would squeeze all lines against the axis.
    right = 1.2 * np.median(np.quantile(errors, 0.95, axis=0, method="inverted_cdf"))
    ax.set_xlim(0, right if 0 < right < np.inf else None)
    measure = "mean absolute residual" if survey.truth is None else "position error"
    ax.set(xlabel=f"{measure}, m", ylabel="share of scans within it", ylim=(0, 1.01))
    ax.set_title(f": {len(errors):,} scans")
