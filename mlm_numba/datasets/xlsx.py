"""Excel workbooks: the one sheet that holds a table."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import pandas as pd

from .cells import as_text, decimal_mark
from .layout import Layout, find_layout, head_length
from .schema import Schema
from .sheets import NO_VALUE, Cell, Sheet, read_sheets
from .table import build_inputs, build_table, find_inputs, new_mark


def read_xlsx(path: Path, na_values: Collection[str], schema: Schema | None) -> pd.DataFrame:
    sheets = read_sheets(path)
    title = _choose(sheets, schema)
    sheet = sheets[title]
    columns = sorted(sheet.columns)
    _fill_down(sheet)
    head = dict(islice(sheet.rows.items(), head_length(len(columns))))
    texts = {r: [_as_text(row.get(j)) for j in columns] for r, row in head.items()}
    layout = find_layout(texts, na_values, schema)
    if len(sheets) > 1:
        layout.notes.append(f"Read the sheet {title!r}, of {len(sheets)}.")
    if schema and not layout.header and columns[-1] > len(columns):
        empty = min(set(range(1, columns[-1])) - sheet.columns)
        raise ValueError(
            f"column {empty} is empty and there is no header, so it may be a margin or an input; "
            "add the header"
        )
    _fill_across(sheet, columns, layout.first_row)
    data = {
        r: [row.get(j) for j in columns] for r, row in sheet.rows.items() if r >= layout.first_row
    }
    body = pd.DataFrame(list(data.values()), index=list(data), dtype=object)
    written = {r: [c if isinstance(c, str) else "" for c in data[r]] for r in head if r in data}
    if schema is None:
        _reject_formulas(data, layout, range(layout.width))
        return build_table(body, layout, decimal_mark(written, doubtful=","), na_values)
    positions = find_inputs(layout, [texts[r] for r in written], schema)
    _reject_formulas(data, layout, positions.values())
    numeric = {j for name, j in positions.items() if schema.inputs[name] is None}
    return build_inputs(body, layout, new_mark(written, numeric, ",", ""), schema, positions)


def _as_text(cell: Cell | None) -> str:
    return "0" if cell == NO_VALUE else as_text(cell)


def _fill_down(sheet: Sheet) -> None:
    """A merged cell belongs to each row that it spans. Blank rows stay blank."""
    numbers = list(sheet.rows)
    for left, top, _, bottom in sheet.merged:
        if (value := sheet.rows.get(top, {}).get(left)) is not None:
            for r in _within(numbers, top, bottom):
                sheet.rows[r][left] = value


def _fill_across(sheet: Sheet, columns: list[int], first_row: int) -> None:
    """It also belongs to each column, but only in the data: a title is no row of names."""
    numbers = list(sheet.rows)
    for left, top, right, bottom in sheet.merged:
        spanned = _within(columns, left, right)
        for r in _within(numbers, max(top, first_row), bottom):
            row = sheet.rows[r]
            if len(spanned) > 1 and list(row) == [left]:
                raise ValueError(
                    f"row {r} ({row[left]!r}) is a heading or a note, not data; remove it"
                )
            if left in row:
                row.update(dict.fromkeys(spanned, row[left]))


def _within(numbers: list[int], first: int, last: int) -> list[int]:
    return numbers[bisect_left(numbers, first) : bisect_right(numbers, last)]


def _reject_formulas(
    data: dict[int, list[Cell | None]], layout: Layout, used: Collection[int]
) -> None:
    for r, row in data.items():
        for j in used if NO_VALUE in row else ():
            if row[j] == NO_VALUE:
                raise ValueError(
                    f"row {r}, column {layout.header[j] if layout.header else j + 1!r}: a formula "
                    "has no stored value; open the file in a spreadsheet program and save it again"
                )


def _choose(sheets: dict[str, Sheet], schema: Schema | None) -> str:
    """The sheet with the most numbers; the others may hold notes, but no second table."""
    if not sheets:
        raise ValueError("it has no visible sheet of cells")
    counts = {
        title: [
            sum(isinstance(cell, float) for cell in row.values()) for row in sheet.rows.values()
        ]
        for title, sheet in sheets.items()
    }
    tables = [title for title in sheets if schema and _names_inputs(sheets[title], schema)]
    tables = tables or [title for title in sheets if sum(n > 1 for n in counts[title]) > 1]
    if len(tables) > 1:
        raise ValueError(f"the sheets {tables} each hold a table; hide or remove all but one")
    return max(tables or sheets, key=lambda title: sum(counts[title]) + len(counts[title]))


def _names_inputs(sheet: Sheet, schema: Schema) -> bool:
    head = islice(sheet.rows.values(), 100)
    rows = (schema.respell([as_text(cell) for cell in row.values()]) for row in head)
    return any(schema.inputs.keys() <= set(row) for row in rows)
