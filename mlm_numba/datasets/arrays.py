"""Typed columns as one float64 array, with a 0/1 column for each level."""

import numpy as np
import pandas as pd

from mlm_numba.features.spelling import fold, level_codes

from .cells import as_text, parse_number
from .schema import Levels
from .size import check_size


def widths(levels: Levels) -> list[int]:
    return [1 if known is None else len(known) for known in levels.values()]


def encoded_names(levels: Levels) -> list[str]:
    names = []
    for name, known in levels.items():
        names += [name] if known is None else [f"{name}={level}" for level in known]
    return names


def to_array(table: pd.DataFrame, levels: Levels) -> np.ndarray:
    """The columns named in `levels`. A gap or an unknown level is NaN in all of its columns."""
    sizes = widths(levels)
    widest = list(levels)[np.argmax(sizes)]
    what = f"once the {max(sizes):,} levels of {widest!r} are encoded, the table"
    check_size(len(table), sum(sizes), what if max(sizes) > 1 else "the table")
    array = np.zeros((len(table), sum(sizes)))
    for (name, known), end in zip(levels.items(), np.cumsum(sizes), strict=True):
        if known is None:
            array[:, end - 1] = table[name].to_numpy(float)
            continue
        block, codes = array[:, end - len(known) : end], _level_codes(table[name], known)
        block[codes >= 0, codes[codes >= 0]] = 1
        block[codes < 0] = np.nan
    return array


def _level_codes(column: pd.Series, levels: list[str]) -> np.ndarray:
    codes, distinct = pd.factorize(column)
    return np.array([*level_codes(levels, map(as_text, distinct), _key, -1), -1], int)[codes]


def _key(text: str) -> str | float:
    """Programs also respell numbers, as 7.0 for 007."""
    number = parse_number(text, "")
    return fold(text) if number is None or abs(number) > 2**53 else number
