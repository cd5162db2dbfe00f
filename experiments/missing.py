"""RMSE as input cells go missing, by strategy: the study of Mesquita, Gomes and Souza Junior."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.base import clone
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from experiments.common.cli import read_datasets, run_command
from experiments.common.output import panels, save_grid, show, variant_columns
from experiments.common.protocol import PUBLISHED, Protocol, Split, make_protocol, study_parser
from experiments.common.runner import Run, recorded, run_study
from experiments.common.store import Cell, Tables
from mlm_numba import EMImputer, MLMRegressor
from mlm_numba.arrays import Floats
from mlm_numba.datasets import Dataset

SLIDES = ["concrete", "housing", "servo", "stock", "breast_cancer", "wine"]
DEFAULT = "ESD, mixture (default)"
Strategy = Callable[[MLMRegressor, Split], Floats]


def drop_rows(model: MLMRegressor, split: Split) -> Floats:
    """Train on the complete rows. A query cannot be dropped, so its gaps get their means."""
    complete = ~np.isnan(split.X).any(axis=1)
    if complete.sum() < (model.n_references if isinstance(model.n_references, int) else 2):
        return np.full(split.Y_test.shape, np.nan)
    # Scaled by all rows: the range of a few complete ones would be far too narrow.
    prepare = make_pipeline(MinMaxScaler(), SimpleImputer()).fit(split.X)
    fitted = (
        clone(model)
        .set_params(scale=None)
        .fit(prepare.transform(split.X[complete]), split.Y[complete])
    )
    return fitted.predict(prepare.transform(split.X_test))


def imputed(imputer: Any) -> Strategy:
    def strategy(model: MLMRegressor, split: Split) -> Floats:
        pipeline = clone(make_pipeline(MinMaxScaler(), imputer, model))
        return pipeline.fit(split.X, split.Y).predict(split.X_test)

    return strategy


def with_distance(distance: str) -> Strategy:
    def strategy(model: MLMRegressor, split: Split) -> Floats:
        return (
            clone(model).set_params(distance=distance).fit(split.X, split.Y).predict(split.X_test)
        )

    return strategy


STRATEGIES: dict[str, tuple[Strategy, str, str]] = {
    "drop rows": (drop_rows, "#888888", ":x"),
    "column mean": (imputed(SimpleImputer()), "#E69F00", ":s"),
    "EM imputation": (imputed(EMImputer(ignore_wild=False)), "#009E73", "-^"),
    "ESD, one Gaussian": (with_distance("esd(n_components=1)"), "#0072B2", "-D"),
    DEFAULT: (with_distance("esd"), "#000000", "-o"),
    "IterativeImputer": (imputed(IterativeImputer(random_state=0)), "#CC79A7", "--v"),
    "KNNImputer": (imputed(KNNImputer()), "#D55E00", "--P"),
}


def measure(protocol: Protocol, data: Dataset, cell: Cell, n_jobs: int) -> Tables:
    split = protocol.split(data, cell["split"], cell["missing_rate"])
    model = protocol.model(split, cell, n_jobs).set_params(n_references=protocol.references[0])
    rows: list[dict[str, Any]] = []
    for name, (strategy, *_) in STRATEGIES.items():
        if name.startswith("ESD") and cell["distance"] not in ("auto", "esd"):
            continue  # another distance goes behind the imputers only
        with recorded(rows, strategy=name) as row:
            row |= split.errors(strategy(model, split))
    return {"results": rows}


def report(run: Run) -> None:
    table = run.tables["results"]
    by = [name for name in variant_columns(table) if name != "missing_rate"]
    rmse = table.pivot_table("rmse", [*by, "missing_rate"], "strategy", sort=False)
    show("RMSE on targets scaled to [0, 1]; - where too few rows are complete", rmse)
    if DEFAULT in rmse:
        ratios = rmse.drop(columns=DEFAULT).rdiv(rmse[DEFAULT], axis=0)
        means = np.exp(np.log(ratios.where(ratios > 0)).groupby("missing_rate").mean())
        show(
            "The default's RMSE over each other strategy's: geometric means over the data sets",
            means,
        )
    save_grid(run.path(".png"), panels(table, by), [_draw], formats=run.formats)


def _draw(rows: pd.DataFrame, ax: Axes) -> None:
    for name, each in rows.groupby("strategy", sort=False):
        found = each.groupby("missing_rate")["rmse"].agg(["mean", "sem"])
        _, colour, line = STRATEGIES[name]
        ax.errorbar(
            100 * found.index,
            found["mean"],
            found["sem"],
            fmt=line,
            color=colour,
            label=name,
            markersize=4,
            linewidth=1.2,
            capsize=2,
        )
    # Dropping rows is so much worse that it would flatten the other curves.
    others = (
        rows[rows["strategy"] != "drop rows"].groupby(["strategy", "missing_rate"])["rmse"].mean()
    )
    margin = 0.15 * np.ptp(others) + 0.03 * others.max()
    ax.set_ylim(others.min() - margin, others.max() + 2 * margin)
    ax.set(xlabel="input cells removed, %", ylabel="RMSE ± standard error")


def main(argv: Sequence[str] | None = None) -> None:
    parser = study_parser("missing", __doc__, solvers=False)
    args = parser.read(argv)
    datasets = read_datasets(args, default=SLIDES if args.data_dir else SLIDES[-2:])
    rates = [tenth / 10 for tenth in range(7)]
    protocol = make_protocol(
        args, datasets, PUBLISHED, splits=5, references=[1.0], missing_rate=rates
    )
    if len(protocol.references) > 1:
        raise ValueError("This study takes one value for --references.")
    run = run_study("missing", measure, protocol, datasets, args, timed=lambda split: False)
    report(run)
    run.finish()


if __name__ == "__main__":
    run_command(main)
