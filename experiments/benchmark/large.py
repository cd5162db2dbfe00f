"""Up to a million rows on disk. Each fit has a process of its own, to show its peak memory."""

import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import root_mean_squared_error

from experiments.benchmark.bench import Bench, split_table
from experiments.benchmark.processes import in_new_process, peak_resident
from mlm_numba import MLMRegressor, MLMRegressorCV
from mlm_numba.arrays import Floats
from mlm_numba.runtime.clock import clocked, seconds

SIZES, WIDTH = (100_000, 1_000_000), 20


class Measured(NamedTuple):
    fit: float  # seconds
    per_row: float  # seconds to predict
    resident: float  # MiB at the fit's peak, with the interpreter and the pages of X that it read
    note: str


def scale(bench: Bench) -> None:
    count = 20 if bench.quick else 1000
    for size in (3000,) if bench.quick else SIZES:
        # One target needs only DxᵀDx. Several need DxᵀDy too, for the joint solvers.
        for n_targets, products in (1, 1), (3, 3):
            ours = _measure(MLMRegressor(count), size, n_targets)
            shape = f"{size:,} × {WIDTH}, K={count:,} L={n_targets}"
            floor = bench.floor(size * count * (products * count + 4 * WIDTH))
            bench.add(
                f"fit, {shape}", ours.fit, floor=floor, note=ours.note, resident=ours.resident
            )
            floor = bench.floor(2 * count * (count * n_targets + WIDTH))
            bench.add(f"predict, per row, {shape}", ours.per_row, floor=floor)


def leaves(bench: Bench) -> None:
    sizes, fits = (30, 300) if bench.quick else SIZES, []
    for size in sizes:
        ours, shape = _measure(MLMRegressorCV(), size, 1), f"{size:,} × {WIDTH}"
        bench.add(
            f"tuned fit, {shape}", ours.fit, note=ours.note, resident=ours.resident, under=2048
        )
        bench.add(f"predict, per row, {shape}", ours.per_row)
        fits.append(ours.fit)
    work, note = "tuned fit, ten times the rows", f"{fits[1] / fits[0]:.1f} times as long"
    bench.add(work, fits[1], f"{sizes[0]:,} rows", fits[0], faster=1 / 15, note=note)


def _measure(model: MLMRegressor, size: int, n_targets: int) -> Measured:
    X, *others = split_table(size, min(size, 50_000), WIDTH, n_targets)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "X.npy"), X)
        return in_new_process(partial(_fit_and_predict, model, path, *others))


def _fit_and_predict(
    model: MLMRegressor, path: Path, Y: Floats, queries: Floats, truth: Floats
) -> Measured:
    X, before = np.load(path, mmap_mode="r"), peak_resident()
    few = min(len(X) // 3, 2000)
    model.fit(X[:few], Y[:few])  # loads the compiled code
    fit, resident = clocked(partial(model.fit, X, Y))[0], peak_resident()
    error = root_mean_squared_error(truth, model.predict(queries))
    per_row = seconds(partial(model.predict, queries), repeats=3) / len(queries)
    return Measured(fit, per_row, resident, f"{before:,.0f} before; test RMSE {error:.4f}")
