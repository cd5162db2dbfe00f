"""The columns of a DataFrame as one table of numbers, with a code for each level of a category."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mlm_numba.arrays import Bools, Floats
from mlm_numba.features.spelling import fold, level_codes

MAX_LEVELS = 1_000  # each becomes a feature
FEW_LEVELS = 10

Levels = dict[int, list[str]]  # by column, for those that are categories


class Column(NamedTuple):
    name: Any
    values: np.ndarray
    declared: bool  # as a category, whatever its values look like


def columns_of(frame: Any) -> list[Column]:
    """Of a pandas or polars DataFrame, or of an array of objects."""
    if isinstance(frame, np.ndarray):
        return [Column(m, values, False) for m, values in enumerate(frame.T)]
    named = frame.items() if hasattr(frame, "items") else frame.to_dict().items()
    found = []
    for name, column in named:
        dtype = "" if isinstance(column.dtype, np.dtype) else str(column.dtype)  # NumPy's is slow
        declared = dtype.lower().startswith(("categor", "enum", "dictionary"))
        if dtype == "category":
            # `to_numpy` would turn integers, and intervals of them, into floats if there is a gap.
            values = np.array([*column.cat.categories, None], object)[column.cat.codes]
        else:
            values = np.asarray(column.to_numpy())
        found.append(Column(name, values, declared))
    return found


def find_levels(columns: Sequence[Column]) -> Levels:
    """The levels of each column that is declared a category or holds words."""
    levels = {}
    for m, column in enumerate(columns):
        if column.declared or column.values.dtype.kind in "OUST":
            codes, distinct = _distinct(column)
            if column.declared or not distinct or not all(map(_is_number, distinct)):
                levels[m] = _levels(column, distinct, int((codes >= 0).sum()))
    return levels


def levels_among(levels: Levels, table: np.ndarray, rows: Bools) -> Levels:
    """Without the levels that these rows lack. A blank keeps their place, and matches nothing."""
    found = {}
    for m, names in levels.items():
        seen = np.isin(np.arange(len(names)), table[rows, m])
        found[m] = [name if is_seen else "" for name, is_seen in zip(names, seen, strict=True)]
    return found


def encode(columns: Sequence[Column], levels: Levels) -> Floats:
    """A level that is not in `levels`, in any letter case, is a gap."""
    table = np.empty((len(columns[0].values) if columns else 0, len(columns)))
    for m, column in enumerate(columns):
        if m not in levels and column.values.dtype.kind in "fiub" and column.values.ndim == 1:
            table[:, m] = column.values
            continue
        codes, distinct = _distinct(column)
        if m in levels:
            numbers = level_codes(levels[m], map(_as_text, distinct), fold, np.nan)
        else:
            numbers = [_as_number(value, column) for value in distinct]
        table[:, m] = np.array([*numbers, np.nan])[codes]  # a gap's code is -1
    return table


def _distinct(column: Column) -> tuple[np.ndarray, list[Any]]:
    """A code per row, or -1 for a gap, and the value that each code stands for."""
    import pandas as pd

    values = column.values
    if values.dtype.kind in "mM" and not column.declared:
        raise _unusable(column, "holds dates or durations. Convert them to numbers")
    try:
        codes, distinct = pd.factorize(values if values.ndim == 1 else pd.Series(list(values)))
    except TypeError:
        raise _unusable(column, "holds lists or the like, not single values") from None
    blank = np.array([*(isinstance(v, str) and not v.strip() for v in distinct), True])
    renumbered = np.where(blank, -1, np.cumsum(~blank) - 1)
    return renumbered[codes], [v for v, skip in zip(distinct, blank, strict=False) if not skip]


def _levels(column: Column, distinct: list[Any], n_values: int) -> list[str]:
    if not column.declared:
        words = [value for value in distinct if not _is_number(value)]
        if others := [value for value in words if not isinstance(value, str)]:
            kind = type(others[0]).__name__
            raise _unusable(column, f"holds {others[0]!r}, a {kind}. Convert it to numbers or text")
        if len(distinct) - len(words) > max(FEW_LEVELS, 4 * len(words)):
            raise _unusable(
                column,
                f"holds numbers, but also {words[0]!r}. Correct that or mark it as NaN; or, if "
                "they are all labels, make the column a category",
            )
    if not distinct or len(distinct) > max(FEW_LEVELS, 0.9 * n_values):
        fault = "names nearly every row differently" if distinct else "has no values"
        warnings.warn(f"Column {column.name!r} of X {fault}, and is ignored.", stacklevel=2)
        return []
    if len(distinct) > MAX_LEVELS:
        raise _unusable(
            column,
            f"has {len(distinct):,} levels, and the limit is {MAX_LEVELS:,}. Leave it out, or "
            "encode it first, as with scikit-learn's TargetEncoder",
        )
    return sorted(set(map(_as_text, distinct)))


def _is_number(value: Any) -> bool:
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value) if "_" not in value else value  # Python reads "1_2" as 12
    return isinstance(value, Real | Decimal | np.bool_)


def _as_number(value: Any, column: Column) -> float:
    if not _is_number(value):
        raise _unusable(column, f"holds {value!r} where numbers are needed")
    return float(value)


def _as_text(value: Any) -> str:
    """One text for a level in any type: 1, 1.0 and True; or 0.1 in single and double precision."""
    if hasattr(value, "left"):  # an interval
        return f"{_as_text(value.left)} to {_as_text(value.right)}"
    if isinstance(value, float | np.floating | bool | np.bool_):
        return str(int(value)) if float(value).is_integer() else str(np.float32(value))
    return str(value)


def _unusable(column: Column, fault: str) -> ValueError:
    return ValueError(f"Column {column.name!r} of X {fault}.")
