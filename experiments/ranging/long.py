"""Ranges with a row per scan and anchor: which scan and which anchor each row belongs to."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.ranging import headers
from experiments.ranging.anchors import Anchors
from experiments.ranging.headers import key, quoted
from mlm_numba.arrays import Ints


class Rows(NamedTuple):
    scans: Ints  # numbered as they first come up
    places: Ints
    scan_columns: list[str]
    anchor_column: str
    range_column: str


def is_long(table: pd.DataFrame) -> bool:
    may_name = headers.named(table, headers.ANCHOR) or list(table.select_dtypes(exclude="number"))
    return bool(may_name and headers.named(table, headers.RANGE))


def parse_rows(table: pd.DataFrame, anchors: Anchors) -> Rows:
    range_column, *more = headers.named(table, headers.RANGE)
    if more:
        raise ValueError(f"each of {quoted([range_column, *more])} could be the range; keep one")
    anchor_column, places = _places(table.drop(columns=range_column), anchors)
    scan_columns = _scan_columns(table.drop(columns=anchor_column))
    scans = table.groupby(scan_columns, sort=False, observed=True).ngroup().to_numpy()
    if (repeats := pd.MultiIndex.from_arrays([scans, places]).duplicated()).any():
        at = repeats.argmax()
        scan = " ".join(headers.texts(table[scan_columns].iloc[at]))
        raise ValueError(
            f"scan {scan!r} has two rows for the anchor {anchors.names[places[at]]!r}; keep one, "
            "or give each scan its own value in a column called scan"
        )
    if 2 * (scans.max() + 1) > len(table):
        raise ValueError(
            f"going by {quoted(scan_columns)}, scans have fewer than two ranges on average; add a "
            "column called scan, with one value for the ranges that belong together"
        )
    return Rows(scans, places, scan_columns, anchor_column, range_column)


def _places(table: pd.DataFrame, anchors: Anchors) -> tuple[str, Ints]:
    if not anchors.names:
        raise ValueError("its rows name anchors, so the anchors' file needs a column called name")
    declared = headers.named(table, headers.ANCHOR)
    # "id" alone may be the scan's.
    declared.sort(key=lambda header: key(header) in ("id", "name", "label"))
    found = {
        header: table[header].astype(object).map(lambda cell: anchors.places.get(key(cell), -1))
        for header in [*declared[:1], *table.select_dtypes(exclude="number")]
    }
    best = max(found, key=lambda header: (found[header] >= 0).sum(), default=None)
    if best is None or not (declared or (found[best] >= 0).any()):
        raise ValueError("it has a column of ranges, but none called anchor")
    if unknown := list(dict.fromkeys(headers.texts(table[best][found[best] < 0]))):
        raise ValueError(
            f"column {best!r} has {quoted(unknown)}, which the anchors' file lacks; its anchors "
            f"are {quoted(anchors.names)}"
        )
    return best, found[best].to_numpy(int)


def _scan_columns(table: pd.DataFrame) -> list[str]:
    columns = next(filter(None, (headers.named(table, role) for role in headers.SCAN)), [])
    if not columns:
        raise ValueError("with a row per range, it needs a column called scan or time")
    columns += headers.named(table, headers.DEVICE)
    if len(gaps := np.argwhere(table[columns].isna())):
        raise ValueError(f"row {gaps[0, 0] + 1} of the data has no {columns[gaps[0, 1]]!r}")
    return columns
