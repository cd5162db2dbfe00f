"""The commands as a user runs them, figures and all, beside their own start-up."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.benchmark.bench import Bench, table
from experiments.benchmark.processes import python
from experiments.benchmark.ranges import measured_ranges

Runs = dict[str, list[str]]  # each line's options


def convergence_command(bench: Bench) -> None:
    options = ["--references", "0.2,0.6", "--solver", "newton,lm", "--initializer", "t_mean,lls"]
    _on_tables(bench, "convergence", options)


def accuracy_command(bench: Bench) -> None:
    options = ["--no-sweep", "--estimators", "MLMRegressorCV,EMLMRegressor", "--intervals"]
    _on_tables(bench, "accuracy", options)


def ranging_command(bench: Bench) -> None:
    few = ["--objective", "robust", "--solver", "lm", "--initializer", "t_mean"]
    runs = {} if bench.quick else {"simulated, every pairing": ["--dataset", "obstacles"]}
    anchors, ranges = measured_ranges(8, 2, n := 30 if bench.quick else 30_000)
    names = pd.Index([f"A{k}" for k in range(len(anchors))], name="name")
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, name)) for name in ("anchors.csv", "ranges.csv")]
        pd.DataFrame(anchors, names, ["x", "y"]).to_csv(paths[0])
        pd.DataFrame(ranges, columns=names).to_csv(paths[1], index=False)
        runs[f"files of {n:,} scans"] = ["--anchors", paths[0], "--ranges", paths[1], *few]
        _time(bench, "ranging", runs)


def _on_tables(bench: Bench, command: str, options: list[str]) -> None:
    runs, n_targets = {}, 2
    options = [*options, "--n-targets", str(n_targets), "--splits", "1"]
    with tempfile.TemporaryDirectory() as folder:
        for size, width in [(45, 3)] if bench.quick else [(200, 6), (3000, 14)]:
            path = str(Path(folder, f"rows_{size}.csv"))
            frame = pd.DataFrame(np.hstack(table(size, width, n_targets))).add_prefix("x")
            frame.to_csv(path, index=False)
            runs[f"a file of {size:,} × {width}"] = ["--dataset", path, *options]
        _time(bench, command, runs)


def _time(bench: Bench, command: str, runs: Runs) -> None:
    start = partial(python, "-m", f"experiments.{command}", TQDM_DISABLE="1")

    def run(options: list[str]) -> None:
        with tempfile.TemporaryDirectory() as out:  # a study would reuse an old folder's cells
            start(*options, "--out", out)

    if not bench.quick:  # fills the compile cache
        run(next(iter(runs.values())))
    theirs = bench.once(partial(start, "--help"))
    for name, options in runs.items():
        bench.add(f"{command}, {name}", bench.once(partial(run, options)), "--help", theirs)
