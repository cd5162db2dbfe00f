"""Whether a data set's targets are real, classes or several labels, and their arrays as such."""

from dataclasses import replace

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.datasets import CATALOGUE, Dataset
from mlm_numba.datasets.arrays import widths
from mlm_numba.datasets.cells import as_text
from mlm_numba.datasets.schema import some

TASKS = ("real", "classes", "labels")
ON, OFF = {"yes", "y", "true", "t", "on"}, {"no", "n", "false", "f", "off"}


def guess_task(data: Dataset) -> str:
    """Only the file's own types decide: a column of 0, 1 and 2 could as well be a count."""
    levels = data.target_levels
    if len(data.nominal_targets) < len(levels):
        return "real"
    if len(levels) > 1:
        return "real" if _not_labels(data) else "labels"
    # The slides regress on the class numbers of wine and breast_cancer.
    return "real" if data.name.lower() in CATALOGUE and not any(levels.values()) else "classes"


def as_task(
    data: Dataset, task: str, min_class_rows: int | None, first_test_row: int | None
) -> Dataset:
    """Y becomes a column of class numbers, or a 0/1 column per label. NaN leaves a row out."""
    if task == "real":
        return data
    Y = _labels(data) if task == "labels" else _classes(data, min_class_rows or 0, first_test_row)
    return replace(data, Y=Y, target_names=list(data.target_levels))


def _classes(data: Dataset, min_rows: int, first_test_row: int | None) -> Floats:
    codes, names = _class_codes(data)
    sizes = np.bincount(codes[:first_test_row] + 1, minlength=len(names) + 1)[1:]
    small = np.intersect1d(np.flatnonzero(sizes < min_rows), codes)
    kept = (codes >= 0) & ~np.isin(codes, small)
    n_classes = len(np.unique(codes[kept]))
    print(f"{data.name}: {n_classes} classes in {kept.sum():,} rows")
    if len(small):
        listed = ", ".join(f"{names[code]} ({sizes[code]})" for code in small)
        print(f"Classes of under {min_rows} rows are left out: {listed}")
    if n_classes < 2:
        raise ValueError(f"{data.name} needs two classes or more, and has {n_classes}.")
    return np.where(kept, codes, np.nan)[:, None]


def _class_codes(data: Dataset) -> tuple[np.ndarray, list[str]]:
    """Each row's class, or -1 for a gap, and the classes' names."""
    (target, levels), *others = data.target_levels.items()
    if others:
        raise ValueError(f"--task classes takes one target, and {data.name} has {len(others) + 1}.")
    y = data.Y[:, 0]
    known = ~np.isnan(y)
    if levels:
        return np.where(known, data.Y.argmax(axis=1), -1), levels
    values = np.unique(y[known])
    if (values % 1).any() and target not in data.nominal_targets:
        raise ValueError(f"{data.name}: {target!r} has fractions, so it does not hold classes.")
    return np.where(known, np.searchsorted(values, y), -1), list(map(as_text, values))


def _labels(data: Dataset) -> Floats:
    if len(data.target_levels) < 2:
        raise ValueError(
            f"--task labels takes two targets or more, and {data.name} has one; see --n-targets."
        )
    if wrong := _not_labels(data):
        raise ValueError(f"{data.name}: a label is 0 or 1, or yes or no, unlike {some(wrong)}.")
    Y = np.column_stack([_as_label(*each) for each in _by_target(data)])
    has_gap = np.isnan(Y).any(axis=1, keepdims=True)
    print(f"{data.name}: {Y.shape[1]} labels in {len(Y) - has_gap.sum():,} rows")
    if has_gap.any():
        print(f"Rows with a gap in their labels are left out: {has_gap.sum():,}")
    return np.where(has_gap, np.nan, Y)


def _by_target(data: Dataset) -> list[tuple[Floats, list[str] | None]]:
    """Each target's columns of Y, and its levels."""
    blocks = np.split(data.Y, np.cumsum(widths(data.target_levels))[:-1], axis=1)
    return list(zip(blocks, data.target_levels.values(), strict=True))


def _not_labels(data: Dataset) -> list[str]:
    return [
        name
        for name, (block, levels) in zip(data.target_levels, _by_target(data), strict=True)
        if set(block[~np.isnan(block)]) - {0, 1} or set(map(str.lower, levels or ())) - ON - OFF
    ]


def _as_label(block: Floats, levels: list[str] | None) -> Floats:
    return (block * [level.lower() in ON for level in levels or ["on"]]).sum(axis=1)
