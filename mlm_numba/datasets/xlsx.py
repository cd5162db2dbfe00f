"""Excel workbooks: the one sheet that holds a table."""

from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd

from .cells import decimal_mark, tidy
from .layout import build_table, find_layout, head_length

Sheet = dict[int, list[str | float | None]]  # the rows that are not blank, by their number
NO_VALUE = "=\0"  # stands for a formula that was never calculated


def read_xlsx(path: Path, na_values: Collection[str]) -> pd.DataFrame:
    sheets = _read_sheets(path)
    title = _choose(sheets)
    sheet = sheets[title]
    width = max(map(len, sheet.values()), default=0)
    for row in sheet.values():
        row.extend([None] * (width - len(row)))
    head = dict(islice(sheet.items(), head_length(width)))
    layout = find_layout({r: [_as_text(cell) for cell in head[r]] for r in head}, na_values)
    if len(sheets) > 1:
        layout.notes.append(f"Read the sheet {title!r}, of {len(sheets)}.")
    data = {r: row for r, row in sheet.items() if r >= layout.first_row}
    for r, row in data.items():
        if NO_VALUE in row:
            j = row.index(NO_VALUE)
            raise ValueError(
                f"row {r}, column {layout.header[j] if layout.header else j + 1!r}: a formula has "
                "no stored value; open the file in a spreadsheet program and save it again"
            )
    texts = {r: [c for c in head[r] if isinstance(c, str)] for r in head if r in data}
    body = pd.DataFrame(list(data.values()), index=list(data), dtype=object)
    return build_table(body, layout, decimal_mark(texts, doubtful=","), na_values)


def _read_sheets(path: Path) -> dict[str, Sheet]:
    from openpyxl import load_workbook  # slow to import, and most runs do without

    try:
        # A workbook yields either its formulas or their values, and a gap shows only in both.
        with path.open("rb") as file:
            books = [load_workbook(file, read_only=True, data_only=only) for only in (True, False)]
            return {
                sheet.title: _read_sheet(sheet, books[1][sheet.title])
                for sheet in books[0].worksheets
                if sheet.sheet_state == "visible"
            }
    except (BadZipFile, KeyError, ParseError):
        raise ValueError("it is not a readable workbook; save it again as .xlsx") from None


def _read_sheet(values: Any, formulas: Any) -> Sheet:
    values.reset_dimensions()  # some programs state a wrong size, which would cut the table short
    formulas.reset_dimensions()
    rows = (list(map(_value, *pair)) for pair in zip(values.rows, formulas.rows, strict=True))
    return {r: row for r, row in enumerate(rows, 1) if any(cell is not None for cell in row)}


def _value(cell: Any, source: Any) -> str | float | None:
    if cell.value is None:  # A formula that gave "" has a text type.
        return NO_VALUE if source.data_type == "f" and cell.data_type == "n" else None
    return float(cell.value) if cell.data_type == "n" else tidy(str(cell.value)) or None


def _as_text(cell: str | float | None) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else "0" if cell == NO_VALUE else cell or ""


def _choose(sheets: dict[str, Sheet]) -> str:
    """The sheet with the most numbers; the others may hold notes, but no second table."""
    counts = {
        title: [sum(isinstance(cell, float) for cell in row) for row in sheet.values()]
        for title, sheet in sheets.items()
    }
    tables = [title for title in sheets if sum(n > 1 for n in counts[title]) > 1]
    if len(tables) > 1:
        raise ValueError(f"the sheets {tables} each hold a table; hide or remove all but one")
    return max(tables or sheets, key=lambda title: sum(counts[title]) + len(counts[title]))
