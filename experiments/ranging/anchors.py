"""A user's table of anchors."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.ranging import headers
from experiments.ranging.headers import key, quoted
from mlm_numba.arrays import Floats

DEGREES = re.compile("(lat|latitude|lon|lng|long|longitude)(deg)?")


class Anchors(NamedTuple):
    positions: Floats  # in metres
    unit: float
    names: list[str]  # empty if they have none
    places: dict[str, int]  # by the key of each name. An anchor may have two, such as id and MAC.
    used: list[str]  # columns


def parse_anchors(table: pd.DataFrame, unit: float | None) -> Anchors:
    axes = _axes(table)
    units = headers.unit_of(axes, unit, 1.0)
    positions = headers.numbers(table, axes) * units
    if len(gaps := np.argwhere(np.isnan(positions))):
        raise ValueError(f"anchor number {gaps[0, 0] + 1} has no {axes[gaps[0, 1]]!r}")
    if len(np.unique(positions, axis=0)) < 2:
        raise ValueError("it takes anchors in at least two places")
    naming = _name_columns(table.drop(columns=axes))
    places: dict[str, int] = {}
    for header in reversed(naming):  # so that the first column has the last word
        places |= {key(name): k for k, name in enumerate(headers.texts(table[header]))}
    names = headers.texts(table[naming[0]]) if naming else []
    return Anchors(positions, float(units[0]), names, places, axes + naming)


def _axes(table: pd.DataFrame) -> list[str]:
    if headers.has_header(table):
        if axes := headers.axis_columns(table):
            return axes
        if headers.named(table, DEGREES):
            raise ValueError("latitude and longitude are not lengths; project them to x and y")
        raise ValueError(f"name the coordinates x, y and z; the columns are {quoted(list(table))}")
    axes = list(table.select_dtypes("number"))
    if len(axes) not in (2, 3):
        raise ValueError(
            f"it has no header and {len(axes)} columns of numbers; add one such as name,x,y,z"
        )
    first = table[axes[0]]
    if len(axes) == table.shape[1] == 3 and first.is_unique and (first % 1 == 0).all():
        raise ValueError("the columns could be id,x,y or x,y,z; add a header that says which")
    return axes


def _name_columns(table: pd.DataFrame) -> list[str]:
    """The columns that tell all anchors apart."""
    declared = headers.named(table, headers.ANCHOR)
    candidates = list(dict.fromkeys(declared + list(table.select_dtypes(exclude="number"))))
    keys = {header: [key(name) for name in headers.texts(table[header])] for header in candidates}
    naming = [header for header in candidates if len(set(keys[header]) - {""}) == len(table)]
    if not naming and (meant := declared if headers.has_header(table) else candidates):
        found = keys[meant[0]]
        k = next(k for k, name in enumerate(found) if not name or name in found[:k])
        fault = f"repeats the name {headers.texts(table[meant[0]])[k]!r}"
        raise ValueError(f"anchor number {k + 1} {fault if found[k] else 'has no name'}")
    return naming
