"""Rows that sum a table up or annotate it, and so must not be taken for data."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)


def reject_footer(body: pd.DataFrame, levels: Collection[str] = ()) -> None:
    """Refuse a last row with a total's label, or a note apart. Known `levels` are data."""
    if len(body) < 3:
        return
    last = body.iloc[-1].dropna()
    apart = body.index[-1] - body.index[-2] > 1 and len(last) == 1 < body.iloc[-2].count()
    for j, cell in last.items():
        is_label = isinstance(cell, str) and (apart or TOTAL.fullmatch(cell.strip()))
        if is_label and cell.strip() not in levels and (body[j] == cell).sum() == 1:
            raise ValueError(
                f"row {last.name} ({cell!r}) is a total or a note, not data; remove it"
            )


def reject_totals(table: pd.DataFrame, means: bool = True) -> None:
    """Refuse a first or last row that holds the sums, or the `means`, of all the others."""
    if len(table) < 4:
        return
    columns = [column.to_numpy() for _, column in table.items() if column.dtype == float]
    for at, others in ((-1, slice(None, -1)), (0, slice(1, None))):
        kinds = [_kind(c[at], c[others]) for c in columns if not np.isnan(c[at])]
        n_sums, n_means = kinds.count("sum"), kinds.count("mean")
        # One match may be chance, unless the row holds nothing else.
        alone = n_sums == 1 == table.iloc[at].count() < table.shape[1]
        are_sums = alone or n_sums > max(1, kinds.count("other"))
        if are_sums or (means and n_sums + n_means == len(kinds) > 1):
            raise ValueError(
                f"row {table.index[at]} holds the {'totals' if n_sums else 'means'} of the other "
                "rows; remove it or, if it is data, move it in among them"
            )


def _kind(value: float, others: np.ndarray) -> str:
    others = others[~np.isnan(others)]
    if len(others) < 3:
        return "other"
    with np.errstate(over="ignore"):
        total, largest = others.sum(), np.abs(others).max()
    # Few small counts add up to one another by chance.
    is_telling = abs(value) > largest and (abs(value) >= 10 or value % 1 or len(others) >= 10)
    if is_telling and abs(value - total) <= _rounding(value, others):
        return "sum"
    is_mean = abs(value - total / len(others)) < 1e-6 * abs(value) and value not in others
    return "mean" if is_mean else "other"


def _rounding(value: float, addends: np.ndarray) -> float:
    """How far a sum may be off, where the file holds rounded numbers."""
    if not (addends % 1).any():
        return 0.0
    decimals = len(np.format_float_positional(value).partition(".")[2])
    return float(
        np.clip(10.0**-decimals * len(addends) ** 0.5, 1e-9 * abs(value), abs(value) / 500)
    )
