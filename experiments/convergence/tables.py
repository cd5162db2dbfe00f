"""The study's tables: printed, as CSV and, on request, as LaTeX."""

import textwrap
from collections.abc import Iterator
from math import floor, log10
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.common.latex import latex_table
from experiments.common.output import panels, show, write_csv, write_text
from experiments.convergence.contests import Contest, contests
from experiments.convergence.findings import PAIRING, Findings, labels
from mlm_numba.workbench.comparison import COLUMNS, PER_TARGET

MEANINGS = {
    "iterations": "steps tried per point, rejected ones included",
    "evaluations": "evaluations of the objective per point, line searches included",
    "converged": "the share that stopped at a minimum, local or global",
    "global_minimum": "the share in the basin of J's global minimum, which they reach once "
    "damped Newton polishes them",
    "best_known": "the share in the basin of the lowest value that any solver found, which may not "
    "be the least",
    "accurate": "the share that came within a scaled 1e-6 of that value without polishing",
    "us_per_point": "microseconds per point, start included",
    "rmse": "the error of the predictions, on targets in [0, 1]",
}
SHOWN_TAUS = {1.0: "within 1", 2.0: "within 2", 4.0: "within 4", np.inf: "at all"}


class Sheet(NamedTuple):
    """A table of text, ready to be read."""

    title: str
    table: pd.DataFrame
    notes: list[str]


def report(findings: Findings, profiles: pd.DataFrame, latex: bool) -> None:
    run, held = findings.run, list(contests(findings))
    write_csv(findings.summary, run.path("_summary.csv"))
    write_csv(profiles, run.path("_profiles.csv"))
    if held:
        write_csv(pd.concat(each.ranks() for each in held), run.path("_ranks.csv"))
        write_csv(pd.concat(each.tests() for each in held), run.path("_tests.csv"))
    sheets = {
        "summary": list(_summaries(findings)),
        "distances": list(_distances(findings)),
        "profiles": list(_profiles(findings, profiles)),
        "ranks": [_ranks(contest) for contest in held],
    }
    for name, each in sheets.items():
        # Summaries share their notes, which a terminal needs only once.
        notes: dict[str, None] = {}
        for sheet in each:
            show(textwrap.fill(sheet.title, 100), sheet.table)
            notes |= dict.fromkeys(sheet.notes)
            if name != "summary" or sheet is each[-1]:
                print(*(textwrap.fill(n, 100, subsequent_indent="  ") for n in notes), sep="\n")
                notes = {}
        if latex and each:
            tables = [latex_table(s.table, " ".join([s.title, *s.notes])) for s in each]
            write_text(run.path(f"_{name}.tex"), "\n".join(tables))


def with_error(mean: float, error: float) -> str:
    """To the second digit of the error, and to four of the mean at the most."""
    if np.isnan(mean):
        return "-"
    if not (np.isfinite(mean) and np.isfinite(error)):
        return f"{mean:.4g}"
    if abs(mean) >= 1e6 or not (mean and error):
        return f"{mean:.4g} ± {error:.2g}"
    decimals = max(0, min(1 - floor(log10(error)), 3 - floor(log10(abs(mean)))))
    return f"{mean:.{decimals}f} ± {error:.{decimals}f}"


def _summaries(findings: Findings) -> Iterator[Sheet]:
    for title, rows in panels(findings.summary, findings.by_tol):
        measures = [name for name in COLUMNS if rows[name].notna().any()]
        table = rows[PAIRING].assign(rank=rows["rank"].astype("string").fillna("-"))
        for name in measures:
            table[name] = list(map(with_error, rows[name], rows[f"{name}_se"]))
        notes = [f"{name}: {MEANINGS[name]}." for name in measures]
        if rows["iterations"].isna().any():
            notes.append("A closed form or other solver of blocks has no steps to count.")
        if (rows["initializer"] == PER_TARGET).any():
            notes.append(f"{PER_TARGET}: a model for each target, so only its RMSE compares.")
        n = rows["splits"].max()
        spread = f"± the standard error over {n} splits" if n > 1 else "of one split"
        if n > 1 and findings.rank_by != "time":
            notes.append("Only the first split is timed, so times have no standard error.")
        if findings.run.errors:
            notes.append("A pairing's means leave out the splits in which it failed.")
        order = f"Ranked by basin, then accuracy, then {findings.rank_by}."
        yield Sheet(f"{title}: means over K, {spread}. {order}", table.set_index(PAIRING), notes)


def _distances(findings: Findings) -> Iterator[Sheet]:
    if findings.by_distance.empty:
        return
    splits = findings.by_distance.groupby([*findings.by, "split"], sort=False)["rmse"].mean()
    found = splits.groupby(findings.by, sort=False).agg(rmse="mean", rmse_se="sem")
    write_csv(found.reset_index(), findings.run.path("_distances.csv"))
    texts = pd.Series(list(map(with_error, found["rmse"], found["rmse_se"])), found.index)
    title = "RMSE by distance at the best minimum: means over K, ± the standard error over splits."
    yield Sheet(title, texts.unstack("distance").fillna("-").rename_axis(columns=None), [])


def _profiles(findings: Findings, profiles: pd.DataFrame) -> Iterator[Sheet]:
    rows = profiles[profiles["tau"].isin(SHOWN_TAUS)]
    for title, own in panels(rows, findings.by[1:]) if len(rows) else ():
        table = own.assign(pairing=labels(own)).pivot(
            index="pairing", columns="tau", values="solved"
        )
        table = table.sort_values([2.0, np.inf], ascending=False).map("{:.3f}".format)
        yield Sheet(
            f"Performance profiles{_where(title)}: the share of points solved accurately within "
            f"1, 2 and 4 times the least {findings.rank_by} that any pairing needed.",
            table.rename(columns=SHOWN_TAUS).rename_axis(columns=None),
            ["Points are pooled over K, splits and data sets, and each data set weighs the same."],
        )


def _ranks(contest: Contest) -> Sheet:
    columns, notes = {}, []
    for measure, verdict in contest.verdicts.items():
        p_values = verdict.against_control().map("{:.2g}".format)
        p_values[verdict.control] = "control"
        columns[f"{measure} rank"] = verdict.ranks.sort_values().map("{:.2f}".format)
        columns[f"{measure} p"] = p_values
    order = dict.fromkeys(name for column in columns.values() for name in column.index)
    table = pd.DataFrame(columns).loc[list(order)].fillna("-").rename_axis(contest.compared[:-1])
    notes.append(
        "p: Wilcoxon's two-sided test against the control, Holm-corrected over all tested pairs."
    )
    friedman = [
        f"{v.friedman:.2g} for {measure}"
        for measure, v in contest.verdicts.items()
        if not np.isnan(v.friedman)
    ]
    notes.append(
        f"Friedman's test that all ranks are alike gives p = {', '.join(friedman)}."
        if friedman
        else "Friedman's test needs three methods, and two data sets or splits."
    )
    title = f"Mean ranks over {contest.n_blocks} {contest.blocks}{_where(contest.title)}"
    return Sheet(f"{title}; 1 is best.", table, notes + contest.caveats())


def _where(title: str) -> str:
    return f", with {title}" if title else ""
