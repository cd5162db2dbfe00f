"""The sets that have a name: two simulations, and three public sets of WiFi round-trip ranges."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.ranging.files import read_survey
from experiments.ranging.survey import Survey, distances

SIMULATED = ("gaussian", "obstacles")
FILES = {
    "larsson": ("wifis.csv", "scans.csv"),
    "building": ("database_building_test.csv",),
    "office": ("database_office_train.csv", "database_office_test.csv"),
}
# The grid's unit in metres; then the anchors' x and y on the grid, in the order of the columns.
GRIDS = {
    "building": (
        0.6,
        [132, 126.2, 115, 88.2, 83, 72.8, 67.6, 53.4, 42.2, 31, 13, 3.3, -6],
        [1, 14.6, 6, 11.2, 2.3, 19, 17.5, 12, 1, 9.3, 14, -1.2, 12],
    ),
    "office": (0.455, [0, 5, 1.5], [-4, -2.3, 3.2]),
}
GRID_COLUMN = re.compile(r"[XY]$|AP\d+ RTT\(mm\)$")
NOT_HEARD = 100_000  # mm
HALL = [[0, 0], [15, -1], [30, 0], [31, 10], [30, 20], [14, 21], [0, 20], [-1, 9]]


def load_set(name: str, folder: Path | None, seed: int) -> Survey:
    if name in SIMULATED:
        return simulate(name, seed)
    if name not in FILES:
        raise ValueError(
            f"Unknown set {name!r}. The sets are {', '.join([*SIMULATED, *FILES])}; give your own "
            "as --anchors FILE --ranges FILE."
        )
    if folder is None:
        raise ValueError(f"{name} needs --data-dir, a folder with {' and '.join(FILES[name])}.")
    paths = [_find(folder.expanduser(), file, name) for file in FILES[name]]
    if name in GRIDS:
        return _read_grid(name, paths)
    return replace(read_survey(paths[0], paths[1], range_unit=0.001), name=name, notes=())


def simulate(name: str, seed: int, n: int = 500) -> Survey:
    """Eight anchors round a hall of 30 × 20 m, and noise of 0.2 m.

    With obstacles, 15 % of the ranges are too long by 3 to 15 m, and 20 % are not heard.
    """
    rng, anchors = np.random.default_rng(seed), np.array(HALL, float)
    truth = rng.uniform([0, 0], [30, 20], (n, 2))
    ranges = distances(truth, anchors) + rng.normal(0, 0.2, (n, len(anchors)))
    if name == "obstacles":
        ranges += rng.uniform(3, 15, ranges.shape) * (rng.random(ranges.shape) < 0.15)
        ranges[rng.random(ranges.shape) < 0.2] = np.nan
    return Survey(name, anchors, ranges, truth)


def _find(folder: Path, file: str, name: str) -> Path:
    for path in folder / "ranges" / file, folder / file:
        if path.is_file():
            return path
    raise FileNotFoundError(f"{name} needs {file}, which is not in {folder} or its ranges folder.")


def _read_grid(name: str, paths: list[Path]) -> Survey:
    unit, x, y = GRIDS[name]
    # Not read_table, which takes the lists of numbers in an unused column for slips.
    tables = [pd.read_csv(path, usecols=GRID_COLUMN.match, na_values=[NOT_HEARD]) for path in paths]
    for path, table in zip(paths, tables, strict=True):
        if list(table)[:2] != ["X", "Y"] or table.shape[1] != 2 + len(x):
            raise ValueError(f"{path}: expected the columns X, Y and {len(x)} ending in RTT(mm).")
    truth, ranges = np.hsplit(pd.concat(tables).to_numpy(float), [2])
    return Survey(name, unit * np.column_stack([x, y]), ranges / 1000, unit * truth)
