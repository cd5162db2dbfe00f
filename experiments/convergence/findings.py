"""A finished run as means with standard errors, and as blocks to rank and test."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from experiments.common.output import variant_columns
from experiments.common.runner import Run
from mlm_numba.plots.style import pairing
from mlm_numba.registry import SOLVERS
from mlm_numba.workbench.comparison import COLUMNS, PER_TARGET, WORK, ranked

PAIRING = ["solver", "initializer"]
YARDSTICKS = ("exact", "best_known")


def labels(table: pd.DataFrame) -> list[str]:
    return list(map(pairing, table["solver"], table["initializer"]))


def basin_column(table: pd.DataFrame) -> str:
    """Of rows on one objective."""
    on_j = "global_minimum" in table and table["global_minimum"].notna().any()
    return "global_minimum" if on_j else "best_known"


@dataclass
class Findings:
    run: Run
    rank_by: str
    baseline: str | None
    named: list[str]  # the solvers that were asked for by name

    @property
    def work(self) -> str:
        return WORK[self.rank_by]

    @cached_property
    def table(self) -> pd.DataFrame:
        """The rows of every tolerance, with every measure's column."""
        table = self.run.tables["results"]
        table = table.reindex(columns=list(dict.fromkeys([*table, *COLUMNS])))
        # An answer that ran away must rank last, and a mean would skip its NaN.
        return table.fillna({"rmse": np.inf})

    @cached_property
    def by(self) -> list[str]:
        """The data set, and the settings that tell groups of rows apart."""
        return variant_columns(self.table)

    @cached_property
    def by_tol(self) -> list[str]:
        return self.by + ["tol"] * (self.table["tol"].nunique() > 1)

    def at_first_tol(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["tol"] == self.table["tol"].iloc[0]] if "tol" in table else table

    def contestants(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows to test and profile. A yardstick takes part only if it was asked for."""
        unasked = set(YARDSTICKS) - {SOLVERS.resolve(name).name for name in self.named}
        keep = ~table["solver"].isin(unasked) & (table["initializer"] != PER_TARGET)
        return self.at_first_tol(table[keep])

    @cached_property
    def per_split(self) -> pd.DataFrame:
        """Means over K. A pairing that failed at some K has none: the other K may be easier."""
        groups = self.table.groupby([*self.by_tol, "split", *PAIRING], sort=False)
        means, sizes = groups[list(COLUMNS)].mean(), groups.size()
        whole = sizes == sizes.groupby([*self.by_tol, "split"]).transform("max")
        return means[whole].reset_index()

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Means over splits with their standard errors, best first in each group."""
        groups = self.per_split.groupby([*self.by_tol, *PAIRING], sort=False)
        means, errors = groups[list(COLUMNS)].mean(), groups[list(COLUMNS)].sem()
        table = means.join(errors.add_suffix("_se")).assign(splits=groups.size()).reset_index()
        table = pd.concat(self._ranked(rows) for _, rows in table.groupby(self.by_tol, sort=False))
        measures = [name + suffix for name in COLUMNS for suffix in ("", "_se")]
        return table[[*self.by_tol, *PAIRING, "rank", "splits", *measures]]

    def _ranked(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A row without this measure of work has no rank, and comes last."""
        counted = rows[self.work].notna()
        first = ranked(rows[counted], self.rank_by)
        first = first.assign(rank=np.arange(1, len(first) + 1))
        return pd.concat([first, rows[~counted]]).astype({"rank": "Int64"})

    @cached_property
    def by_distance(self) -> pd.DataFrame:
        """The yardstick's rows, whose errors owe nothing to a solver; none for one distance."""
        rows = self.at_first_tol(self.table)
        return rows[rows["solver"].isin(YARDSTICKS) & ("distance" in self.by)]
