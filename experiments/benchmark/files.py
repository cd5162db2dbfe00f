"""Reading a CSV file and encoding new rows, beside pandas."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.benchmark.bench import Bench, table
from experiments.benchmark.frames import as_frames
from mlm_numba.datasets import load_dataset, read_table


def files(bench: Bench) -> None:
    for size, width in [(60, 4)] if bench.quick else [(300, 8), (40_000, 24), (150, 600)]:
        X, Y = table(size, width, 1)
        for kind, frame in as_frames(X).items():
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "table.csv")
                frame.assign(y=Y[:, 0]).round(6).to_csv(path, index=False)
                _read(bench, path, frame, f"{kind}, {size:,} × {width}")


def _read(bench: Bench, path: Path, frame: pd.DataFrame, shape: str) -> None:
    data, theirs = load_dataset(path), bench.time(partial(pd.read_csv, path), repeats=3)
    for read in read_table, load_dataset, data.encode:
        ours = bench.time(partial(read, path), repeats=3)
        bench.add(f"{read.__name__}, a file, {shape}", ours, "pandas.read_csv", theirs)
    for name, rows in ("a DataFrame", frame), ("one row", frame[:1]):
        ours = bench.time(partial(data.encode, rows), repeats=3)
        theirs = bench.time(partial(_dummies, rows), repeats=3)
        bench.add(f"encode, {name}, {shape}", ours, "pandas.get_dummies", theirs)


def _dummies(rows: pd.DataFrame) -> np.ndarray:
    return pd.get_dummies(rows).to_numpy(float)
