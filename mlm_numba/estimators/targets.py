"""Real-valued targets: checking them, their gaps, and the base of the regressors."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_array, check_consistent_length

from mlm_numba.arrays import Bools, Floats, Ints, floats
from mlm_numba.estimators.base import BaseMLM
from mlm_numba.missing.model import RowModel
from mlm_numba.parts import Part
from mlm_numba.regression.inputs import InputSpace, check_magnitude, sample_rows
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
    targets: Scaling
    plan: Plan

    def subset(self, keep: Bools, columns: Ints) -> "Training":
        Y = self.Y if len(columns) == self.Y.shape[1] else self.Y[:, columns]
        part = self._replace(Y=Y, targets=self.targets.select(columns))
        if keep.all():
            return part
        plan, rows = self.plan, np.flatnonzero(keep)
        if not isinstance(plan.selector, Part):
            kept = plan.selector[keep[plan.selector]]
            plan = plan._replace(selector=np.searchsorted(rows, kept))
            if not len(kept):
                raise ValueError(f"No row that selector names has a value for target {columns[0]}.")
        return Training(self.X[rows], Y[rows], self.user_rows(rows), part.targets, plan)

    def user_rows(self, rows: Ints) -> Ints:
        return rows if self.rows is None else self.rows[rows]

    def patterns(self) -> list[tuple[Bools, Ints]]:
        """The targets grouped by which rows have them."""
        seen = ~np.isnan(self.Y.T)
        groups: dict[bytes, list[int]] = {}
        for column, rows in enumerate(seen):
            groups.setdefault(rows.tobytes(), []).append(column)
        return [(seen[columns[0]], np.array(columns)) for columns in groups.values()]

    def fit_groups(self, kind: type[M], space: InputSpace) -> list[Group[M]]:
        """A machine for each set of targets that the same rows have: one, if there are no gaps."""
        groups = []
        for rows, columns in self.patterns():
            part = self.subset(rows, columns)
            own = space if rows.all() else space.refitted(part.X)
            machine = kind(own, part.X, part.Y, part.targets, part.plan)
            groups.append(Group(machine, columns, part.user_rows(machine.chosen)))
        return groups

    def filled(self) -> "Training":
        """With each gap in the targets replaced by its mean given the row's other targets."""
        if not np.isnan(self.Y).any():
            return self
        scaled = self.targets.apply(self.Y)
        model = RowModel.fit(scaled[sample_rows(len(scaled), column_ranges(scaled))], 1)
        means = self.targets.undo(model.moments(scaled)[0])
        return self._replace(Y=np.where(np.isnan(self.Y), means, self.Y))


class BaseRegressor(MultiOutputMixin, RegressorMixin, BaseMLM):
    predict: Callable[..., Floats]

    def _training(self, table: np.ndarray, y: ArrayLike, alpha: float) -> Training:
        self._require_y(y)
        Y = check_array(y, ensure_2d=False, ensure_all_finite="allow-nan", input_name="y")
        check_consistent_length(table, Y)
        self._flat, Y = Y.ndim == 1, Y.reshape(len(Y), -1)
        Y = floats(Y) if Y.dtype == object else Y
        ranges = column_ranges(Y)
        if ranges.empty.any():
            column = int(ranges.empty.argmax())
            name = y.columns[column] if hasattr(y, "columns") else column
            raise ValueError(f"Target {name!r} has no values: all are NaN.")
        if self.scale is None:
            check_magnitude((ranges.high - ranges.low).max(), "y")
        self._targets, self._n_rows = Scaling.fit(ranges, self.scale), len(Y)
        training = Training(table, Y, None, self._targets, self._plan(len(Y), alpha))
        keep = np.logical_not(np.isnan(Y).all(axis=1))
        if left_out := len(Y) - keep.sum():
            rows = (
                "1 row has no target and is"
                if left_out == 1
                else f"{left_out} rows have no target and are"
            )
            warnings.warn(f"{rows} left out.", stacklevel=3)
        return training.subset(keep, np.arange(Y.shape[1]))

    def _unscaled(self, y: Floats) -> Floats:
        """In the units and shape of the user's y. Overwrites its argument."""
        self._targets.undo(y, out=y)
        return y[:, 0] if self._flat else y

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R², averaged over the targets, each on the rows that have it."""
        predicted = self.predict(X)
        check_consistent_length(predicted, y, sample_weight)
        true, predicted = (
            floats(values).reshape(len(predicted), -1).T for values in (y, predicted)
        )
        weights = np.ones(true.shape[1]) if sample_weight is None else floats(sample_weight)
        scores = [
            r2_score(t[seen], p[seen], sample_weight=weights[seen])
            for t, p, seen in zip(true, predicted, ~np.isnan(true), strict=True)
            if seen.any()
        ]
        return float(np.mean(scores))
