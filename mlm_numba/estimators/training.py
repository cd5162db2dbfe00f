"""Training data, split by the gaps in its targets into parts that one machine can fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from mlm_numba.arrays import Bools, Ints
from mlm_numba.missing.model import RowModel
from mlm_numba.parts import Part
from mlm_numba.regression.inputs import InputSpace, sample_rows
from mlm_numba.regression.machines import LinearMachine, Machine
from mlm_numba.regression.plan import Plan
from mlm_numba.regression.scaling import Scaling, column_ranges

M = TypeVar("M", Machine, LinearMachine)


@dataclass(frozen=True, eq=False)
class Group(Generic[M]):
    """A machine, the targets that it predicts, and its references as rows of the user's table."""

    machine: M
    columns: Ints
    reference_indices: Ints


class Training(NamedTuple):
    """The rows that have a target, and the plan for them."""

    X: np.ndarray
    Y: np.ndarray  # (N, L), in the user's units
    rows: Ints | None  # their numbers in the user's table, if some were left out
    columns: Ints  # the targets' numbers in the user's y
    targets: Scaling
    plan: Plan

    def subset(self, keep: Bools, columns: Ints) -> "Training":
        Y = self.Y if len(columns) == self.Y.shape[1] else self.Y[:, columns]
        part = self._replace(
            Y=Y, columns=self.columns[columns], targets=self.targets.select(columns)
        )
        if keep.all():
            return part
        plan, rows = self.plan, np.flatnonzero(keep)
        if not isinstance(plan.selector, Part):
            kept = plan.selector[keep[plan.selector]]
            plan = plan._replace(selector=np.searchsorted(rows, kept))
            if not len(kept):
                raise ValueError(
                    f"No row that selector names has a value for target {part.columns[0]}."
                )
        return part._replace(X=self.X[rows], Y=Y[rows], rows=self.user_rows(rows), plan=plan)

    def user_rows(self, rows: Ints) -> Ints:
        return rows if self.rows is None else self.rows[rows]

    def patterns(self) -> list[tuple[Bools, Ints]]:
        """The targets grouped by which rows have them."""
        seen = ~np.isnan(self.Y.T)
        groups: dict[bytes, list[int]] = {}
        for column, rows in enumerate(seen):
            groups.setdefault(rows.tobytes(), []).append(column)
        return [(seen[columns[0]], np.array(columns)) for columns in groups.values()]

    def parts(self, space: InputSpace) -> Iterator[tuple["Training", InputSpace]]:
        """Each set of targets with the rows that have them: just one, if there are no gaps."""
        for rows, columns in self.patterns():
            part = self.subset(rows, columns)
            yield part, space if rows.all() else space.refitted(part.X)

    def fit(self, kind: type[M], space: InputSpace) -> Group[M]:
        machine = kind(space, self.X, self.Y, self.targets, self.plan)
        return Group(machine, self.columns, self.user_rows(machine.chosen))

    def planned(self, **changes: Any) -> "Training":
        return self._replace(plan=self.plan._replace(**changes))

    def filled(self) -> "Training":
        """With each gap in the targets replaced by its mean given the row's other targets."""
        if not np.isnan(self.Y).any():
            return self
        scaled = self.targets.apply(self.Y)
        model = RowModel.fit(scaled[sample_rows(len(scaled), column_ranges(scaled))], 1)
        means = self.targets.undo(model.moments(scaled)[0])
        return self._replace(Y=np.where(np.isnan(self.Y), means, self.Y))
