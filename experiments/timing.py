"""Time the single-target C-MLM against the joint model with Newton: the chapter's Figure 2."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.base import clone

from experiments.common.cli import read_datasets, run_command
from experiments.common.output import panels, plot_by_share, save_grid, show, variant_columns
from experiments.common.protocol import Protocol, make_protocol, size_columns, study_parser
from experiments.common.runner import Run, recorded, run_study
from experiments.common.store import Cell, Tables
from mlm_numba.datasets import Dataset
from mlm_numba.plots.style import as_text, colours, look, pairing
from mlm_numba.runtime.clock import seconds

SEPARATE = "cubic, a fit per target"
FIGURE = {"solver": ["newton"], "initializer": ["t_mean"]}


def measure(protocol: Protocol, data: Dataset, cell: Cell, n_jobs: int) -> Tables:
    split = protocol.split(data, cell["split"], cell["missing_rate"])
    rows: list[dict[str, Any]] = []
    n_targets, varied = split.Y.shape[1], np.nanstd(split.Y, axis=0).argmax()
    for wanted in protocol.references:
        # No work is shared across K here: each time is that of a fit from nothing.
        model = protocol.model(split, cell, n_jobs).set_params(n_references=wanted)
        fit = seconds(partial(model.fit, split.X, split.Y))
        size = size_columns(wanted, model, split)
        for solver, initializer in [("cubic", None), *protocol.pairings(data)]:
            with recorded(rows, **size, solver=solver, initializer=initializer or "") as row:
                solve = partial(model.solve, split.X_test, solver, initializer, **protocol.solving)
                predict = seconds(solve)
                row |= {"fit_seconds": fit, "predict_seconds": predict}
        with recorded(rows, **size, solver=SEPARATE, initializer="") as row:
            model = clone(model)  # as the chapter does it; one target is timed, and counted L times
            row["fit_seconds"] = n_targets * seconds(
                partial(model.fit, split.X, split.Y[:, varied])
            )
            row["predict_seconds"] = n_targets * seconds(partial(model.predict, split.X_test))
    return {"results": rows}


def report(run: Run) -> None:
    table = run.tables["results"]
    by, columns = variant_columns(table), ["fit_seconds", "predict_seconds"]
    means = table.groupby([*by, "solver", "initializer", "share"], sort=False)[columns].mean()
    for column in columns:
        show(
            f"{column} by share of references; one fit serves cubic and the joint solvers",
            means[column].unstack(sort=False),
        )
    drawings = [partial(_draw, column=column) for column in columns]
    save_grid(run.path(".png"), panels(table, by), drawings, formats=run.formats)


def _draw(rows: pd.DataFrame, ax: Axes, column: str) -> None:
    shades = colours(set(rows["solver"]) - {SEPARATE})
    for (solver, start), method in rows.groupby(["solver", "initializer"], sort=False):
        name, line = ("cubic", "delta_pm") if solver == SEPARATE else (solver, start)
        style = look(name, line, True) | {"color": shades[name]}
        width = (
            3.5 if solver == "cubic" else 1.5
        )  # its fit is the joint model's, so the lines coincide
        label = pairing(solver, start)
        plot_by_share(method, ax, column, label=as_text(label), linewidth=width, **style)
    ax.set(ylabel=column.replace("_", " time, "), yscale="log")


def main(argv: Sequence[str] | None = None) -> None:
    args = study_parser("timing", __doc__).read(argv)
    datasets = read_datasets(args, default=["digits"])
    protocol = make_protocol(args, datasets, always=FIGURE)
    run = run_study("timing", measure, protocol, datasets, args, timed=lambda split: True)
    report(run)
    run.finish()


if __name__ == "__main__":
    run_command(main)
