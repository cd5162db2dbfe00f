"""A trace's column as the solve goes on, over all traced points."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from mlm_numba.parts import Spec
from mlm_numba.plots.groups import (
    Group,
    J,
    Results,
    chosen_objective,
    gap_label,
    symbol,
    traced_groups,
)
from mlm_numba.plots.layout import Panels, check_choice
from mlm_numba.plots.notes import naming, trace_notes
from mlm_numba.plots.style import Key

MOST_BANDS = 2  # in one panel: more would blend into one
FEW = 0.1  # a curve ends when a smaller share of its points is still running
ROUNDING = 1e-14  # of a column's usual size
X_LABELS = {"iteration": "iteration", "n_evals": "evaluations of the objective"}
LABELS = {
    "grad_norm": "gradient norm",
    "step_norm": "step norm",
    "distance_to_end": "distance to the end",
    "accepted": "share of steps accepted",
    "error": "RMSE",
    "n_evals": X_LABELS["n_evals"],
}
VANISHING = ("gap", "cost", "grad_norm", "step_norm", "distance_to_end")
_NAMES = ["point", "solver", "initializer", "objective"]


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
    x: str = "iteration",
    objective: Spec | None = None,
    panels: str | None = "auto",
) -> Axes:
    """Any trace column by "iteration" or "n_evals": the median over the points still running.

    A curve turns thin once half of its points have stopped, and ends in a dot when fewer than a
    tenth would be left. One or two curves get a band from 10 % to 90 %. `y="error"` is the RMSE of
    all traced points, in which a finished one keeps its answer.

    `points` adds those points' own curves, and `objective` picks one of several. A DataFrame is a
    trace's table with the columns `solver` and `initializer` added, and `objective` unless it is J.
    """
    check_choice("x", x, X_LABELS)
    if isinstance(results, pd.DataFrame):
        found, notes = list(_from_table(results, objective, x)), []
    else:
        groups = traced_groups(results, objective)
        found, notes = list(_from_traces(groups)), trace_notes(groups)
    found, lacking = _having(found, y)
    points, notes = list(points), notes + naming(f"Without the column {y}", lacking)
    tables = [_by_point(each.rows, x, y, points) for each in found]
    signed = y == "cost" and any(each.objective != J and each.rows[y].min() < 0 for each in found)
    limits = _limits(found, y) if y in VANISHING and not signed else None
    grid = Panels((each.key for each in found), ax, panels)
    floor, lines, lengths = limits[0] if limits else -np.inf, [], [1.0]
    for (key, _, _), (values, running) in zip(found, tables, strict=True):
        panel, style = grid.of[key], grid.styles[key]
        if y == "error":
            line = (values.ffill() ** 2).mean(axis=1) ** 0.5
            panel.plot(line.index, line, linewidth=2, **style)
        else:
            line = _summary(values.where(running), running.mean(axis=1), y, floor)
            _draw(panel, line, running.mean(axis=1), style)
            if grid.company(key) <= MOST_BANDS and y != "accepted":
                band = values.where(running).loc[line.index].quantile([0.1, 0.9], axis=1).to_numpy()
                panel.fill_between(line.index, *band, color=style["color"], alpha=0.15, lw=0)
        own = values.where(running)[points].dropna(how="all")
        if len(own):
            panel.plot(own, linewidth=0.7, alpha=0.9 if len(points) < 6 else 0.3, **style)
        lines.append(line)
        lengths += [*line.index[-1:], *(own.index[-1:] if len(points) < 6 else [])]
    _scale(grid.axes, pd.concat(lines), limits)
    if y == "error":
        _keep_errors_in_view(grid.axes[0], lines)
    else:
        notes.insert(0, _reading(y, any(grid.company(key) <= MOST_BANDS for key in grid.of)))
    grid.axes[0].set_xlim(-0.02 * max(lengths), 1.03 * max(lengths))
    grid.axes[0].xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    names = [each.objective for each in found]
    label = (LABELS | {"gap": gap_label(*names), "cost": symbol(*names)}).get(y, y)
    single = [Line2D([], [], color="0.3", linewidth=0.7, label="single points")] if points else []
    return grid.finish(X_LABELS[x], label, notes, single)


def usual_size(table: pd.DataFrame, column: str) -> float:
    """Of a trace's column, or 0. If most iterates have run away, the starts still tell it."""
    starts = table[table["iteration"] == (1 if column in ("step_norm", "damping") else 0)]
    sizes = table[column].quantile(0.9), starts[column].quantile(0.9)
    return float(min((size for size in sizes if size > 0), default=0))


def _having(found: list[_Curves], y: str) -> tuple[list[_Curves], list[str]]:
    """The curves that have the column, and the solvers that lack it."""
    columns = [name for each in found for name in each.rows.select_dtypes(["number", "bool"])]
    if y == "error" and y not in columns:
        raise ValueError(
            "y='error' needs the true answers: give them to compare, or set result.trace.truth."
        )
    check_choice("y", y, (name for name in dict.fromkeys(columns) if name not in _NAMES))
    lacking = [each.key.solver for each in found if y not in each.rows]
    return [each for each in found if y in each.rows], lacking


