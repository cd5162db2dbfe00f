"""Saving and loading a model, beside writing and reading as many bytes."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import joblib

from experiments.benchmark.bench import Bench, table
from mlm_numba import MLMRegressor, MLMRegressorCV
from mlm_numba.arrays import Floats

Save = Callable[[Any, Path], object]
Load = Callable[[Path], Any]


def stored(bench: Bench) -> None:
    for size in (40,) if bench.quick else (200, 2500):
        X, Y = table(size, 9, 2)
        for model in MLMRegressor().fit(X, Y), MLMRegressorCV().fit(X, Y):
            for name, save, load in _formats(type(model)):
                work = f"{name}, {type(model).__name__}, N={size:,}"
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(folder, "model")
                    ours = bench.time(partial(save, model, path), repeats=3)
                    content = path.read_bytes()
                    theirs = bench.time(partial(path.write_bytes, content), repeats=3)
                    note = f"{len(content) / 2**20:.2f} MiB"
                    bench.add(f"save, {work}", ours, "writing its bytes", theirs, note=note)
                    ours = bench.time(partial(_load_and_predict, load, path, X[:1]), repeats=3)
                    theirs = bench.time(path.read_bytes, repeats=3)
                    bench.add(f"load and one row, {work}", ours, "reading its bytes", theirs)


def _formats(trusted: type) -> Iterator[tuple[str, Save, Load]]:
    yield "pickle", _pickle, _unpickle
    yield "joblib, mapped", joblib.dump, partial(joblib.load, mmap_mode="r")
    if find_spec("skops"):
        import skops.io

        yield "skops", skops.io.dump, partial(skops.io.load, trusted=[trusted])


def _pickle(model: object, path: Path) -> None:
    with path.open("wb") as file:
        pickle.dump(model, file)


def _unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def _load_and_predict(load: Load, path: Path, row: Floats) -> None:
    """The first prediction counts, since it builds whatever was not stored."""
    load(path).predict(row)
