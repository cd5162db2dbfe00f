"""Ranges with a column per anchor: which column is whose."""

import re

import numpy as np
import pandas as pd

from experiments.ranging import headers
from experiments.ranging.anchors import Anchors
from experiments.ranging.headers import key, quoted


def by_name(table: pd.DataFrame, anchors: Anchors) -> dict[str, int]:
    """The columns that name an anchor, each with that anchor's place."""
    columns: dict[str, int] = {}
    for header in table if headers.has_header(table) else ():
        names = [name for name in anchors.places if headers.is_range_to(header, name)]
        if names:
            k = anchors.places[max(names, key=len)]
            if twins := [other for other in columns if columns[other] == k]:
                raise ValueError(
                    f"{quoted([*twins, header])} are both ranges to {anchors.names[k]!r}; keep one"
                )
            columns[header] = k
    return columns


def refuse_misspelt(columns: dict[str, int], others: list[str], anchors: Anchors) -> list[str]:
    """Anchors may lack a column, unless one of the `others` could be theirs. Returns those."""
    lacking = [name for k, name in enumerate(anchors.names) if k not in columns.values()]
    if lacking and others:
        raise ValueError(
            f"no column is named after the anchors {quoted(lacking)}, and no anchor after the "
            f"columns {quoted(others)}; spell them alike, or remove one or the other"
        )
    return lacking


def by_position(table: pd.DataFrame, others: list[str], anchors: Anchors) -> dict[str, int]:
    """Where no name matches, the `others` must be one for each anchor, and seem to be in order."""
    size = len(anchors.positions)
    if len(others) != size:
        raise ValueError(
            f"there are {size} anchors but {len(others)} columns that could be ranges "
            f"({quoted(others)}). Name the anchors, and their columns alike; call the others "
            "scan, time, x, y or z. Or give a row per range, under the header scan,anchor,range"
        )
    ours, theirs = _numbering(others), _numbering(anchors.names)
    expected = theirs if sorted(theirs) == sorted(ours) else sorted(ours)
    if headers.has_header(table) and ours != expected:
        raise ValueError(
            f"the columns {quoted(others)} name no anchor, and are numbered in another order than "
            "the anchors; give both the same names"
        )
    first_row = {key(cell) for cell in table[others].iloc[0]}
    if not headers.has_header(table) and len(first_row & anchors.places.keys()) == size:
        raise ValueError("the first row could be ranges or the anchors' ids; write ids as d1, d2")
    if len(table) > 3 and (np.diff(table[others[0]]) == 1).all():
        raise ValueError(f"column {others[0]!r} counts the rows, so it is no range; call it scan")
    return {header: k for k, header in enumerate(others)}


def _numbering(names: list[str]) -> list[int]:
    """The number in each name, if each has just one."""
    found = [re.findall(r"\d+", name) for name in names]
    return [int(each[0]) for each in found] if all(len(each) == 1 for each in found) else []
