"""A user's two files as a survey."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.ranging import headers, long, wide
from experiments.ranging.anchors import Anchors, parse_anchors
from experiments.ranging.headers import quoted
from experiments.ranging.survey import Survey
from mlm_numba.arrays import Floats
from mlm_numba.datasets import read_table
from mlm_numba.datasets.cells import as_numbers


def read_survey(
    anchors_path: Path,
    ranges_path: Path,
    na_values: Sequence[str] = (),
    anchor_unit: float | None = None,
    range_unit: float | None = None,
) -> Survey:
    """Units are in metres. The anchors' is 1 by default, and the ranges' that of the anchors."""
    anchor_table = read_table(anchors_path)
    with _naming(anchors_path):
        anchors = parse_anchors(anchor_table, anchor_unit)
    # A sentinel such as 0 or -1 is also a sound coordinate or id, so those are blanked later.
    values = as_numbers(na_values)
    words = [text for text, value in zip(na_values, values, strict=True) if not np.isfinite(value)]
    table = read_table(ranges_path, words)
    with _naming(ranges_path):
        if table.iloc[0].isna().all():
            raise ValueError("the first row of data is blank, or holds units; remove it")
        # A lone match is the long form's "d" or "r", beside an anchor of that name.
        is_long = long.is_long(table) and len(wide.by_name(table, anchors)) < 2
        parse = _parse_long if is_long else _parse_wide
        survey, used = parse(table, anchors, values[np.isfinite(values)], range_unit)
        if not len(survey.scorable()):
            raise ValueError("no scan has a range, or none that has one has a true position")
    notes = [*_notes(anchors_path, anchor_table, anchors.used), *_notes(ranges_path, table, used)]
    return replace(survey, name=ranges_path.stem, unit=anchors.unit, notes=(*notes, *survey.notes))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _notes(path: Path, table: pd.DataFrame, used: list[str]) -> list[str]:
    unused = [header for header in table if header not in used]
    notes = table.attrs["notes"] + [f"Not used: {quoted(unused)}."] * bool(unused)
    return [f"{path.name}: {note}" for note in notes]


def _parse_wide(
    table: pd.DataFrame, anchors: Anchors, sentinels: Floats, unit: float | None
) -> tuple[Survey, list[str]]:
    """The survey, and the columns that it came from."""
    columns = wide.by_name(table, anchors)
    rest = table.drop(columns=list(columns))
    axes = headers.axis_columns(rest)
    labels = [h for role in (*headers.SCAN, headers.DEVICE) for h in headers.named(rest, role)]
    if list(rest)[:1] == ["column_1"] and (headers.has_header(table) or rest.dtypes.iloc[0] == "O"):
        labels.insert(0, "column_1")  # as pandas and R write their index
    others = list(rest.drop(columns=axes + labels).select_dtypes("number"))
    if columns:
        lacking = wide.refuse_misspelt(columns, others, anchors)
        notes = (f"There are no ranges to {quoted(lacking)}.",) * bool(lacking)
    else:
        columns = wide.by_position(table, others, anchors)
        notes = (f"{quoted(others)} are taken as the ranges to the anchors, in their order.",)
    ranges = np.full((len(table), len(anchors.positions)), np.nan)
    ranges[:, list(columns.values())] = _ranges(table, list(columns), anchors, sentinels, unit)
    truth = _truth(table, axes, anchors, sentinels)
    names = {header: headers.texts(table[header]) for header in labels}
    used = [*columns, *axes, *labels]
    return Survey("", anchors.positions, ranges, truth, names, notes=notes), used


def _parse_long(
    table: pd.DataFrame, anchors: Anchors, sentinels: Floats, unit: float | None
) -> tuple[Survey, list[str]]:
    rows, axes = long.parse_rows(table, anchors), headers.axis_columns(table)
    firsts = np.unique(rows.scans, return_index=True)[1]
    names = {header: headers.texts(table[header].iloc[firsts]) for header in rows.scan_columns}
    ranges = np.full((len(firsts), len(anchors.positions)), np.nan)
    measured = _ranges(table, [rows.range_column], anchors, sentinels, unit)
    ranges[rows.scans, rows.places] = measured[:, 0]
    if (truth := _truth(table, axes, anchors, sentinels)) is not None:
        by_scan = pd.DataFrame(truth).groupby(rows.scans)
        if (moved := (by_scan.nunique() > 1).any(axis=1)).any():
            scan = " ".join(each[moved.argmax()] for each in names.values())
            raise ValueError(
                f"{quoted(axes)} are taken as the true position, but differ within scan {scan!r}"
            )
        truth = by_scan.first().to_numpy()
    used = [*rows.scan_columns, rows.anchor_column, rows.range_column, *axes]
    return Survey("", anchors.positions, ranges, truth, names), used


def _ranges(
    table: pd.DataFrame, columns: list[str], anchors: Anchors, sentinels: Floats, unit: float | None
) -> Floats:
    values = headers.numbers(table, columns)
    units = headers.unit_of(columns, unit, anchors.unit)
    return np.where(np.isin(values, sentinels), np.nan, values) * units


def _truth(
    table: pd.DataFrame, axes: list[str], anchors: Anchors, sentinels: Floats
) -> Floats | None:
    axes = [header for header in axes if table[header].notna().any()]
    if len(axes) < 2:
        return None
    if len(axes) > anchors.positions.shape[1]:
        raise ValueError(f"it has {axes[2]!r} but the anchors have no z; add theirs, or remove it")
    values = headers.numbers(table, axes)
    unknown = np.isin(values, sentinels[sentinels != 0]).all(axis=1, keepdims=True)
    return np.where(unknown, np.nan, values) * headers.unit_of(axes, None, anchors.unit)
