"""What a cell holds (a number, a gap or text) and, from that, a column's type."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

GAPS = {"", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n"}
# Among text these may be real levels, as in "none, mild, severe".
NUMBER_GAPS = GAPS | {"none", "nil", "missing", ".", "-", "--", "–", "—"}
SHEET_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!|#{2,})")
QUANTITY = re.compile(r"[-+−]?[$€£¥(]? ?[-+−]?\d[\d., ]*[^\d]{0,8}")

_NUMBER = r"[-+−]?((\d+|[1-9]\d{{0,2}}([{1}]\d{{3}})+)([{0}]\d*)?|[{0}]\d+)([eE][-+]?\d+)?"
# By decimal mark. Where the file does not reveal its mark (""), "1,234" is no number.
NUMBERS = {
    ".": re.compile(_NUMBER.format(".", ", '’")),
    ",": re.compile(_NUMBER.format(",", ". '’")),
    "": re.compile(_NUMBER.format(".", " ")),
}


def tidy(text: str) -> str:
    """Remove the differences that a reader cannot see: padding, odd spaces, split accents."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def as_text(cell: object) -> str:
    """A cell as a text file would hold it."""
    return f"{cell:.15g}" if isinstance(cell, float) else "" if cell is None else tidy(str(cell))


def as_texts(values: Iterable[str | float]) -> list[str]:
    return [tidy(str(v)) for v in ([values] if isinstance(values, str | int | float) else values)]


def parse_number(text: str, mark: str) -> float | None:
    if not NUMBERS[mark].fullmatch(text):
        return None
    grouping = "[. '’]" if mark == "," else "[, '’]"
    return float(re.sub(grouping, "", text).replace(",", ".").replace("−", "-"))


def is_number(text: str) -> bool:
    return bool(NUMBERS["."].fullmatch(text) or NUMBERS[","].fullmatch(text))


def as_numbers(texts: Iterable[object]) -> np.ndarray:
    """Plainly written numbers as floats, and anything else as NaN."""
    return pd.to_numeric(pd.Series(list(texts), dtype=object), errors="coerce").to_numpy(float)


def listed(texts: list[str], na_values: Collection[str]) -> np.ndarray:
    """Which texts are in `na_values`, as written or by their value."""
    if not na_values:
        return np.zeros(len(texts), dtype=bool)
    written = np.array([text in na_values for text in texts], dtype=bool)
    return written | np.isin(_values(texts), _values(na_values))


def _values(texts: Iterable[str]) -> np.ndarray:
    return as_numbers(text.replace(",", ".") for text in texts)


def without_listed(column: pd.Series, na_values: Collection[str]) -> pd.Series:
    """A typed column with gaps for its `na_values`, which are then no levels either."""
    if column.dtype.kind in "iuf":
        return column.mask(column.isin(_values(na_values)))
    if column.dtype == "category":
        levels = column.cat.categories
        return column.cat.remove_categories(levels[listed(as_texts(levels), na_values)])
    return column.mask(listed(as_texts(column), na_values))


def decimal_mark(rows: dict[int, list[str]], doubtful: str, usual: str = "") -> str:
    """The mark that most cells prove, or else the `usual` one.

    With neither, a number with a `doubtful` mark is an error.
    """
    cells = [(row, cell) for row in rows for cell in rows[row]]
    points, commas = (
        sum(
            mark in cell and bool(NUMBERS[mark].fullmatch(cell)) > bool(other.fullmatch(cell))
            for _, cell in cells
        )
        for mark, other in ((".", NUMBERS[","]), (",", NUMBERS["."]))
    )
    if points or commas:
        return "," if commas > points else "."
    if usual:
        return usual
    for row, cell in cells:
        if any(mark in cell for mark in doubtful) and is_number(cell):
            raise ValueError(
                f"row {row}: {cell!r} is ambiguous, as its mark may set off decimals or "
                "thousands; save with commas between cells, decimal points and no thousands marks"
            )
    return ""


def cell_error(column: pd.Series, wrong: np.ndarray, problem: str) -> ValueError:
    """An error that names the first wrong cell. Columns are indexed by their row in the file."""
    at = int(np.argmax(wrong))
    cell = str(column.iloc[at])
    return ValueError(f"row {column.index[at]}, column {column.name!r}: {cell!r} {problem}")


def reject_sheet_errors(column: pd.Series) -> None:
    broken = [c for c in column.unique() if isinstance(c, str) and SHEET_ERROR.fullmatch(c.strip())]
    if broken:
        problem = "is a spreadsheet error; correct or empty the cell"
        raise cell_error(column, column.isin(broken).to_numpy(), problem)


def type_column(
    column: pd.Series, na_values: Collection[str], mark: str = ".", numeric: bool = False
) -> pd.Series:
    """Raw cells as float64 or as text, with NaN gaps. `numeric` rules text out."""
    if column.dtype.kind not in "iuf":
        column = _parse(column, na_values, mark, numeric)
    if column.dtype == object:
        return column
    column = column.astype(float)
    if na_values:
        column = without_listed(column, na_values)
    if (infinite := np.isinf(column.to_numpy())).any():
        raise cell_error(column, infinite, "is not finite; correct it, or list it in --na-values")
    return column


def _parse(column: pd.Series, na_values: Collection[str], mark: str, numeric: bool) -> pd.Series:
    # Each distinct cell is looked at once. Code -1, a gap, picks the "" at the end.
    codes, distinct = pd.factorize(column)
    cells = [*distinct, ""]
    texts = [tidy(str(cell)) for cell in cells]
    texts = ["" if text in na_values or text.lower() in GAPS else text for text in texts]
    numbers = np.array(
        [
            cell if isinstance(cell, float) else parse_number(text, mark)
            for cell, text in zip(cells, texts, strict=True)
        ],
        dtype=float,
    )
    is_word = np.isnan(numbers) & [text.lower() not in NUMBER_GAPS for text in texts]
    if not is_word.any():
        return pd.Series(numbers[codes], column.index, name=column.name)

    reject_sheet_errors(column.mask(np.array([not text for text in texts])[codes]))
    gaps = listed(texts, na_values)
    numbers[gaps] = np.nan  # a sentinel among levels does not make them numbers
    words = [text for text, word in zip(texts, is_word, strict=True) if word]
    if numeric or _meant_as_numbers(words, is_word[codes].sum(), numbers[codes]):
        problem = "is not a plain number; correct it, or list it in --na-values if it means missing"
        raise cell_error(column, is_word[codes], problem)
    values = np.array([text or np.nan for text in texts], dtype=object)
    values[gaps] = np.nan
    return pd.Series(values[codes], column.index, dtype=object, name=column.name)


def _meant_as_numbers(words: list[str], n_word_cells: int, numbers: np.ndarray) -> bool:
    """Whether the words in a column are slips among numbers, rather than labels."""
    numbers = numbers[~np.isnan(numbers)]
    units = {re.sub(r"[-+−\d., ]", "", word) for word in words}
    if len(units) == 1 and len(words) > 1 and all(map(QUANTITY.fullmatch, words)) and any(units):
        return True  # "12 kg", "$5", "40%"
    if len(words) >= 10 and n_word_cells >= len(numbers) / 4:
        return False  # codes, such as ticket numbers, of which only some have letters
    return len(numbers) >= n_word_cells or len(set(numbers)) >= max(2, len(words))
