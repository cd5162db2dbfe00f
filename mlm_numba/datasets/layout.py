"""Where the table lies in a grid of cells: below any title, with or without a header."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .cells import NUMBER_GAPS, as_numbers, is_number, type_column

TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)

Rows = dict[int, list[str]]  # the rows that are not blank, by their number in the file


@dataclass(frozen=True)
class Layout:
    header: list[str]  # empty if there is none
    first_row: int  # of the data
    width: int
    notes: list[str]


def head_length(width: int) -> int:
    """How many rows the layout is judged on."""
    return max(100, 30_000 // max(width, 30))


def usual_width(rows: Rows) -> int:
    """The commonest length of a row; on a tie, that of the later rows."""
    return Counter(map(len, reversed(rows.values()))).most_common(1)[0][0]


def find_layout(rows: Rows, na_values: Collection[str]) -> Layout:
    if not rows:
        raise ValueError("the file is empty")
    width = usual_width(rows)
    header_row = _find_header(rows, width, na_values)
    if header_row:
        top, header = header_row, rows[header_row]
    else:  # With no header to end it, only comments and lines that stand apart are titles.
        titles = {r for r in rows if sum(map(bool, rows[r])) == 1 < width and r + 1 not in rows}
        titles |= {r for r in rows if _is_comment(rows[r])}
        top, header = min(rows.keys() - titles, default=min(rows)), []
    data = [r for r in rows if r >= top + bool(header)]
    if not data:
        raise ValueError("there are no rows of data below the header")
    notes = [] if header else ["No header: columns are named by position."]
    if top > min(rows):
        notes.append(f"The table starts at row {top}; the text above it was skipped.")
    return Layout(header, data[0], width, notes)


def _find_header(rows: Rows, width: int, na_values: Collection[str]) -> int | None:
    """The header is the row with words above the columns of numbers."""

    def tally(cells: Iterable[str]) -> tuple[int, int]:
        filled = [c for c in cells if c.lower() not in NUMBER_GAPS and c not in na_values]
        numbers = sum(map(is_number, filled))
        return numbers, len(filled) - numbers

    def fullest(candidates: list[int]) -> int:
        # Titles and group names leave cells empty; a header leaves at most its first one so.
        return max(candidates, key=lambda r: sum(map(bool, rows[r][1:])))

    full = [r for r in rows if len(rows[r]) == width]
    columns = list(zip(*(rows[r] for r in full[len(full) // 2 :]), strict=True))
    tallies = map(tally, columns)
    numeric = [j for j, (numbers, words) in enumerate(tallies) if numbers >= max(words, 1)]
    if not numeric:  # All text: names, unlike levels, do not come up again.
        top = fullest(full)
        again = (rows[r][j] == rows[top][j] != "" for r in full if r > top for j in range(width))
        return None if any(again) else top

    wordy: list[int] = []  # the candidates since the last blank row
    for r, row in rows.items():
        aligned = [""] * (len(row) == width - 1) + row + [""] * width  # R names no first column
        numbers, words = tally(aligned[j] for j in numeric)
        if words > min(numbers, 1) or (not wordy and _is_numbered_header(r, rows, numeric)):
            unbroken = wordy and all(above in rows for above in range(wordy[-1], r))
            wordy = [*wordy, r] if unbroken else [r]
        elif numbers and len(row) == width and 2 * sum(map(bool, row)) > sum(map(any, columns)):
            break  # the data has begun
    plain = [r for r in wordy if not _is_comment(rows[r])]
    if not plain:  # numpy.savetxt writes the names as a comment
        return next((r for r in wordy[-1:] if len(rows[r]) - width in (0, rows[r][0] == "#")), None)
    return fullest([r for r in plain if len(rows[r]) <= width] or plain)


def _is_comment(row: list[str]) -> bool:
    return row[0] == "#" or row[0].startswith("# ")


def _is_numbered_header(at: int, rows: Rows, numeric: list[int]) -> bool:
    """Names such as 0, 1, 2 or years or wavelengths: evenly spaced, as no later row is."""

    def scale(row: list[str]) -> np.ndarray:
        values = as_numbers(row[j] for j in numeric if j < len(row))
        values = values[~np.isnan(values)]
        steps = np.diff(values)
        return values if len(steps) > 1 and steps[0] and np.allclose(steps, steps[0]) else steps[:0]

    names = scale(rows[at])
    counts = len(names) and names[1] - names[0] == 1 and (names[0] == 0 or 1900 <= names[0] < 2100)
    return bool(counts or len(names) >= 8) and not any(scale(rows[r]).size for r in rows if r > at)


def build_table(
    body: pd.DataFrame, layout: Layout, mark: str, na_values: Collection[str]
) -> pd.DataFrame:
    """Name and type the raw cells of `body`, which is indexed by row number."""
    _reject_footer(body)
    columns: dict[str, pd.Series] = {}
    for j, given in enumerate(layout.header or [""] * layout.width):
        cells = body[j]
        if not given and cells.isna().all():
            continue  # a margin, or a separator at the end of each line
        name = given or f"column_{len(columns) + 1}"
        if name in columns:
            raise ValueError(f"two columns are named {name!r}; keep one header row of unique names")
        columns[name] = type_column(cells.rename(name), na_values, mark)
    table = pd.DataFrame(columns, copy=False)
    table.attrs["notes"] = layout.notes
    return table


def _reject_footer(body: pd.DataFrame) -> None:
    if len(body) < 3:
        return
    last = body.iloc[-1].dropna()
    apart = body.index[-1] - body.index[-2] > 1 and len(last) == 1 < body.iloc[-2].count()
    for j, cell in last.items():
        is_label = isinstance(cell, str) and (apart or TOTAL.fullmatch(cell.strip()))
        if is_label and (body[j] == cell).sum() == 1:
            raise ValueError(
                f"row {last.name} ({cell!r}) is a total or a note, not data; remove it"
            )
