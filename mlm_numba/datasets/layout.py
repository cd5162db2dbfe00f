"""Where the table lies in a grid of cells: below any title, with or without a header."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from .cells import NUMBER_GAPS, as_numbers, is_number
from .schema import Schema

Rows = dict[int, list[str]]  # the rows that are not blank, by their number in the file


@dataclass(frozen=True)
class Layout:
    header: list[str]  # empty if there is none
    header_row: int | None
    first_row: int  # of the data
    width: int
    notes: list[str]


def head_length(width: int) -> int:
    """How many rows the layout is judged on."""
    return max(100, 30_000 // max(width, 30))


def usual_width(rows: Rows) -> int:
    """The commonest length of a row; on a tie, that of the later rows."""
    return Counter(map(len, reversed(rows.values()))).most_common(1)[0][0]


def find_layout(rows: Rows, na_values: Collection[str], schema: Schema | None = None) -> Layout:
    if not rows:
        raise ValueError("the file is empty")
    width = usual_width(rows)
    if schema and (header_row := known_header(rows, schema)):
        width = usual_width({r: row for r, row in rows.items() if r >= header_row})
    else:
        header_row = _find_header(rows, width, na_values)
        if schema and header_row and _is_new_data(header_row, rows, schema):
            header_row = None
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
    if header and all(map(is_number, filter(None, header))):
        notes.append(f"Row {top} holds only numbers, unlike those below, and is the header.")
    return Layout(header, header_row, data[0], width, notes)


def known_header(rows: Rows, schema: Schema) -> int | None:
    """The row that names most of the training table's columns, if one names any."""
    width = usual_width(rows)
    top = next(r for r in rows if sum(map(bool, rows[r])) > 1 or len(rows[r]) == width)
    # Names that are numbers may come up among the data, so they count in the top row alone.
    counts = {r: schema.count_names(row, numbers=r == top) for r, row in rows.items()}
    best = max(counts, key=lambda r: counts[r])
    follows_data = any(schema.could_be_data(rows[r]) for r in rows if r < best)
    is_stray = follows_data and counts[best] < len(schema.inputs)
    return best if counts[best] and not is_stray else None


def _is_new_data(at: int, rows: Rows, schema: Schema) -> bool:
    """Whether a row that looks like a header on its own is data, given the training table."""
    is_numbered = all(map(is_number, rows[at])) and at < max(rows)
    return schema.could_be_data(rows[at]) and not (is_numbered and schema.has_header)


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
    """Names such as 0, 1, 2 or years or wavelengths: in order, and unlike the rows below."""

    def values(row: list[str]) -> np.ndarray:
        return as_numbers(row[j].replace(",", ".") if j < len(row) else "" for j in numeric)

    names = values(rows[at])
    named = np.isfinite(names)
    names = names[named]
    if len(names) < 3 or not _is_sorted(names):
        return False
    below = np.array([values(rows[r])[named] for r in rows if r > at]).reshape(-1, len(names))
    below = below[np.isfinite(below).all(axis=1)]
    is_scale = _is_even(names) and not any(map(_is_even, below))
    counts = is_scale and names[1] - names[0] == 1
    if (counts and (names[0] == 0 or 1900 <= names[0] < 2100)) or (is_scale and len(names) >= 8):
        return True
    if len(below) < 5:  # too few to show what the data is like
        return False
    low, high = below.min(axis=0), below.max(axis=0)
    return bool(
        (counts and names[0] == 1 and len(names) >= 5)
        or (is_scale and not (names % 1).any() and (below % 1 != 0).mean() > 0.75)
        or (len(names) >= 8 and not any(map(_is_sorted, below)))
        or ((names < 2 * low - high) | (names > 2 * high - low)).all()
    )


def _is_sorted(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _is_even(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool(steps[0] and np.allclose(steps, steps[0]))
