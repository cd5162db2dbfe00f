"""Warm starts, several starts and `compare`, on a fitted model."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

from experiments.benchmark.bench import Bench, split_table
from mlm_numba import MLMRegressor, compare
from mlm_numba.arrays import Floats

SOLVERS, INITIALIZERS = ["newton", "lm", "bfgs"], ["t_mean", "delta_pm", "lls"]


def warm_starts(bench: Bench) -> None:
    for model, queries, _, shape in _problems(bench):
        for rows in queries, queries[:1]:
            solve = partial(model.solve, rows, "lm")
            usual = bench.time(partial(solve, "t_mean"))
            cases: dict[str, dict[str, Any]] = {
                "from given starts": {"start": model.predict(rows)},
                "from extreme": {"initializer": "extreme"},
                "from each of t_mean+lls": {"initializer": "t_mean+lls", "multistart": True},
                "with gtol": {"initializer": "t_mean", "gtol": 1e-6},
            }
            for name, options in cases.items():
                ours = bench.time(partial(solve, **options))
                note = f"{solve(**options).n_iter.mean():.1f} iterations"
                work = f"lm {name}, {shape}, n={len(rows):,}"
                bench.add(work, ours, "from t_mean", usual, note=note)


def comparisons(bench: Bench) -> None:
    cases: dict[str, dict[str, Any]] = {
        "compare": {},
        "compare, traced": {"trace": True},
        "compare on range": {"objective": "range"},
    }
    for model, queries, truth, shape in _problems(bench):
        rank = partial(compare, model, queries, truth, solvers=SOLVERS, initializers=INITIALIZERS)
        for name, options in cases.items():
            ours = bench.time(partial(rank, **options), repeats=3)
            theirs = bench.time(partial(_solve_each, model, queries, **options), repeats=3)
            bench.add(f"{name}, {shape}, n={len(queries):,}", ours, "its solves alone", theirs)


def _problems(bench: Bench) -> Iterator[tuple[MLMRegressor, Floats, Floats, str]]:
    shapes = [(40, 10, 2)] if bench.quick else [(150, 100, 3), (1500, 500, 7)]
    for size, n_queries, n_targets in shapes:
        X, Y, queries, truth = split_table(size, n_queries, 10, n_targets)
        yield MLMRegressor().fit(X, Y), queries, truth, f"K={size:,} L={n_targets}"


def _solve_each(model: MLMRegressor, queries: Floats, **options: Any) -> None:
    distances = model.predict_distances(queries)
    for solver, initializer in product(SOLVERS, INITIALIZERS):
        model.solve_distances(distances, solver, initializer, **options)
