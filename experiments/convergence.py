"""Compare solvers, initialisers and objectives over a sweep of K: the chapter's Figure 1."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from experiments.common.cli import read_datasets, run_command
from experiments.common.output import panels, plot_by_share, save_grid, show, variant_columns
from experiments.common.protocol import Protocol, Split, add_objectives, make_protocol, study_parser
from experiments.common.runner import Run, describe, recorded, run_study
from experiments.common.store import Cell, Tables
from mlm_numba.datasets import Dataset
from mlm_numba.plots import plot_convergence
from mlm_numba.plots.curves import usual_size
from mlm_numba.plots.groups import least
from mlm_numba.plots.style import as_text, legend_lines, looks
from mlm_numba.registry import OBJECTIVES, SOLVERS
from mlm_numba.workbench.comparison import ranked
from mlm_numba.workbench.race import Race

CURVES = 40  # points traced, on the first split with the most references
SHARES = {  # a row has the first under J, and the second under any other objective
    "global_minimum": "global_minimum is the share within 1e-6 K ρ⁴ of exact's J, where ρ is the "
    "references' RMS radius.",
    "best_known": "best_known is the share at the lowest value that any solver found, which may "
    "not be the least.",
}
MEASURES = {
    "iterations": "iterations per point",
    "reached": "share at the {}",
    "us_per_point": "µs per point",
}
UNSCORED = dict.fromkeys(["iterations", "converged", *SHARES], np.nan)
Row = dict[str, Any]


def measure(protocol: Protocol, data: Dataset, cell: Cell, n_jobs: int) -> Tables:
    split = protocol.split(data, cell["split"], cell["missing_rate"])
    rows: list[Row] = []
    curves: list[Row] = []
    for place, (size, model) in enumerate(protocol.sweep(split, cell, n_jobs)):
        delta = model.predict_distances(split.X_test)
        n_traced = min(CURVES, len(delta)) if cell["split"] == place == 0 else 0
        for objective in protocol.objective:
            goal = OBJECTIVES.resolve(objective)
            race = Race(model.solve_distances, delta, goal, inputs=split.X_test)
            heat = Heat(race, split, size | {"objective": objective}, cell["timed"])
            rows += heat.run(protocol.pairings(data, objective), n_traced)
            curves += heat.curves
    return {"results": rows, "curves": curves}


@dataclass
class Heat:
    """All pairings on one fit's δ, under one objective."""

    race: Race
    split: Split
    names: Row
    timed: bool
    curves: list[Row] = field(default_factory=list)

    def run(self, pairings: list[Any], n_traced: int) -> list[Row]:
        try:
            best = self.race.best
        except Exception as error:  # a broken objective must not cost the others their rows
            return [
                self.names
                | {"solver": "", "initializer": ""}
                | UNSCORED
                | {"error": describe(error)}
            ]
        rows: list[Row] = []
        solved = []
        for solver, initializer in dict.fromkeys([*pairings, (best.solver, None)]):
            names = self.names | {"solver": solver, "initializer": initializer or ""}
            with recorded(rows, **names, **UNSCORED) as row:
                pairing = SOLVERS.resolve(solver), initializer
                traced = range(n_traced) if n_traced else False
                result = best if solver == best.solver else self.race.run(*pairing, traced)
                row |= self.split.errors(result.y)
                if self.timed:
                    row["us_per_point"] = self.race.microseconds(*pairing)
                solved.append((names, row, result))
        # Scores come last, since any pairing may lower a best known value.
        self.race.settle([result for *_, result in solved])
        for names, row, result in solved:
            row |= self.race.scores(result)
            if result.trace is not None:
                steps = result.trace.to_frame()[["point", "iteration", "cost", "gap", "grad_norm"]]
                self.curves += steps.assign(**names).to_dict("records")
        return rows


def report(run: Run) -> None:
    table = run.tables["results"]
    by = variant_columns(table)
    shares = [name for name in SHARES if table[name].notna().any()]
    columns = ["iterations", "converged", *shares, "us_per_point", "rmse"]
    table = table.assign(
        us_per_point=table.get("us_per_point", np.nan), reached=table[shares].max(axis=1)
    )
    means = table.groupby([*by, "solver", "initializer"], sort=False)[columns].mean()
    title = "Means over K and splits, best first. RMSE is on targets in [0, 1]."
    show(
        "\n".join([title, *(SHARES[name] for name in shares)]),
        pd.concat(ranked(rows) for _, rows in means.groupby(by, sort=False)),
    )
    pairs = list(zip(table["solver"], table["initializer"], strict=True))
    drawings = [partial(_draw_sweep, column=column) for column in MEASURES]
    save_grid(run.path(".png"), panels(table, by), drawings, legend_lines(pairs, marker=True))
    if "curves" in run.tables:
        curves = run.tables["curves"]
        starts = [
            (f"{title}: from {name}", own.assign(top=usual_size(rows, "gap")))
            for title, rows in panels(curves, by)
            for name, own in rows.groupby("initializer", sort=False)
        ]
        handles = legend_lines((solver, None) for solver in curves["solver"])
        save_grid(run.path("_curves.png"), starts, [_draw_curves], handles)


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
    ax.set_ylabel(MEASURES[column].format(least(*rows["objective"].unique())))
    if column == "us_per_point" and rows[column].max() > 10 * rows[column].min():
        ax.set_yscale("log")
    elif column != "reached":
        ax.set_ylim(bottom=0)


def _draw_curves(rows: pd.DataFrame, ax: Axes) -> None:
    plot_convergence(rows, ax, points=rows["point"].unique()[:12])
    if (top := rows["top"].iloc[0]) > 0:  # the same for every initialiser
        ax.set_ylim(1e-14 * top, 1e4 * top)


def main(argv: Sequence[str] | None = None) -> None:
    parser = study_parser("convergence", __doc__)
    add_objectives(parser)
    args = parser.read(argv)
    datasets = read_datasets(args, default=["digits"])
    protocol = make_protocol(args, datasets, objective=["squared"])
    run = run_study(
        "convergence", measure, protocol, datasets, args, timed=lambda split: split == 0
    )
    report(run)
    run.finish()


if __name__ == "__main__":
    run_command(main)
