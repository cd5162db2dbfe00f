"""The one runner: timed cells alone, the others in parallel, here or on a Dask cluster."""

import argparse
import json
import os
import platform
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from experiments.common.output import write_csv
from experiments.common.protocol import Protocol
from experiments.common.store import Cell, Store, Tables, code_digest, versions
from mlm_numba.datasets import Dataset
from mlm_numba.parts import unpack_part
from mlm_numba.registry import REGISTRIES, pack_parts, users_parts
from mlm_numba.runtime.threads import blas_threads, thread_count

Measure = Callable[[Protocol, Dataset, Cell, int], Tables]
# In this order, so that a reader by position finds the others.
LAST_COLUMNS = ("objective", "best_known", "evaluations", "accurate", "tol", "median_gap")


class Task(NamedTuple):
    """All that another process needs to run one cell."""

    measure: Measure
    protocol: Protocol
    data: Dataset
    cell: Cell
    user_parts: list[dict[str, Any]]  # packed
    code: str
    process: tuple[str, int]  # the one that made the task, and has the parts already


Outcome = tuple[Cell, Tables | str]  # a string is the error that ended the cell


class Run(NamedTuple):
    command: str
    folder: Path
    tables: dict[str, pd.DataFrame]  # without the rows that failed
    errors: list[str]
    formats: list[str]  # of the figures, besides PNG

    def path(self, suffix: str) -> Path:
        return self.folder / f"{self.command}{suffix}"

    def finish(self) -> None:
        print(f"\nTables and figures are in {self.folder}")
        if self.errors:
            count = f"{len(self.errors)} rows of {self.command}.csv failed"
            raise ValueError(f"{count}. The first: {self.errors[0]}")


def run_study(
    command: str,
    measure: Measure,
    protocol: Protocol,
    datasets: list[Dataset],
    args: argparse.Namespace,
    timed: Callable[[int], bool],
    first_columns: Sequence[str] = (),
    **more_settings: Any,
) -> Run:
    """Run a cell per data set, variant and split, and write the tables.

    `timed` says by its number if a split's cells take times, and so must run alone. A table
    whose name starts with _ is returned but not written. The main table begins with
    `first_columns`, whether or not any row fills them.
    """
    settings = asdict(protocol) | more_settings
    identity = settings | {"plug-ins": args.plugin_digest, "threads": thread_count(-1)}
    del identity["splits"]  # no cell depends on how many others there are
    store = Store(command, args.out, datasets, identity)
    parts = pack_parts(users_parts())
    tasks = [
        Task(
            measure,
            protocol,
            data,
            {"dataset": data.name, **variant, "split": split, "timed": timed(split)},
            parts,
            code_digest(),
            (platform.node(), os.getpid()),
        )
        for data in datasets
        for variant in protocol.variants()
        for split in range(protocol.splits)
    ]
    waiting = [task for task in tasks if not store.has(task.cell)]
    failed: dict[str, Tables] = {}  # not stored, so that the next run tries again
    with tqdm(
        total=len(tasks), initial=len(tasks) - len(waiting), desc=command, unit="cell"
    ) as bar:
        for cell, outcome in _outcomes(waiting, args.jobs, args.scheduler):
            if isinstance(outcome, str):
                failed[str(cell)] = {"results": [{"error": outcome}]}
            else:
                store.save(cell, outcome)
            bar.update()

    rows: Tables = {}
    for task in tasks:
        for name, found in (failed.get(str(task.cell)) or store.load(task.cell)).items():
            rows.setdefault(name, []).extend(task.cell | row for row in found)
    tables = {name: pd.DataFrame(found) for name, found in rows.items() if found}
    all_columns = dict.fromkeys([*first_columns, *tables["results"]])
    results = tables["results"] = tables["results"].reindex(columns=list(all_columns))
    results["error"] = results.get("error")
    results["targets"] = results["dataset"].map(
        {d.name: ", ".join(d.target_names) for d in datasets}
    )
    results["code"], results["settings"] = code_digest(), json.dumps(settings)
    run = Run(command, store.folder, tables, list(results["error"].dropna()), args.figures or [])
    for name, table in tables.items():
        if name.startswith("_"):
            continue
        last = [column for column in LAST_COLUMNS if column in table]
        columns = [*table.columns.drop(last), *last]
        write_csv(table[columns], run.path(".csv" if name == "results" else f"_{name}.csv"))
    tables["results"] = results[results["error"].isna()]
    if tables["results"].empty:
        run.finish()
    return run


@contextmanager
def recorded(rows: list[dict[str, Any]], **columns: Any) -> Iterator[dict[str, Any]]:
    """Add a row to be filled in. If that fails, the row holds the error and the cell goes on."""
    rows.append(columns)
    try:
        yield columns
    except Exception as error:
        columns["error"] = describe(error)


def describe(error: BaseException) -> str:
    text = " ".join(str(error).split())
    return text if isinstance(error, ValueError) else f"{type(error).__name__}: {text}"


def _run_cell(task: Task) -> Outcome:
    # One thread for all untimed cells, so that the numbers do not depend on where they ran.
    threads = thread_count(-1) if task.cell["timed"] else 1
    try:
        if task.code != code_digest():
            raise ValueError("A worker has another version of this project installed.")
        if task.process != (platform.node(), os.getpid()):
            for part in map(unpack_part, task.user_parts):
                REGISTRIES[part.kind].add(part)
        # threadpool_limits alone would be lifted by the first of a Dask worker's threads to finish.
        with blas_threads(threads), threadpool_limits(threads), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # what was read has been said already
            tables = task.measure(task.protocol, task.data, task.cell, threads)
    except Exception as error:
        return task.cell, describe(error)
    about = {"threads": threads} | versions()
    return task.cell, tables | {"results": [row | about for row in tables["results"]]}


def _outcomes(tasks: list[Task], jobs: int | None, scheduler: str | None) -> Iterator[Outcome]:
    alone = [task for task in tasks if task.cell["timed"]]
    together = [task for task in tasks if not task.cell["timed"]]
    if scheduler is None:
        yield from map(_run_cell, alone)  # first, which also fills the compile cache for the rest
        yield from _in_processes(together, jobs or thread_count(-1))
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('--scheduler needs Dask: pip install ".[cluster]"') from None
    with Client(scheduler, timeout=10, set_as_default=False) as client:
        yield from map(_run_cell, alone)
        yield from _on_cluster(together, client)


def _in_processes(tasks: list[Task], jobs: int) -> Iterator[Outcome]:
    done = []
    try:
        parallel = Parallel(jobs if tasks else 1, return_as="generator_unordered", batch_size=1)
        for cell, outcome in parallel(delayed(_run_cell)(task) for task in tasks):
            done.append(cell)
            yield cell, outcome
    except BrokenExecutor:  # a worker died and took the pool along: find out which cell did it
        if len(tasks) == 1:
            yield tasks[0].cell, "The worker process died, as from a crash or lack of memory."
        else:
            for task in (task for task in tasks if task.cell not in done):
                yield from _in_processes([task], jobs)


def _on_cluster(tasks: list[Task], client: Any) -> Iterator[Outcome]:
    from distributed import as_completed

    # Each task carries its data, so the scheduler can rerun it whichever worker is lost.
    futures = {client.submit(partial(_run_cell, task), pure=False): task.cell for task in tasks}
    for future in as_completed(futures, loop=client.loop):
        try:
            yield future.result()
        except Exception as error:
            yield futures[future], describe(error)
