"""A file of test rows, read in the encoding of its training file."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mlm_numba.datasets import Dataset, read_table
from mlm_numba.datasets.arrays import encoded_names, to_array, widths
from mlm_numba.datasets.columns import find_levels, is_numeric, numbers_if_possible
from mlm_numba.datasets.schema import some


def with_test_file(data: Dataset, path: str) -> Dataset:
    """The training rows followed by those of the file."""
    X, targets = data.encode(path), _read_targets(data, path)
    if len(X) != len(targets):
        raise ValueError(f"{path}: its header is unclear; give it that of the training file.")
    levels = {name: _levels(targets[name], known) for name, known in data.target_levels.items()}
    # A class that only the test file has is a column of zeros in the training rows.
    Y, start = [], 0
    for old, new in zip(widths(data.target_levels), widths(levels), strict=True):
        block, start = data.Y[:, start : start + old], start + old
        Y += [block, np.repeat(0 * block[:, :1], new - old, axis=1)]
    print(f"{data.name} is tested on the {len(X):,} rows of {path}")
    return replace(
        data,
        X=np.vstack([data.X, X]),
        Y=np.vstack([np.hstack(Y), to_array(targets, levels)]),
        target_names=encoded_names(levels),
        target_levels=levels,
    )


def _read_targets(data: Dataset, path: str) -> pd.DataFrame:
    assert data.schema is not None
    table = read_table(path, data.schema.na_values)
    names = data.schema.respell(list(table))
    if not set(names) & set(data.schema.names):  # then `encode` went by position too
        names = data.schema.by_position(len(names)) or names
    if missing := [repr(name) for name in data.target_levels if name not in names]:
        raise ValueError(f"{path}: the target column(s) {some(missing)} are missing.")
    targets = {name: table.iloc[:, names.index(name)] for name in data.target_levels}
    for name in (name for name, levels in data.target_levels.items() if levels is None):
        targets[name] = numbers_if_possible(targets[name])
        if not is_numeric(targets[name]):
            raise ValueError(f"{path}: {name!r} has text, but it has numbers in the training file.")
    return pd.DataFrame(targets)


def _levels(column: pd.Series, known: list[str] | None) -> list[str] | None:
    """The training file's levels, and then new ones: as gaps, their rows would escape the test."""
    if known is None:
        return None
    name = str(column.name)
    unknown = np.isnan(to_array(column.to_frame(), {name: known})[:, 0])
    return known + (find_levels(column[unknown].astype(object)) or [])