def _by_point(
    rows: pd.DataFrame, x: str, y: str, points: list[int]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each point's latest value at every x, and whether the point is still running there."""
    if unknown := set(points) - set(rows["point"]):
        raise ValueError(f"Point {min(unknown)} was not traced.")
    value = rows[y].astype(float).clip(-1e150, 1e150)  # infinities have no quantiles
    if y == "accepted":
        value = value.where(rows["iteration"] > 0)
    if y == "distance_to_end":
        value = value.where(value > 0)  # the end's own is 0 by definition
    latest = pd.DataFrame({"x": rows[x], "point": rows["point"], "row": np.arange(len(rows))})
    places = latest.groupby(["x", "point"])["row"].max().unstack()
    running = places.bfill().notna()
    values = value.to_numpy()[places.ffill().fillna(0).to_numpy(int)]
    return pd.DataFrame(values, places.index, places.columns), running


def _summary(values: pd.DataFrame, share_running: pd.Series, y: str, floor: float) -> pd.Series:
    """As far as enough points run, and no further than its last fall below `floor`."""
    values = values[share_running >= FEW]
    line = (values.mean(axis=1) if y == "accepted" else values.median(axis=1)).dropna()
    return line.iloc[: np.flatnonzero(line > floor).max(initial=-1) + 2]


def _draw(ax: Axes, line: pd.Series, share_running: pd.Series, style: dict[str, Any]) -> None:
    ax.plot(line.index, line, linewidth=1, **style)
    most = line[share_running[line.index] >= 0.5]
    ax.plot(most.index, most, linewidth=2.2, color=style["color"], linestyle=style["linestyle"])
    ax.plot(line.index[-1:], line.iloc[-1:], "o", markersize=5, color=style["color"])


def _reading(y: str, bands: bool) -> str:
    what = "Share" if y == "accepted" else "Median" + ", and 10 to 90 %," * bands
    return f"{what} of the running points. Thin below half of them, ending at a tenth."


def _limits(found: list[_Curves], y: str) -> tuple[float, float]:
    """Below the first, all is rounding. Above the second, a solver has run away."""
    table = pd.concat(each.rows.assign(on=each.key.on) for each in found)
    sizes = [usual_size(rows, y) for _, rows in table.groupby("on")]
    size = min((size for size in sizes if size > 0), default=1)
    if y == "gap" and "cost" in table:  # a difference of costs is no more exact than they are
        size = max(size, (table["cost"] - table["gap"]).abs().quantile(0.1))
    return ROUNDING * size, 1e8 * max(size, *sizes)


def _scale(axes: list[Axes], drawn: pd.Series, limits: tuple[float, float] | None) -> None:
    """The panels share their scales."""
    ax, sizes = axes[0], drawn.abs()[drawn != 0]
    if limits is not None:
        low = max(min(each.dataLim.y0 for each in axes) / 2, limits[0])
        high = min(2 * max(each.dataLim.y1 for each in axes), limits[1])
        ax.set_ylim(*((low, high) if low < high else (limits[0], 1e3 * limits[0])))
        ax.set_yscale("log")
    elif sizes.max() > 100 * sizes.min():
        if (drawn > 0).all():
            ax.set_yscale("log")
        else:
            ax.set_yscale("symlog", linthresh=max(sizes.min(), 1e-8 * sizes.max()))


def _keep_errors_in_view(ax: Axes, lines: list[pd.Series]) -> None:
    """One wild iterate rules an RMSE, and would flatten every other curve."""
    top = 2 * np.fmax.reduce([*(line.iloc[0] for line in lines), min(e.iloc[-1] for e in lines)])
    if 0 < top < max(line.max() for line in lines):
        low = min(line.min() for line in lines)
        ax.set(yscale="linear", ylim=(low - 0.05 * (top - low), top))


def _from_traces(groups: list[Group]) -> Iterator[_Curves]:
    for group in groups:
        # Each trace has its own best known values, and one may have found lower ones than another.
        lowest = None if group.objective == J else group.least_cost()
        for result, trace in group.traced:
            rows = trace.to_frame()
            if lowest is not None:
                rows["gap"] = (rows["cost"] - lowest[rows["point"]]).clip(lower=0)
            yield _Curves(group.key(result), group.objective, rows)


def _from_table(table: pd.DataFrame, objective: Spec | None, x: str) -> Iterator[_Curves]:
    if missing := {"solver", "initializer", "point", "iteration", x} - set(table):
        raise ValueError(f"The table lacks the columns {', '.join(sorted(missing))}.")
    if table.empty:
        raise ValueError("The table has no rows.")
    table = table.assign(objective=table.get("objective", J))
    if objective is not None:
        wanted = chosen_objective(objective, list(table["objective"].unique()))
        table = table[table["objective"] == wanted]
    by = ["solver", "initializer", "objective"]
    for (solver, initializer, name), rows in table.groupby(by, sort=False):
        yield _Curves(Key(solver, initializer, symbol(name)), name, rows.reset_index(drop=True))
