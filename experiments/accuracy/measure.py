"""One cell of the study: the sweep of K and solvers, and then each estimator."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from experiments.accuracy.boosting import split_conformal
from experiments.accuracy.estimators import ESTIMATORS, make_estimator
from experiments.accuracy.scores import class_scores, interval_scores, label_scores
from experiments.benchmark.baselines import THREADED_ROWS
from experiments.common.protocol import Protocol, Split
from experiments.common.runner import recorded
from experiments.common.store import Cell, Tables
from mlm_numba.datasets import Dataset
from mlm_numba.runtime.clock import seconds


class Plan(NamedTuple):
    """What this study's numbers depend on, besides the protocol."""

    tasks: dict[str, str]  # by data set
    estimators: list[str]
    sweep: bool
    intervals: float | None  # their coverage
    catboost: str | None  # its version, if it runs


def measure(protocol: Protocol, data: Dataset, cell: Cell, n_jobs: int, plan: Plan) -> Tables:
    task = plan.tasks[data.name]
    if task == "real":
        split = protocol.split(data, cell["split"], cell["missing_rate"])
    else:
        split = protocol.unscaled_split(data, cell["split"], cell["missing_rate"])
        split = split._replace(Y=split.Y.astype(int), Y_test=split.Y_test.astype(int))
    rows = _sweep(protocol, data, split, cell, n_jobs) if plan.sweep and task == "real" else []
    settings = {"distance": cell["distance"], "selector": cell["selector"], "scale": protocol.scale}
    for name in (name for name in plan.estimators if name in ESTIMATORS[task]):
        with recorded(rows, solver=name, initializer="") as row:
            model = make_estimator(name, task, split, n_jobs, **settings)
            row["fit_seconds"] = _fit(name, model, split, cell["timed"])
            if task == "real":
                row |= _real_scores(name, model, split, plan.intervals)
            else:
                row |= (class_scores if task == "classes" else label_scores)(model, split)
    about = {"task": task, "train_rows": len(split.X), "test_rows": len(split.X_test)}
    return {"results": [about | row for row in rows]}


def _sweep(
    protocol: Protocol, data: Dataset, split: Split, cell: Cell, n_jobs: int
) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    joint = [pairing for pairing in protocol.pairings(data) if pairing[0] != "cubic"]
    for size, model in protocol.sweep(split, cell, n_jobs):
        with recorded(rows, **size, solver="cubic", initializer="") as row:
            row |= split.errors(model.predict(split.X_test))
        delta = model.predict_distances(split.X_test) if joint else np.empty(0)
        for solver, initializer in dict.fromkeys([*joint, ("exact", None)] if joint else []):
            with recorded(rows, **size, solver=solver, initializer=initializer or "") as row:
                result = model.solve_distances(
                    delta, solver, initializer, inputs=split.X_test, **protocol.solving
                )
                row |= split.errors(result.y)
    return rows


def _fit(name: str, model: Any, split: Split, timed: bool) -> float:
    """The seconds that it took, or NaN."""
    fit = partial(model.fit, split.X, split.Y[:, 0] if split.Y.shape[1] == 1 else split.Y)
    # Two BLAS libraries' threads would fight over small problems, and slow the baseline.
    threaded = name != "KernelRidge" or 2000 <= len(split.X) <= THREADED_ROWS
    with threadpool_limits(None if threaded else 1):
        if timed:
            return seconds(fit)
        fit()
    return np.nan


def _real_scores(name: str, model: Any, split: Split, coverage: float | None) -> dict[str, float]:
    errors = split.errors(model.predict(split.X_test))
    if coverage and name == "MLMRegressorCV":
        lower, upper = model.predict_interval(split.X_test, coverage=coverage)
    elif coverage and name == "CatBoost":
        lower, upper = split_conformal(model, split.X, split.Y, split.X_test, coverage)
    else:
        return errors
    return errors | interval_scores(split, lower, upper, coverage)
