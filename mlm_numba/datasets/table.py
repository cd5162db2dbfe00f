"""From the raw cells of a text file or a sheet to named and typed columns."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from .cells import decimal_mark, type_column
from .layout import Layout, Rows
from .schema import Schema
from .totals import reject_footer, reject_totals


def build_table(
    body: pd.DataFrame, layout: Layout, mark: str, na_values: Collection[str]
) -> pd.DataFrame:
    """Name and type the raw cells of `body`, which is indexed by row number."""
    reject_footer(body)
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
    reject_totals(table)
    table.attrs.update(notes=layout.notes, has_header=bool(layout.header))
    return table


def find_inputs(layout: Layout, data: Collection[list[str]], schema: Schema) -> dict[str, int]:
    """Where the training table's inputs lie in a new file, judged on its first rows of `data`."""
    used = [any(row[j] for row in data if j < len(row)) for j in range(layout.width)]
    width = layout.width
    while width > 1 and not used[width - 1] and not schema.by_position(width):
        width -= 1  # a separator at the end of each line
    names, n_columns = [], 0
    for given, is_used in zip(layout.header, used, strict=False):
        n_columns += bool(given or is_used)
        names.append(given or f"column_{n_columns}" * is_used)
    return schema.locate(names, width)


def new_mark(data: Rows, numeric: Collection[int], doubtful: str, usual: str) -> str:
    """The decimal mark of a new file. Any cell may prove it, but only an input can be in doubt."""
    inputs = {r: [cell for j, cell in enumerate(row) if j in numeric] for r, row in data.items()}
    return decimal_mark(inputs, doubtful, decimal_mark(data, "", usual))


def build_inputs(
    body: pd.DataFrame, layout: Layout, mark: str, schema: Schema, positions: dict[str, int]
) -> pd.DataFrame:
    """The training table's inputs among the raw cells of `body`."""
    # A target may hold anything, such as the grade "average".
    names = schema.respell(layout.header) or schema.by_position(layout.width)
    targets = [j for j, name in enumerate(names) if name in schema.targets]
    levels = {level for known in schema.inputs.values() for level in known or ()}
    reject_footer(body.drop(columns=targets), levels)
    top = body.iloc[0].dropna()
    if layout.header and len(top) > 1 and all(set(str(cell).strip()) <= set("-–—") for cell in top):
        raise ValueError(
            f"row {top.name} holds only dashes; remove it, or write NA if they are gaps"
        )
    if layout.width == 1:
        rows = np.arange((layout.header_row or layout.first_row - 1) + 1, body.index[-1])
        if len(blank := np.setdiff1d(rows, body.index)):
            raise ValueError(f"row {blank[0]} is blank; remove it, or write NA if it is a gap")
    table = schema.select(body, positions, mark)
    reject_totals(table, means=False)  # the centre of a design is the mean of its other points
    return table
