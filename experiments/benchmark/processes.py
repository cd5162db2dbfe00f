"""Starting up, and tables too large to hold."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

from experiments.benchmark.bench import Bench, table
from experiments.common.clock import clocked
from mlm_numba import MLMRegressor

FIRST_USE = """
import numpy as np
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    from mlm_numba import MLMRegressor
    X = np.random.default_rng(0).random((500, 8))
    MLMRegressor().fit(X, X[:, :3] ** 2).predict(X)
print(len(compiled.buffer) // 2)
"""


def _python(code: str, **environment: str) -> str:
    return subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | environment, text=True
    )


def startup(bench: Bench) -> None:
    theirs = bench.time(partial(_python, "import numba, sklearn.kernel_ridge"), repeats=3)
    _python(FIRST_USE)
    ours, note = bench.time(partial(_python, FIRST_USE), repeats=3), _python(FIRST_USE).strip()
    work = "import, fit and predict 500 rows"
    bench.add(
        f"{work}, warm cache",
        ours,
        "two imports",
        theirs,
        faster=0.5,
        note=f"{note} functions compiled",
    )
    if not bench.quick:
        with tempfile.TemporaryDirectory() as empty:
            cold = clocked(partial(_python, FIRST_USE, NUMBA_CACHE_DIR=empty))[0]
        bench.add(f"{work}, empty cache", cold, "two imports", theirs)


def scale(bench: Bench) -> None:
    count, width = 20 if bench.quick else 1000, 20
    for size in (3000,) if bench.quick else (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            X, Y = table(size, width, 3)
            np.save(Path(folder, "X.npy"), X)
            X = np.load(Path(folder, "X.npy"), mmap_mode="r")
            # One target needs only DxᵀDx. Several need DxᵀDy too, for the joint solvers.
            for targets, products in (Y[:, :1], 1), (Y, 3):
                model, shape = MLMRegressor(count), f"K={count:,} L={targets.shape[1]}"
                model.fit(X[: 5 * count], targets[: 5 * count])
                tracemalloc.start()
                ours = clocked(partial(model.fit, X, targets))[0]
                note = f"peak {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MiB"
                tracemalloc.stop()
                floor = bench.floor(size * count * (products * count + 4 * width))
                bench.add(f"fit, {size:,} × {width} on disk, {shape}", ours, floor=floor, note=note)
                queries = X[: min(size, 50_000)]
                ours = bench.time(partial(model.predict, queries)) / len(queries)
                floor = bench.floor(2 * count * (count * targets.shape[1] + width))
                bench.add(f"predict, per row, {shape}", ours, floor=floor)
            del X, queries
