"""Which methods are tested against each other, over what, and what the tests can show."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from experiments.common.output import panels
from experiments.common.statistics import ALPHA, Verdict, blocks_needed, judge
from experiments.convergence.findings import Findings, basin_column, labels
from mlm_numba.workbench.comparison import SHARES


@dataclass
class Contest:
    compared: str  # "pairings" or "distances"
    title: str
    settings: dict[str, object]
    over: str  # "dataset" or "split"
    n_blocks: int
    verdicts: dict[str, Verdict]  # by measure
    notes: list[str]

    @property
    def blocks(self) -> str:
        return {"dataset": "data set", "split": "split"}[self.over] + "s" * (self.n_blocks != 1)

    def caveats(self) -> list[str]:
        said = list(self.notes)
        if self.over == "split" and self.n_blocks > 1:
            said.append(
                "The splits of one data set overlap, so these p-values are too small, and they say "
                "nothing of other data."
            )
        n_pairs = min(len(verdict.pairs) for verdict in self.verdicts.values())
        if self.n_blocks < (needed := blocks_needed(n_pairs)):
            all_pairs = any(len(v.pairs) >= len(v.ranks) for v in self.verdicts.values())
            said.append(
                f"Too few: with {self.n_blocks} {self.blocks}, no Wilcoxon test can reach "
                f"p < {ALPHA}. That takes at least {needed}, with {n_pairs} in the family."
            )
            if all_pairs and self.compared == "pairings":
                said.append("Name a --baseline to test fewer pairs.")
        return said

    def ranks(self) -> pd.DataFrame:
        found = [
            pd.DataFrame({"mean_rank": verdict.ranks, "friedman_p": verdict.friedman})
            .rename_axis("method")
            .reset_index()
            .assign(measure=measure)
            for measure, verdict in self.verdicts.items()
        ]
        return self._described(pd.concat(found))

    def tests(self) -> pd.DataFrame:
        found = [v.pairs.assign(measure=measure) for measure, v in self.verdicts.items()]
        return self._described(pd.concat(found))

    def _described(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table.assign(compared=self.compared)
        first = ["compared", "measure"]
        table = table[[*first, *table.columns.drop(first)]]
        return table.assign(over=self.over, n=self.n_blocks, **self.settings)


def contests(findings: Findings) -> Iterator[Contest]:
    settings = findings.by[1:]
    over = "dataset" if findings.table["dataset"].nunique() > 1 else "split"
    rows = findings.contestants(findings.per_split)
    for title, own in panels(rows.assign(method=labels(rows)), settings) if len(rows) else ():
        measures = [findings.work, basin_column(own), "rmse"]
        yield from _contest("pairings", title, own, settings, over, measures, findings.baseline)
    if len(rows := findings.by_distance):
        others = [name for name in settings if name != "distance"]
        for title, own in panels(rows.assign(method=rows["distance"]), others):
            yield from _contest("distances", title, own, others, over, ["rmse"], None)


def _contest(
    compared: str, title: str, rows: pd.DataFrame, settings: list[str], over: str,
    measures: list[str], baseline: str | None,
) -> Iterator[Contest]:  # fmt: skip
    """Nothing if there are not two methods to compare."""
    verdicts, notes = {}, []
    means = rows.groupby([over, "method"], sort=False)[measures].mean()
    for measure in measures:
        scores = means[measure].unstack(sort=False)
        if lacking := list(scores.columns[scores.isna().any()]):
            notes.append(f"Not tested on {measure}, which they lack: {', '.join(lacking)}.")
        scores = scores.drop(columns=lacking)
        if baseline is not None and baseline not in scores:
            notes.append(f"The baseline lacks {measure} here, so every pair is tested on it.")
        if scores.shape[1] > 1:
            control = baseline if baseline in scores else None
            verdicts[measure] = judge(-scores if measure in SHARES else scores, control)
    if verdicts:
        values = {name: rows[name].iloc[0] for name in settings}
        yield Contest(compared, title, values, over, rows[over].nunique(), verdicts, notes)
