"""From a table to arrays: which columns are used, and how."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from .cells import as_numbers

MAX_LEVELS = 100
ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid)|row[\W_]?names?|unnamed: 0)|.*[a-z](Id|ID)")
COUNTER_NAME = re.compile(r"(.*[\W_])?(index|idx|row|no|nr|num|number|obs|#)\.?|column_1", re.I)
DATE_NAME = re.compile(r"date|datetime|timestamp", re.I)
DAY_NAME = re.compile(r"(?<![a-z])(date|day|time|when)(?![a-z])", re.I)
FIRST_DAY, LAST_DAY = 32_874, 54_789  # 1990 to 2050, as spreadsheets count days
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"([a-z]+,? )?(\d{{1,4}}([-/.])\d\d?\3\d{{1,4}}|\d\d?:\d\d|\d{{4}}[-/ ]?[QW]\d"
    rf"|\d{{4}}[-/](0\d|1[0-2])$|\d\d?/\d{{4}}$|\d+\.?[-/ ]?{_MONTH}($|[-/ ]?\d)|{_MONTH}[-/ ]\d)",
    re.I,
)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs `X` (N, M) and targets `Y` (N, L), both float64 with NaN for gaps."""

    name: str
    X: np.ndarray = field(repr=False)
    Y: np.ndarray = field(repr=False)
    input_names: list[str]
    target_names: list[str]
    input_sources: np.ndarray = field(repr=False)  # (M,); one-hot columns share a number
    left_out: dict[str, str] = field(default_factory=dict)  # column name -> reason
    notes: list[str] = field(default_factory=list)  # the other choices made in reading

    def summary(self) -> str:
        """What was read, and every choice made on the way."""
        lines = [
            f"{self.name}: {_count(len(self.X), 'row')}, {_count(self.X.shape[1], 'input')}, "
            f"{_count(self.Y.shape[1], 'target')} ({_some(self.target_names)})",
            f"Missing cells: {np.isnan(self.X).sum():,} in the inputs, "
            f"{np.isnan(self.Y).sum():,} in the targets",
            *self.notes,
        ]
        if self.left_out:
            lines.append("Left out: " + ", ".join(f"{k} ({v})" for k, v in self.left_out.items()))
        return "\n".join(lines)


def encode(name: str, table: pd.DataFrame, targets: Sequence[str], notes: list[str]) -> Dataset:
    columns = {label: _numbers_if_possible(table[label]) for label in table}
    outputs = [columns.pop(label) for label in targets]
    for column in outputs:
        unfit = "empty" if column.isna().all() else not _is_numeric(column) and _unfit_text(column)
        if unfit:
            raise ValueError(
                f"{name}: column {column.name!r} ({unfit}) cannot be a target; "
                "choose others with --targets"
            )
    left_out = {label: why for label, column in columns.items() if (why := _unfit_input(column))}
    inputs = [column for label, column in columns.items() if label not in left_out]
    if not inputs:
        reasons = "".join(f"; {label!r} is left out ({why})" for label, why in left_out.items())
        raise ValueError(f"{name}: no column is left as an input{reasons}")
    (X, input_names), (Y, target_names) = _stack(inputs), _stack(outputs)
    for role, group in (("inputs", inputs), ("targets", outputs)):
        nominal = [
            f"{c.name} ({_count(len(_levels(c)), 'level')})" for c in group if not _is_numeric(c)
        ]
        if nominal:
            notes = [*notes, f"One-hot encoded {role}: {', '.join(nominal)}"]
    widths = [1 if _is_numeric(column) else len(_levels(column)) for column in inputs]
    sources = np.repeat(np.arange(len(inputs)), widths)
    return Dataset(name, X, Y, input_names, target_names, sources, left_out, notes)


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _numbers_if_possible(column: pd.Series) -> pd.Series:
    """Levels that are all numbers stand for those numbers, in whatever order they are declared."""
    if column.dtype == "category" and np.isfinite(as_numbers(column.cat.categories)).all():
        return column.astype(object).astype(float)
    return column


def _unfit_input(column: pd.Series) -> str | None:
    label = str(column.name)
    if DATE_NAME.fullmatch(label) and column.nunique() > 2:  # with two values it is a flag
        return "date or time"
    if ID_NAME.fullmatch(label) and column.nunique() > 2:
        return "identifier"
    if not _is_numeric(column):
        return _unfit_text(column)
    if DAY_NAME.search(label) and FIRST_DAY <= column.min() <= column.max() <= LAST_DAY:
        return "date or time"
    if COUNTER_NAME.fullmatch(label) and len(column) > 2 and (np.diff(column) == 1).mean() > 0.9:
        return "row numbers"
    return None


def _unfit_text(column: pd.Series) -> str | None:
    """Why a column that is not numbers is not nominal either."""
    counts = column.value_counts()
    counts = counts[counts > 0]
    sample = [str(level) for level in counts.index[:1000]]
    if column.dtype.kind in "mM" or 2 * sum(bool(DATE.match(s)) for s in sample) > len(sample):
        return "date or time"
    if column.dtype == "category":  # declared nominal, so only a level per row speaks against it
        return "identifier" if len(counts) > max(10, 0.9 * len(column)) else None
    if counts.min() == 1 and np.mean([len(s.split()) for s in sample]) >= 4:
        return "free text"
    if len(counts) == counts.sum() > 2 or len(counts) > max(10, counts.sum() / 2):
        return "identifier or free text"
    return f"text with over {MAX_LEVELS} values" if len(counts) > MAX_LEVELS else None


def _levels(column: pd.Series) -> list[str]:
    if column.dtype == "category":
        return list(column.cat.categories)
    levels = sorted(column.dropna().unique())
    seen: dict[str, str] = {}
    for level in levels:
        key = unicodedata.normalize("NFKC", level).casefold().rstrip(".")
        if seen.setdefault(key, level) != level and len(key) > 2:  # Aa and AA do differ
            raise ValueError(
                f"column {column.name!r} has both {seen[key]!r} and {level!r}; "
                "spell them alike, or more differently if they are two levels"
            )
    return levels


def _stack(columns: list[pd.Series]) -> tuple[np.ndarray, list[str]]:
    blocks, names = [], []
    for column in columns:
        if _is_numeric(column):
            blocks.append(column.to_numpy(float))
            names.append(str(column.name))
            continue
        gaps = column.isna()
        for level in _levels(column):
            blocks.append(np.where(gaps, np.nan, column == level))
            names.append(f"{column.name}={level}")
    return np.column_stack(blocks), names


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def _some(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 6 else [*names[:3], "...", names[-1]])
