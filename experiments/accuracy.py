"""Accuracy over a sweep of K, beside outside baselines: the chapter's Figure 3."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from threadpoolctl import threadpool_limits

from experiments.benchmark.baselines import THREADED_ROWS
from experiments.common.cli import read_datasets, run_command
from experiments.common.clock import seconds
from experiments.common.output import panels, plot_by_share, save_grid, show, variant_columns
from experiments.common.protocol import Protocol, Split, make_protocol, study_parser
from experiments.common.runner import Run, recorded, run_study
from experiments.common.store import Cell, Tables
from mlm_numba import EMLMRegressor, MLMRegressorCV
from mlm_numba.datasets import Dataset
from mlm_numba.plots.style import as_text, colours, look, pairing

ESTIMATORS: dict[str, dict[str, Any]] = {
    "MLMRegressorCV": {"color": "#332288", "linewidth": 2},
    "EMLMRegressor": {"color": "#56B4E9", "linewidth": 1},
    "ExtraTrees": {"color": "#666666", "linestyle": "--"},
    "KernelRidge": {"color": "#999933", "linestyle": "-."},
}
FIGURE: dict[str, Any] = {"solver": ["newton", "lm"], "initializer": ["t_mean"]}


def measure(
    protocol: Protocol, data: Dataset, cell: Cell, n_jobs: int, estimators: list[str]
) -> Tables:
    split = protocol.split(data, cell["split"], cell["missing_rate"])
    rows: list[dict[str, Any]] = []
    joint = [pairing for pairing in protocol.pairings(data) if pairing[0] != "cubic"]
    for size, model in protocol.sweep(split, cell, n_jobs):
        with recorded(rows, **size, solver="cubic", initializer="") as row:
            row |= split.errors(model.predict(split.X_test))
        delta = model.predict_distances(split.X_test) if joint else np.empty(0)
        for solver, initializer in dict.fromkeys([*joint, ("exact", None)] if joint else []):
            with recorded(rows, **size, solver=solver, initializer=initializer or "") as row:
                result = model.solve_distances(
                    delta, solver, initializer, inputs=split.X_test, **protocol.solving
                )
                row |= split.errors(result.y)
    for name in estimators:
        with recorded(rows, solver=name, initializer="") as row:
            row |= _score_estimator(name, split, cell, protocol.scale, n_jobs)
    return {"results": rows}


def _score_estimator(
    name: str, split: Split, cell: Cell, scale: str, n_jobs: int
) -> dict[str, float]:
    X, Y, X_test, mean = split.X, split.Y, split.X_test, np.nanmean(split.Y, axis=0)
    if name in ("MLMRegressorCV", "EMLMRegressor"):
        kind = MLMRegressorCV if name == "MLMRegressorCV" else EMLMRegressor
        model = kind(
            distance=cell["distance"],
            selector=cell["selector"],
            scale=scale,
            n_jobs=n_jobs,
            random_state=split.seed,
        )
        mean = np.zeros_like(mean)
    else:
        # The baselines get the same scaling, means in the gaps, and centred targets.
        prepare = make_pipeline(SimpleImputer(), MinMaxScaler()).fit(X)
        X, X_test, Y = prepare.transform(X), prepare.transform(X_test), np.nan_to_num(Y - mean)
        model = ExtraTreesRegressor(100, n_jobs=n_jobs, random_state=split.seed)
        if name == "KernelRidge":
            folds = min(5, len(X))
            grid = {"alpha": np.logspace(-4, 0, 5), "gamma": np.logspace(-2, 2, 5) / X.shape[1]}
            model = GridSearchCV(
                KernelRidge(kernel="rbf"), grid, scoring="neg_mean_squared_error", cv=folds
            )
    # Two BLAS libraries' threads would fight over small problems, and slow the baseline.
    threaded = name != "KernelRidge" or 2000 <= len(X) <= THREADED_ROWS
    with threadpool_limits(None if threaded else 1):
        fit = seconds(partial(model.fit, X, Y[:, 0] if Y.shape[1] == 1 else Y))
    errors = split.errors(model.predict(X_test).reshape(split.Y_test.shape) + mean)
    return errors | {"fit_seconds": fit if cell["timed"] else np.nan}


def report(run: Run) -> None:
    table = run.tables["results"]
    by = variant_columns(table)
    most = table.groupby(by)["share"].transform("max")
    best = table[table["share"].isna() | (table["share"] == most)]
    columns = [name for name in ("rmse", "arrmse", "fit_seconds") if name in best]
    means = best.groupby([*by, "solver", "initializer"], sort=False)[columns].mean()
    show("With the most references; means over splits, on targets scaled to [0, 1]", means)
    if (best["solver"] == "MLMRegressorCV").any():
        show("MLMRegressorCV's RMSE over that of others", _ratios(best, by))
    drawings = [partial(_draw, column=column) for column in ("rmse", "arrmse")]
    save_grid(run.path(".png"), panels(table, by), drawings, formats=run.formats)


def _ratios(best: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    rmse, fit = (
        best.pivot_table(column, by, "solver", sort=False) for column in ("rmse", "fit_seconds")
    )
    others = [name for name in ("cubic", "ExtraTrees", "KernelRidge") if name in rmse]
    ratios = rmse[others].rdiv(rmse["MLMRegressorCV"], axis=0)
    if {"KernelRidge", "MLMRegressorCV"} <= set(fit):
        ratios["times faster than KernelRidge"] = fit["KernelRidge"] / fit["MLMRegressorCV"]
    ratios.index = ratios.index.to_flat_index()
    ratios.loc["geometric mean"] = np.exp(np.log(ratios.where(ratios > 0)).mean())
    return ratios


def _draw(rows: pd.DataFrame, ax: Axes, column: str) -> None:
    shades = colours(set(rows["solver"]) - set(ESTIMATORS))
    for (solver, start), method in rows.groupby(["solver", "initializer"], sort=False):
        label = as_text(pairing(solver, start))
        if solver in ESTIMATORS:
            ax.axhline(method[column].mean(), label=label, **ESTIMATORS[solver])
        else:
            style = look(solver, start, True) | {"color": shades[solver]}
            plot_by_share(method, ax, column, label=label, linewidth=1.2, **style)
    ax.set_ylabel({"rmse": "RMSE", "arrmse": "aRRMSE"}[column])


def main(argv: Sequence[str] | None = None) -> None:
    parser = study_parser("accuracy", __doc__)
    parser.add_names(
        "--estimators", help=f"which of {', '.join(ESTIMATORS)} to add, or none (default: all)"
    )
    args = parser.read(argv)
    estimators = [name for name in args.estimators or ESTIMATORS if name != "none"]
    if unknown := set(estimators) - set(ESTIMATORS):
        raise ValueError(
            f"Unknown estimator {min(unknown)!r}: choose from {', '.join(ESTIMATORS)}."
        )
    datasets = read_datasets(args, default=["digits"])
    protocol = make_protocol(args, datasets, **FIGURE)
    each = partial(measure, estimators=estimators)
    run = run_study(
        "accuracy", each, protocol, datasets, args, lambda split: split == 0, estimators=estimators
    )
    report(run)
    run.finish()


if __name__ == "__main__":
    run_command(main)
