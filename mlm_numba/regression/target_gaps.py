"""A few gaps in a target are a low-rank correction to the regression that all targets share.

Let column j of R be how the weights respond to row j: a column of D⁻¹ with all rows as references,
and otherwise row j's own weight vector less what the model gives it. Without the rows m, the
weights are w − R_m R_mm⁻¹ w_m. Equally, a gap filled with what the other rows predict for it has no
effect on the fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve

from mlm_numba.arrays import Floats, Ints
from mlm_numba.regression.inverse import Inverse
from mlm_numba.runtime import blas


class Gaps(NamedTuple):
    """Columns of Y that lack the same rows."""

    columns: Ints
    rows: Ints


def gap_patterns(Y: np.ndarray) -> list[Gaps]:
    missing = np.isnan(Y.T)
    alike: dict[bytes, list[int]] = {}
    for column, rows in enumerate(missing):
        alike.setdefault(rows.tobytes(), []).append(column)
    return [Gaps(np.array(each), np.flatnonzero(missing[each[0]])) for each in alike.values()]


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Passes the weights of some rows on to the others, as if the fit had not seen them."""

    rows: Ints
    passed_on: Floats  # R_m R_mm⁻¹

    def __call__(self, w: Floats) -> Floats:
        if not len(self.rows):
            return w
        change = blas.product(self.passed_on, w[self.rows])
        return np.subtract(w, change, out=change)


NONE_LEFT_OUT = LeftOut(np.arange(0), np.empty((0, 0)))


def leave_out(each: Sequence[Ints], response_to: Callable[[Ints], Floats]) -> list[LeftOut]:
    """`response_to` gives columns of R. It is asked once, as a solve for many costs no more."""
    union = np.unique(np.concatenate(each))
    if not len(union):
        return [NONE_LEFT_OUT] * len(each)
    R, found = response_to(union), []
    for rows in each:
        own = R.take(np.searchsorted(union, rows), axis=1)
        inverse = np.ascontiguousarray(solve(own[rows], np.eye(len(rows)), check_finite=False))
        found.append(LeftOut(rows, blas.product(own, inverse)) if len(rows) else NONE_LEFT_OUT)
    return found


def unit_columns(size: int, rows: Ints) -> Floats:
    columns = np.zeros((size, len(rows)))
    columns[rows, np.arange(len(rows))] = 1
    return columns


def fill_with_predictions(values: Floats, inverse: Inverse) -> Floats:
    """Each NaN in values (K, L) becomes what the rest of its column predicts for that point."""
    patterns, filled = gap_patterns(values), np.nan_to_num(values)
    left_out = leave_out(
        [gaps.rows for gaps in patterns],
        lambda rows: inverse(unit_columns(len(values), rows), total=0.0),
    )
    for gaps, each in zip(patterns, left_out, strict=True):
        if len(gaps.rows):
            filled[np.ix_(gaps.rows, gaps.columns)] = -each.passed_on.T @ filled[:, gaps.columns]
    return filled


def group_means(values: Floats, group: Ints, weights: Floats | None = None) -> Floats:
    """The mean of each group's rows, leaving out NaN; NaN where that leaves none."""
    sums, counts = np.zeros((2, group.max() + 1, values.shape[1]))
    column = 1.0 if weights is None else weights[:, None]
    np.add.at(sums, group, column * np.nan_to_num(values))
    np.add.at(counts, group, column * ~np.isnan(values))
    return sums / np.where(counts > 0, counts, np.nan)
