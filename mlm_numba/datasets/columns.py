"""What a column is good for: numbers, levels, or nothing that a model can use."""

import re

import numpy as np
import pandas as pd

from mlm_numba.features.spelling import fold

from .cells import as_numbers, as_text

MAX_LEVELS = 100
ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid)|row[\W_]?names?|unnamed: 0)|.*[a-z](Id|ID)")
COUNTER_NAME = re.compile(r"(.*[\W_])?(index|idx|row|no|nr|num|number|obs|#)\.?|column_1", re.I)
DATE_NAME = re.compile(r"date|datetime|timestamp", re.I)
DAY_NAME = re.compile(r"(?<![a-z])(date|day|time|when)(?![a-z])", re.I)
MONTH_NAME = re.compile(r"date|month|period", re.I)
POSTCODE_NAME = re.compile(r"(.*[\W_])?(zip([\W_]?code)?|post(al)?[\W_]?code|plz)", re.I)
FIRST_DAY, LAST_DAY = 32_874, 54_789  # 1990 to 2050, as spreadsheets count days
DIGIT_DATES = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"([a-z]+,? )?(\d{{1,4}}([-/.])\d\d?\3\d{{1,4}}|\d\d?:\d\d|\d{{4}}[-/ ]?[QW]\d"
    rf"|\d{{4}}[-/](0\d|1[0-2])$|\d\d?/\d{{4}}$|\d+\.?[-/ ]?{_MONTH}($|[-/ ]?\d)|{_MONTH}[-/ ]\d)",
    re.I,
)


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def numbers_if_possible(column: pd.Series) -> pd.Series:
    """Levels that are all numbers stand for those numbers, in whatever order they are declared."""
    if (
        column.dtype == "category"
        and np.isfinite(values := as_numbers(column.cat.categories)).all()
    ):
        numbers = np.append(values, np.nan)[column.cat.codes.to_numpy()]
        return pd.Series(numbers, column.index, name=column.name)
    return column


def as_input(column: pd.Series) -> pd.Series:
    """A column in the form in which it is encoded. Postcodes are labels, though made of digits."""
    column = numbers_if_possible(column)
    if is_numeric(column) and POSTCODE_NAME.fullmatch(str(column.name)) and column.min() >= 100:
        return column.map(as_text, na_action="ignore").astype(object)
    return column


def unfit_target(column: pd.Series) -> str | None:
    if column.isna().all():
        return "empty"
    return None if is_numeric(column) else _unfit_text(column)


def unfit_input(column: pd.Series, is_declared: bool) -> str | None:
    """Why a column is left out, if it is. `is_declared` says that the file calls it nominal."""
    label = str(column.name)
    if DATE_NAME.fullmatch(label) and not is_declared:
        cells = column.dropna().unique()
        # Two values are a flag, and words such as "april" are levels.
        if len(cells) > 2 and any(re.search(r"\d", str(cell)) for cell in cells):
            return "date or time"
    if ID_NAME.fullmatch(label) and column.nunique() > 2:
        return "identifier"
    if not is_numeric(column):
        return _unfit_text(column)
    if not is_declared and _are_dates(column.to_numpy(float), label):
        return "date or time"
    if COUNTER_NAME.fullmatch(label) and len(column) > 2 and (np.diff(column) == 1).mean() > 0.9:
        return "row numbers"
    return None


def _are_dates(values: np.ndarray, label: str) -> bool:
    """Whether numbers are a spreadsheet's days, or a date's digits as in 20240131."""
    values = values[~np.isnan(values)]
    if not len(values):
        return False
    low, high = values.min(), values.max()
    is_named = bool(DAY_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)))
    if is_named and FIRST_DAY <= low <= high <= LAST_DAY:
        return True
    for n_digits, form in DIGIT_DATES.items():
        if 1900 <= low / 10 ** (n_digits - 4) <= high / 10 ** (n_digits - 4) < 2100:
            texts = [as_text(value) for value in np.unique(values)]
            # One number in 27 is a date by chance, so it takes three, or a telling name.
            is_telling = MONTH_NAME.search(label) or is_named or (n_digits > 6 and len(texts) > 2)
            return bool(
                is_telling and pd.to_datetime(texts, format=form, errors="coerce").notna().all()
            )
    return False


def _unfit_text(column: pd.Series) -> str | None:
    """Why a column that is not numbers is not nominal either."""
    counts = column.value_counts()
    counts = counts[counts > 0]
    if counts.empty:
        return None
    # Each level weighs as much as it has cells, so that one odd cell decides nothing.
    sample, weights = [str(level) for level in counts.index[:1000]], counts.to_numpy(float)[:1000]
    are_dates = np.average([bool(DATE.match(s)) for s in sample], weights=weights) > 0.5
    is_declared = column.dtype == "category"
    is_varied = len(counts) > min(MAX_LEVELS, max(10, counts.sum() / 2))
    if column.dtype.kind in "mM" or (are_dates and (is_varied or not is_declared)):
        return "date or time"
    if is_declared:  # so only a level per row speaks against it
        return "identifier" if len(counts) > max(10, 0.9 * len(column)) else None
    n_once = (counts == 1).sum()
    has_one_offs = n_once == len(counts) or n_once > max(1, 0.05 * counts.sum())
    if has_one_offs and np.average([len(s.split()) >= 4 for s in sample], weights=weights) > 0.5:
        return "free text"
    if len(counts) == counts.sum() > 2 or len(counts) > max(10, counts.sum() / 2):
        return "identifier or free text"
    return f"text with over {MAX_LEVELS} values" if len(counts) > MAX_LEVELS else None


def find_levels(column: pd.Series) -> list[str] | None:
    """The levels in the order of their 0/1 columns, or None for numbers."""
    if is_numeric(column):
        return None
    if column.dtype == "category":
        return [as_text(level) for level in column.cat.categories]
    levels = sorted(map(as_text, column.dropna().unique()))
    seen: dict[str, str] = {}
    for level in levels:
        key = fold(level)
        if seen.setdefault(key, level) != level and len(key) > 2:  # Aa and AA do differ
            raise ValueError(
                f"column {column.name!r} has both {seen[key]!r} and {level!r}; "
                "spell them alike, or more differently if they are two levels"
            )
    return levels
