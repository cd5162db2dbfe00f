"""DataFrames and sparse matrices, beside the array that holds the same features."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from experiments.benchmark.bench import Bench, table
from mlm_numba import MLMRegressor
from mlm_numba.arrays import Floats

LEVELS = np.array(["ash", "birch", "elm", "oak", "pine"])


def frames(bench: Bench) -> None:
    """With few references, so that the model's own work does not hide the table's."""
    for size, width in [(60, 4)] if bench.quick else [(300, 8), (25_000, 24)]:
        X, Y = table(size, width, 1)
        for kind, frame in as_frames(X).items():
            theirs = _times(bench, np.ascontiguousarray(pd.get_dummies(frame), float), Y)
            for library, given in _containers(frame, kind):
                for call, ours in _times(bench, given, Y).items():
                    work = f"{call}, {library}, {kind}, {size:,} × {width}"
                    bench.add(work, ours, "array", theirs[call])


def as_frames(X: Floats) -> dict[str, pd.DataFrame]:
    """X as it is, and with numbers, text, categories and booleans by turns."""
    numbers = pd.DataFrame(X).add_prefix("x")
    mixed = numbers.copy()
    for name in numbers.columns[1::4]:
        mixed[name] = pd.qcut(numbers[name], len(LEVELS), LEVELS).astype(str)
    for name in numbers.columns[2::4]:
        mixed[name] = pd.qcut(numbers[name], len(LEVELS), LEVELS)
    for name in numbers.columns[3::4]:
        mixed[name] = numbers[name] > 0
    return {"numbers": numbers, "mixed": mixed.copy()}  # a copy joins the fragments


def _containers(frame: pd.DataFrame, kind: str) -> Iterator[tuple[str, Any]]:
    yield "pandas", frame
    if find_spec("polars"):
        import polars as pl

        categories = dict.fromkeys(frame.select_dtypes("category"), pl.Categorical)
        yield "polars", pl.DataFrame(frame.to_dict("list"), schema_overrides=categories)
    if kind == "numbers":
        yield "sparse", csr_array(frame.to_numpy())


def _times(bench: Bench, X: Any, Y: Floats) -> dict[str, float]:
    model = MLMRegressor(50)
    return {
        "fit": bench.time(partial(model.fit, X, Y), repeats=3),
        "predict": bench.time(partial(model.predict, X)),
        "one row": bench.time(partial(model.predict, X[:1])),
    }
