"""One column of a comparison's table, as a grid of solvers and initialisers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from mlm_numba.parts import Spec
from mlm_numba.plots.groups import J, chosen_objective, symbol
from mlm_numba.plots.layout import axes, check_choice, set_title, wrapped_to_fit
from mlm_numba.solving.results import Result

SHARES = ("converged", "global_minimum", "best_known", "accurate")
COUNTS = ("iterations", "evaluations")
NO_START = {"-": "no start", "per target": "per target"}


def plot_heatmap(
    comparison: Mapping[str, Result] | pd.DataFrame,
    ax: Axes | None = None,
    column: str = "iterations",
    *,
    objective: Spec | None = None,
) -> Axes:
    """A column of a comparison's table, with the numbers in the cells. Darker is better.

    A DataFrame indexed like that table will do too. `objective` picks one of several; the default
    is the first that has the column.
    """
    if isinstance(ax, str):
        raise ValueError(f"The second argument is the ax: write column={ax!r}.")
    table, name = _table(comparison, column, objective)
    values = table[column].astype(float)
    blocks = table.index[table["evaluations"] == 0] if "evaluations" in table else table.index[:0]
    if column in COUNTS:
        values = values.mask(values.index.isin(blocks))
    cells = values.unstack("initializer")
    cells = cells[sorted(cells, key=lambda start: (start in NO_START, start))]
    started = {solver for solver, start in values.index if start not in NO_START}
    cells = cells.loc[sorted(cells.index, key=lambda solver: solver not in started)]
    ax = axes(ax, (max(2.5 + cells.shape[1], 6), 2 + 0.55 * len(cells)))
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
    norm = (LogNorm if 0 < 30 * low < high else Normalize)(low, high)
    colours = "Blues" if column in SHARES else "Blues_r"
    image = ax.imshow(cells.to_numpy(), colours, norm, aspect="auto")
    for solver, start in values.index:
        value = values[solver, start]
        dark = np.isfinite(value) and np.mean(image.to_rgba(value)[:3]) < 0.55
        ax.text(
            cells.columns.get_loc(start),
            cells.index.get_loc(solver),
            _written(value, column),
            color="white" if dark else "black",
            fontsize="small",
            ha="center",
            va="center",
        )
    in_blocks = set(blocks.get_level_values("solver"))
    solvers = [
        wrapped_to_fit(each, 1.7) + "\n(whole blocks)" * (each in in_blocks) for each in cells.index
    ]
    starts = [wrapped_to_fit(NO_START.get(each, each), 1.7) for each in cells]
    ax.set_yticks(range(len(solvers)), solvers, fontsize="small")
    slanted: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(starts)), starts, fontsize="small", **slanted)
    ax.set(xlabel="initialiser", ylabel="solver")
    set_title(ax, column + ("" if name == J else f" on {symbol(name)}"))
    return ax


def _table(comparison: object, column: str, objective: Spec | None) -> tuple[pd.DataFrame, str]:
    """One objective's rows, and its name."""
    table = (
        comparison if isinstance(comparison, pd.DataFrame) else getattr(comparison, "table", None)
    )
    if table is None or table.index.names[-2:] != ["solver", "initializer"]:
        raise ValueError("Give what compare() returns, or a table indexed by solver, initializer.")
    check_choice("column", column, table.select_dtypes("number"))
    if not table.index.is_unique:
        raise ValueError("The table has several rows for one pairing: take their mean first.")
    if table.index.nlevels == 2:
        table = pd.concat({next(iter(getattr(comparison, "best", [J]))): table})
    names = list(table.index.unique(0))
    if objective is None:
        name = next((each for each in names if table.xs(each)[column].notna().any()), names[0])
    else:
        name = chosen_objective(objective, names)
    return table.xs(name), name


def _written(value: float, column: str) -> str:
    if np.isnan(value):
        return "–"
    if column in SHARES:  # a single miss must not round to 100 %
        return "100%" if value == 1 else f"{min(value, 0.999):.1%}"
    return f"{value:.3g}" if column != "rmse" and abs(value) < 999.5 else f"{value:.4g}"
