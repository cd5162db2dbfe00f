"""The results of single points: as a table, and pooled into performance profiles."""

import numpy as np
import pandas as pd

from experiments.common.output import write_csv
from experiments.common.runner import Run
from experiments.common.store import unpack
from experiments.convergence.findings import PAIRING, Findings
from mlm_numba.arrays import Floats
from mlm_numba.plots.profiles import over_the_least, share_within
from mlm_numba.solving.status import MEANINGS

FIT = ["split", "K", "share"]  # with a group's columns, they tell one set of problems
MEASURES = ["iterations", "evaluations", "status", "converged", "basin", "accurate", "gap", "rmse"]
TAUS = np.append(2 ** (np.arange(81) / 8), np.inf)


def write_points(run: Run) -> None:
    if "_points" not in run.tables:
        return
    stored = run.tables["_points"]
    found = [pd.DataFrame(unpack(packed)) for packed in stored["points"]]
    points = pd.concat(found).rename_axis("point").reindex(columns=MEASURES).reset_index()
    points["status"] = np.array(list(MEANINGS))[points["status"]]
    points = points.astype({"iterations": "Int64", "evaluations": "Int64"})
    names = stored.drop(columns=["points", "timed"]).loc[stored.index.repeat(list(map(len, found)))]
    write_csv(names.reset_index(drop=True).join(points), run.path("_points.csv"))


def profiles(findings: Findings) -> pd.DataFrame:
    """The share solved within τ times the least work, where each data set weighs the same."""
    settings, found = findings.by[1:], []
    rows = findings.contestants(findings.table).dropna(subset=findings.work)
    if len(rows):
        keys = [*findings.by, *FIT, *PAIRING, "tol"]
        # A count and a share of references may come to the same fit.
        stored = findings.run.tables["_points"][[*keys, "points"]].drop_duplicates(keys)
        rows = rows.drop_duplicates(keys).merge(stored, on=keys)
        for _, group in rows.groupby(settings, sort=False) if settings else [((), rows)]:
            pooled = _pooled(group, findings.work)
            found.append(pooled.assign(**{name: group[name].iloc[0] for name in settings}))
    columns = [*settings, *PAIRING, "tau", "solved"]
    table = pd.concat(found)[columns] if found else pd.DataFrame(columns=columns)
    return table.assign(work=findings.rank_by)


def _pooled(rows: pd.DataFrame, work: str) -> pd.DataFrame:
    """Of the pairings that ran on every data set. One that failed on a fit solved none of it."""
    everywhere = rows.groupby(PAIRING)["dataset"].transform("nunique") == rows["dataset"].nunique()
    rows = rows[everywhere]
    pairings = list(dict.fromkeys(zip(rows["solver"], rows["initializer"], strict=True)))
    shares = []
    for _, own in rows.groupby("dataset"):
        efforts = [_efforts(fit, pairings, work) for _, fit in own.groupby(FIT)]
        shares.append(solved_within(np.hstack(efforts)))
    means = np.mean(shares, axis=0) if shares else []
    table = [
        (*pairing, tau, share)
        for pairing, curve in zip(pairings, means, strict=True)
        for tau, share in zip(TAUS, curve, strict=True)
    ]
    return pd.DataFrame(table, columns=[*PAIRING, "tau", "solved"])


def _efforts(fit: pd.DataFrame, pairings: list[tuple[str, str]], work: str) -> Floats:
    """(pairings, points), infinite where an answer is not accurate."""
    found = {}
    for row in fit.itertuples():
        points = unpack(row.points)
        # Points are not timed one by one, so each takes its pairing's mean.
        effort = np.maximum(points[work], 1) if work in points else row.us_per_point
        found[row.solver, row.initializer] = np.where(points["accurate"], effort, np.inf)
    failed = np.full(len(points["accurate"]), np.inf)
    return np.array([found.get(pairing, failed) for pairing in pairings])


def solved_within(efforts: Floats) -> Floats:
    """(pairings, TAUS). At τ = ∞ it is the share solved at all."""
    return np.array([share_within(ratios, TAUS) for ratios in over_the_least(efforts)])
