"""What the study prints."""

import numpy as np
import pandas as pd

from experiments.accuracy.estimators import ESTIMATORS
from experiments.accuracy.ratios import ratios
from experiments.common.output import show, variant_columns

SCORES = {  # by task, with their titles
    "real": {"rmse": "RMSE", "arrmse": "aRRMSE"},
    "classes": {"error_rate": "error", "log_loss": "log loss"},
    "labels": {
        "ranking_loss": "ranking loss",
        "micro_f1": "micro-F1",
        "micro_f1_matched": "micro-F1 at the training share",
    },
}
UNSEEN = {
    "classes": "Test rows of a class that training lacked are errors, and not in the log loss",
    "labels": "Test rows with a label that was never on in training count like any other",
}


def show_all(results: pd.DataFrame, coverage: float | None) -> None:
    for task, rows in results.groupby("task", sort=False):
        rows = rows.assign(set=set_names(rows))
        if task == "real":
            _show_real(rows, coverage)
        else:
            _show_classified(rows, task)
        _show_times(rows, ESTIMATORS[task][0])


def set_names(rows: pd.DataFrame) -> pd.Series:
    """Each row's data set, with the settings that differ between rows."""
    return rows[variant_columns(rows)].astype(str).agg(", ".join, axis=1)


def _show_real(rows: pd.DataFrame, coverage: float | None) -> None:
    most = rows.groupby("set")["share"].transform("max")
    best = rows[rows["share"].isna() | (rows["share"] == most)]
    columns = [name for name in (*SCORES["real"], "fit_seconds") if name in best]
    by = [*variant_columns(rows), "solver", "initializer"]
    start = "With the most references; means" if most.notna().any() else "Means"
    means = best.groupby(by, sort=False)[columns].mean()
    show(f"{start} over splits, on targets scaled to [0, 1]", means)
    others = ["cubic", "ExtraTrees", "KernelRidge", "CatBoost"]
    _show_ratios(_by_split(best, "rmse"), "RMSE", "MLMRegressorCV", others)
    if coverage and "coverage" in best:
        covered = _by_set(best, "coverage")
        summary = covered.agg(["mean", "min"]).rename({"min": "lowest"})
        show(f"Coverage of {100 * coverage:g} % intervals", pd.concat([covered, summary]))
        _show_score(best, "interval_score", "interval score", "MLMRegressorCV", ["CatBoost"])


def _show_classified(rows: pd.DataFrame, task: str) -> None:
    ours, *others = ESTIMATORS[task]
    for column, title in SCORES[task].items():
        _show_score(rows, column, title, ours, others)
    unseen = rows.drop_duplicates(["set", "split"]).groupby("set", sort=False)["unseen_rows"].sum()
    if unseen.any():
        listed = "; ".join(f"{name} has {n:.0f}" for name, n in unseen[unseen > 0].items())
        print(f"\n{UNSEEN[task]}. Over all splits, {listed}.")


def _show_score(rows: pd.DataFrame, column: str, title: str, ours: str, others: list[str]) -> None:
    means = _by_set(rows, column)
    if not means.empty:
        overall = means.mean(skipna=False).to_frame("mean").T
        show(f"Means over splits: {title}", pd.concat([means, overall]))
        _show_ratios(_by_split(rows, column), title, ours, others, column.startswith("micro_f1"))


def _show_ratios(
    scores: pd.DataFrame, title: str, ours: str, others: list[str], more_is_better: bool = False
) -> None:
    others = [name for name in others if name in scores]
    if ours in scores and others:
        table, notes = ratios(scores, ours, others, more_is_better)
        show(f"{ours}'s {title} over that of others", table)
        for note in notes:
            print(note)


def _show_times(rows: pd.DataFrame, ours: str) -> None:
    """Only sets on which every estimator was timed, so that the totals cover the same work."""
    if "fit_seconds" not in rows or (times := _by_set(rows, "fit_seconds").dropna()).empty:
        return
    summary = {"total": times.sum()}
    if ours in times:
        summary[f"{ours}'s total over it"] = times[ours].sum() / times.sum()
        slower = times.div(times[ours], axis=0)
        summary[f"over {ours}'s, geometric mean"] = np.exp(np.log(slower).mean())
    title = f"Seconds to fit the first split, on {rows['threads'].max():.0f} thread(s)"
    show(title, pd.concat([times, pd.DataFrame(summary).T]))


def _by_split(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """A column for each estimator or solver that has this score."""
    means = rows.groupby(["set", "split", "solver"], sort=False)[column].mean().unstack()
    means = means.reindex(index=rows["set"].unique(), level=0)[rows["solver"].unique()]
    return means.dropna(axis=1, how="all").rename_axis(index=[None, None], columns=None)


def _by_set(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    return _by_split(rows, column).groupby(level=0, sort=False).mean()
