"""CSV, TSV and space-aligned text: find the layout on the first rows, then let pandas parse."""

import csv
import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pandas as pd

from .cells import GAPS, decimal_mark, is_number, tidy
from .layout import Layout, Rows, find_layout, head_length, known_header, usual_width
from .schema import Schema
from .size import check_size
from .table import build_inputs, build_table, find_inputs, new_mark

SEPARATORS = "\t;|, "  # on a tie the earlier wins: "1,5;2,5" has two cells
# Before 3.1, pandas by default keeps only 17 digits, leading zeros included.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


def read_delimited(path: Path, na_values: Collection[str], schema: Schema | None) -> pd.DataFrame:
    separator = max(SEPARATORS, key=lambda s: _rank(path, s, schema))
    rows = _head(path, separator, 100)
    rows = _head(path, separator, head_length(max(map(len, rows.values()), default=0)))
    layout = _with_full_header(find_layout(rows, na_values, schema), rows)
    data = {r: row for r, row in rows.items() if r >= layout.first_row}
    _check_width(layout.first_row, data[layout.first_row], layout)
    with path.open(encoding="utf-8-sig") as file:
        check_size(sum(1 for _ in file) - layout.first_row + 1, layout.width)
    doubtful = ",." if separator == ";" else ","
    if schema is None:
        mark = decimal_mark(data, doubtful)
        table = build_table(_read_body(path, separator, layout, mark), layout, mark, na_values)
        table.attrs["marks"] = {separator: mark}
        return table
    positions = find_inputs(layout, data.values(), schema)
    nominal = {j for name, j in positions.items() if schema.inputs[name] is not None}
    mark = new_mark(
        data, set(positions.values()) - nominal, doubtful, schema.marks.get(separator, "")
    )
    body = _read_body(path, separator, layout, mark, nominal)
    return build_inputs(body, layout, mark, schema, positions)


def _read_body(
    path: Path, separator: str, layout: Layout, mark: str, verbatim: Collection[int] = ()
) -> pd.DataFrame:
    try:
        body = _parse(path, separator, layout, mark, verbatim)
    except pd.errors.ParserError:
        _blank_rows(path, separator, layout)  # names the row that is too long, if one is
        raise ValueError("it cannot be cut into rows; is a quote never closed?") from None
    # pandas pads short and blank rows with gaps, so gaps at the right edge need a second look.
    if body[layout.width - 1].isna().any():
        body = body.drop(index=_blank_rows(path, separator, layout), errors="ignore")
    return body


def _records(path: Path, separator: str) -> Iterator[tuple[int, list[str]]]:
    with path.open(encoding="utf-8-sig") as file:
        lines = (line.replace("\t", " ").strip() for line in file) if separator == " " else file
        yield from enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1)


def _head(path: Path, separator: str, n_rows: int) -> Rows:
    records = islice(_records(path, separator), n_rows)
    rows = {r: [tidy(cell) for cell in row] for r, row in records if "".join(row).strip()}
    if any("\0" in cell for row in rows.values() for cell in row):
        raise ValueError("it holds NUL characters; save it as UTF-8 text")
    return rows


def _rank(path: Path, separator: str, schema: Schema | None) -> tuple[int, ...]:
    """A separator that brings out the training table's names comes before one that only fits."""
    try:
        rows = _head(path, separator, 100)
    except csv.Error:  # a long line taken for one cell
        return (0, False, 0, False)
    if not (rows and schema and (at := known_header(rows, schema))):
        return (0, False, *_fit(rows, separator))
    width = usual_width({r: row for r, row in rows.items() if r >= at})
    n_names = schema.count_names(rows[at], numbers=True)
    return (n_names, len(rows[at]) == width, *_fit(rows, separator))


def _fit(rows: Rows, separator: str) -> tuple[int, bool]:
    """Rank a separator: even rows, then spaces, then one column, then uneven rows."""
    if not rows or (width := usual_width(rows)) == 1:
        return (2, False)
    even = [row for row in rows.values() if len(row) == width]
    has_numbers = any(map(is_number, even[-1]))
    if separator == " ":  # Spaces also occur in prose.
        return (3 if has_numbers else 0, False)
    return (4 if 2 * len(even) >= len(rows) else 1, has_numbers)


def _with_full_header(layout: Layout, rows: Rows) -> Layout:
    """Bring the header to the width of the data, in the ways that common programs write it."""
    header, width = layout.header, layout.width
    data = [row for r, row in rows.items() if r >= layout.first_row]
    if not header:
        return layout
    if header[0] == "#" and len(header) == width + 1:  # numpy.savetxt
        header = header[1:]
    elif len(header) == width + 1 and not header[-1]:
        header = header[:-1]
    elif len(header) == width - 1 and not any(row[-1] for row in data):
        header = [*header, ""]
    elif len(header) == width - 1 > 1 and _are_row_names([row[0] for row in data]):  # write.table
        header = ["rownames", *header]
    if len(header) != width:
        raise ValueError(
            f"the header {' '.join(header)[:40]!r} has {len(header)} cell(s) but the rows have "
            f"{width}; name each column, and quote cells that hold the separator"
        )
    return replace(layout, header=[header[0].removeprefix("# "), *header[1:]])


def _are_row_names(cells: list[str]) -> bool:
    counting = cells == [str(i + 1) for i in range(len(cells))]
    return counting or (len(set(cells)) == len(cells) and not any(map(is_number, cells)))


def _parse(
    path: Path, separator: str, layout: Layout, mark: str, verbatim: Collection[int]
) -> pd.DataFrame:
    """The cells below the header. Those of the `verbatim` columns stay text, even "01" or "NA"."""
    gaps = [*GAPS, *map(str.upper, GAPS), "NaN"]
    by_column = {j: [""] if j in verbatim else gaps for j in range(layout.width)}
    with path.open(encoding="utf-8-sig") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # mixed columns are typed later
        # Not `skiprows`, which counts quoted line breaks and blank lines in its own way.
        above = csv.reader(file, delimiter=separator, skipinitialspace=True)
        list(islice(above, layout.first_row - 1))
        body = pd.read_csv(
            file,
            sep=r"\s+" if separator == " " else separator,
            names=range(layout.width),
            decimal=mark or ".",
            skipinitialspace=True,
            skip_blank_lines=False,  # keeps the index in step with the file
            keep_default_na=False,
            na_values=by_column if verbatim else gaps,
            dtype=dict.fromkeys(verbatim, object) or None,
            **EXACT_FLOATS,
        )
    body.index += layout.first_row
    return body


def _blank_rows(path: Path, separator: str, layout: Layout) -> list[int]:
    """The numbers of the blank rows. Any other row must be as wide as the table."""
    blank = []
    for r, row in islice(_records(path, separator), layout.first_row - 1, None):
        if not any(map(str.strip, row)):
            blank.append(r)
        else:
            _check_width(r, row, layout)
    return blank


def _check_width(r: int, row: list[str], layout: Layout) -> None:
    if len(row) != layout.width:
        raise ValueError(
            f"row {r} ({' '.join(row)[:40]!r}) has {len(row)} cell(s) but the table has "
            f"{layout.width} columns"
        )
