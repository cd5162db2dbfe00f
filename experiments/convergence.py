"""Compare every iterative solver and initialiser over a sweep of K: the chapter's Figure 1."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from experiments.common.cli import read_datasets, run_command
from experiments.common.output import panels, plot_by_share, save_grid, show, variant_columns
from experiments.common.protocol import Protocol, make_protocol, study_parser
from experiments.common.runner import Run, recorded, run_study
from experiments.common.store import Cell, Tables
from mlm_numba.datasets import Dataset
from mlm_numba.plots import plot_convergence
from mlm_numba.plots.style import as_text, legend_lines, looks
from mlm_numba.registry import SOLVERS
from mlm_numba.workbench.comparison import ranked, scores, time_per_point

CURVES = 40  # points traced, on the first split with the most references
MEASURES = {
    "iterations": "iterations per point",
    "global_minimum": "share at the global minimum",
    "us_per_point": "µs per point",
}


def measure(protocol: Protocol, data: Dataset, cell: Cell, n_jobs: int) -> Tables:
    split = protocol.split(data, cell["split"], cell["missing_rate"])
    rows: list[dict[str, Any]] = []
    curves: list[dict[str, Any]] = []
    for place, (size, model) in enumerate(protocol.sweep(split, cell, n_jobs)):
        delta = model.predict_distances(split.X_test)
        exact = model.solve_distances(delta, "exact")
        for solver, initializer in dict.fromkeys([*protocol.pairings(data), ("exact", None)]):
            names = size | {"solver": solver, "initializer": initializer or ""}
            with recorded(rows, **names) as row:
                solve = partial(model.solve_distances, solver=solver, initializer=initializer)
                result = solve(delta)
                row |= scores(result, exact) | split.errors(result.y)
                if cell["timed"]:
                    row["us_per_point"] = time_per_point(solve, delta)
                if cell["split"] == place == 0 and SOLVERS.resolve(solver).is_step:
                    trace = solve(delta, trace=range(min(CURVES, len(delta)))).trace
                    assert trace is not None
                    steps = trace.to_frame()[["point", "iteration", "cost", "gap", "grad_norm"]]
                    curves += steps.assign(**names).to_dict("records")
    return {"results": rows, "curves": curves}


def report(run: Run) -> None:
    table = run.tables["results"]
    by = variant_columns(table)
    columns = ["iterations", "converged", "global_minimum", "us_per_point", "rmse"]
    table = table.assign(us_per_point=table.get("us_per_point", float("nan")))
    means = table.groupby([*by, "solver", "initializer"], sort=False)[columns].mean()
    show(
        "Means over K and splits, best first. global_minimum is the share within 1e-6 K ρ⁴\n"
        "of exact's J, where ρ is the references' RMS radius. RMSE is on targets in [0, 1].",
        pd.concat(ranked(rows) for _, rows in means.groupby(by, sort=False)),
    )
    pairs = list(zip(table["solver"], table["initializer"], strict=True))
    drawings = [partial(_draw_sweep, column=column) for column in MEASURES]
    save_grid(run.path(".png"), panels(table, by), drawings, legend_lines(pairs, marker=True))
    if "curves" in run.tables:
        curves = run.tables["curves"]
        starts = [
            partial(_draw_curves, initializer=name) for name in curves["initializer"].unique()
        ]
        handles = legend_lines((solver, None) for solver in curves["solver"])
        save_grid(run.path("_curves.png"), panels(curves, by), starts, handles)


def _draw_sweep(rows: pd.DataFrame, ax: Axes, column: str) -> None:
    pairings = rows.groupby(["solver", "initializer"], sort=False)
    styles = looks((key for key, _ in pairings), marker=True)
    for key, pairing in pairings:
        if rows["share"].nunique() > 1:
            plot_by_share(pairing, ax, column, linewidth=1.2, **styles[key])
        else:  # one K makes no curve: a column of dots for each solver
            styles[key]["markersize"] = 7
            ax.plot([as_text(key[0])], [pairing[column].mean()], **styles[key])
            ax.tick_params("x", labelrotation=20)
    ax.set_ylabel(MEASURES[column])
    if column == "us_per_point" and rows[column].max() > 10 * rows[column].min():
        ax.set_yscale("log")
    elif column != "global_minimum":
        ax.set_ylim(bottom=0)


def _draw_curves(rows: pd.DataFrame, ax: Axes, initializer: str) -> None:
    top, rows = rows["gap"].quantile(0.9), rows[rows["initializer"] == initializer]
    if len(rows):
        plot_convergence(rows, ax, points=rows["point"].unique()[:12])
    if top > 0:  # the same in every panel
        ax.set_ylim(1e-14 * top, 1e4 * top)
    ax.set_title(as_text(f": from {initializer}"))


def main(argv: Sequence[str] | None = None) -> None:
    args = study_parser("convergence", __doc__).read(argv)
    datasets = read_datasets(args, default=["digits"])
    protocol = make_protocol(args, datasets)
    run = run_study(
        "convergence", measure, protocol, datasets, args, timed=lambda split: split == 0
    )
    report(run)
    run.finish()


if __name__ == "__main__":
    run_command(main)
