"""The first use in a new process, with and without compiled code on disk."""

import tempfile
from functools import partial

from experiments.benchmark.bench import Bench
from experiments.benchmark.processes import python

COUNT_COMPILED = """
import numpy as np
from numba.core import event
X = np.random.default_rng(0).random(({size}, 8))
with event.install_recorder("numba:compile") as compiled:
    import mlm_numba
    mlm_numba.{use}
print(len(compiled.buffer) // 2)
"""
FIRST_USES = {
    "MLMRegressor": "MLMRegressor().fit(X, X[:, :3] ** 2).predict(X)",
    "MLMRegressorCV": "MLMRegressorCV().fit(X, X[:, :3] ** 2).predict(X)",
    "locate": "locate(X[:6, :2], np.linalg.norm(X[:, None, 2:4] - X[:6, :2], axis=2))",
}


def startup(bench: Bench) -> None:
    size = 50 if bench.quick else 500
    theirs = bench.time(partial(python, "-c", "import numba, sklearn.kernel_ridge"), repeats=3)

    def add(name: str, cache: str, faster: float | None = None, **environment: str) -> None:
        code, printed = COUNT_COMPILED.format(size=size, use=FIRST_USES[name]), []
        time = bench.once if cache == "empty" else partial(bench.time, repeats=2)
        ours = time(lambda: printed.append(python("-c", code, **environment)))
        work = f"import and use {name}, {size} rows, {cache} cache"
        note = f"{printed[0].strip()} functions compiled"
        bench.add(work, ours, "two imports", theirs, faster=faster, note=note)

    for name in FIRST_USES:
        if bench.quick:  # compiling everything again is not quick
            add(name, "the usual")
            continue
        with tempfile.TemporaryDirectory() as folder:
            add(name, "empty", NUMBA_CACHE_DIR=folder)
            add(name, "warm", 0.5 if name == "MLMRegressor" else None, NUMBA_CACHE_DIR=folder)
