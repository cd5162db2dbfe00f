"""The filled cells of a workbook's visible sheets."""

import zlib
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from .cells import tidy
from .size import check_size

NO_VALUE = "=\0"  # stands for a formula that was never calculated

Cell = str | float


class Sheet(NamedTuple):
    rows: dict[int, dict[int, Cell]]  # by row and column number, without the empty ones
    columns: set[int]  # those that hold anything
    merged: list[tuple[int, int, int, int]]  # left, top, right, bottom


def read_sheets(path: Path) -> dict[str, Sheet]:
    from openpyxl import load_workbook  # slow to import, and most runs do without

    try:
        with path.open("rb") as file:
            book = load_workbook(file, read_only=True)
            return {s.title: _read_sheet(s) for s in book.worksheets if s.sheet_state == "visible"}
    except (BadZipFile, KeyError, ParseError, zlib.error):
        raise ValueError("it is not a readable workbook; save it again as .xlsx") from None


def _read_sheet(source: Any) -> Sheet:
    # openpyxl's public rows are padded out to the last formatted cell, and in a stream they tell
    # neither of merged cells nor of formulas without a value. The parser below them does.
    from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

    class Parser(WorkSheetParser):
        def parse_cell(self, element: Any) -> tuple[int, Cell | None]:
            cell = super().parse_cell(element)
            return cell["column"], _value(cell, element.find(FORMULA_TAG) is not None)

    book, sheet = source.parent, Sheet({}, set(), [])
    with source._get_source() as xml:
        parser = Parser(
            xml,
            source._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        for r, cells in parser.parse():
            if row := {j: value for j, value in cells if value is not None}:
                sheet.rows[r] = row
                sheet.columns.update(row)
                # A sheet's stated size cannot be trusted, so the cells are counted as they come.
                if len(sheet.rows) % 1000 == 0:
                    check_size(len(sheet.rows), len(sheet.columns), f"up to row {r}, the sheet")
    check_size(len(sheet.rows), len(sheet.columns), "the sheet")
    if parser.merged_cells:
        sheet.merged.extend(area.bounds for area in parser.merged_cells.mergeCell)
    return sheet


def _value(cell: dict[str, Any], is_formula: bool) -> Cell | None:
    is_number = cell["data_type"] == "n"
    if cell["value"] is None:  # A formula that gave "" has a text type.
        return NO_VALUE if is_formula and is_number else None
    return float(cell["value"]) if is_number else tidy(str(cell["value"])) or None
