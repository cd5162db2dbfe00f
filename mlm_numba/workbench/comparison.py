"""Rank objective × solver × initialiser on the same problems."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mlm_numba.arrays import Seed, as_matrix, draw_seed, floats
from mlm_numba.estimators.regressor import MLMRegressor
from mlm_numba.parts import Spec
from mlm_numba.registry import OBJECTIVES, SOLVERS
from mlm_numba.solving.given import Weights
from mlm_numba.solving.method import GIVEN_START, Starts
from mlm_numba.solving.multilateration import multilaterate
from mlm_numba.solving.results import Result
from mlm_numba.solving.traces import Traced
from mlm_numba.workbench.pairings import as_list, named_apart, pairings
from mlm_numba.workbench.race import Race

if TYPE_CHECKING:
    import pandas as pd

SHARES = ("global_minimum", "best_known", "accurate")
COLUMNS = ("iterations", "evaluations", "converged", *SHARES, "us_per_point", "rmse")
WORK = {"iterations": "iterations", "evaluations": "evaluations", "time": "us_per_point"}
PER_TARGET = "per target"  # stands in the place of an initialiser


@dataclass(repr=False, eq=False)
class Comparison(Mapping[str, Result]):
    """Each pairing's `Result` by label, as in `comparison["lm from t_mean"]`.

    `table` ranks them by the share in the yardstick's basin, then by the share that reached it,
    then by work. `best` has each objective's yardstick: the global minimum of J, or the best known
    value of another.
    """

    results: dict[str, Result]
    best: dict[str, Result]
    table: pd.DataFrame

    @property
    def exact(self) -> Result:
        """The yardstick of the first objective."""
        return next(iter(self.best.values()))

    def __getitem__(self, label: str) -> Result:
        if label not in self.results:
            raise KeyError(f"{label!r} is not one of: {', '.join(self.results)}")
        return self.results[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __repr__(self) -> str:
        return str(self.table.to_string(float_format="{:.4g}".format, na_rep="-"))

    def _repr_html_(self) -> str:
        return str(self.table.to_html(float_format="{:.4g}".format, na_rep="-"))


def compare(
    model: MLMRegressor | ArrayLike,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    solvers: Spec | Sequence[Spec] | None = None,
    initializers: Spec | Sequence[Starts] | None = None,
    objective: Spec = "squared",
    objectives: Spec | Sequence[Spec] | None = None,
    weights: Weights = None,
    start: ArrayLike | None = None,
    trace: Traced = False,
    rank_by: str = "iterations",
    random_state: Seed = None,
    n_jobs: int | None = -1,
    **stopping: Any,
) -> Comparison:
    """Run every solver from every initialiser, and score each against its objective's yardstick.

    Give a fitted model and queries, or references and distances as for `multilaterate`. With the
    true `y`, the table has an RMSE in its units, and traces an `error`. By default the iterative
    solvers, the initialisers and all your own take part.

    `objectives`, a list, gives the table a level for them. `start` takes part as one more
    initialiser. `rank_by` is "iterations", "evaluations" or "time". `stopping` is `tol`,
    `max_iter`, `gtol` and `multistart`. A model keeps its own `n_jobs`.
    """
    import pandas as pd

    if rank_by not in WORK:
        raise ValueError(f"rank_by must be one of {', '.join(WORK)}, got {rank_by!r}.")
    seed = None if random_state is None else draw_seed(random_state)
    estimator = model if isinstance(model, MLMRegressor) else None
    if estimator:
        solve = partial(estimator.solve_distances, random_state=seed)
        distances, inputs, own = estimator.predict_distances(X), X, estimator._own_parts
    else:
        solve = partial(multilaterate, model, random_state=seed or 0, n_jobs=n_jobs)
        given, inputs, own = as_matrix(X, "distances", "(n, K)"), None, None
        distances = floats(np.where(np.ma.getmask(X), np.nan, given))
    goals = list(map(OBJECTIVES.resolve, as_list(objective if objectives is None else objectives)))
    results, best, rows = {}, {}, {}
    for goal in named_apart(goals).values():
        race = Race(solve, distances, goal, weights, inputs, start, stopping)
        if y is not None and np.shape(y) != race.best.y.shape:
            raise ValueError(
                f"y has shape {np.shape(y)}, but the answers have {race.best.y.shape}."
            )
        n_targets = race.best.y[0].size
        chosen = pairings(solvers, initializers, n_targets, goal, own)
        if start is not None:
            takers = dict.fromkeys(solver for solver, _ in chosen if solver.takes_start)
            chosen += [(solver, [GIVEN_START]) for solver in takers]
        if estimator and goal.is_j and weights is None and n_targets > 1:
            if solvers is None and y is not None:
                chosen.append((SOLVERS.resolve("cubic"), None))
            for solver in (solver for solver, _ in chosen if solver.per_target):
                if y is None:
                    raise ValueError(
                        f"{solver.name!r} solves each target apart, so it can only be compared "
                        "by its errors: give the true y."
                    )
                rows[goal.name, solver.name, PER_TARGET] = _errors(estimator.solve(X, solver), y)
            chosen = [pairing for pairing in chosen if not pairing[0].per_target]
        found = [race.run(*pairing, trace) for pairing in chosen]
        race.settle(found)
        best[goal.name] = race.best
        for pairing, result in zip(chosen, found, strict=True):
            row = race.scores(result) | {"us_per_point": race.microseconds(*pairing)}
            rows[goal.name, result.solver, result.initializer or "-"] = row | _errors(result, y)
            results[result.label] = result
            if result.trace is not None and y is not None:
                result.trace.truth = floats(y)
    if not rows:
        raise ValueError("None of these solvers takes these objectives: each minimises only J.")
    index = pd.MultiIndex.from_tuples(rows, names=["objective", "solver", "initializer"])
    table = pd.DataFrame(list(rows.values()), index)
    table = table[[name for name in COLUMNS if name in table]]
    table = pd.concat(ranked(each, rank_by) for _, each in table.groupby("objective", sort=False))
    return Comparison(results, best, table.droplevel(0) if objectives is None else table)


def _errors(result: Result, y: ArrayLike | None) -> dict[str, float]:
    return {} if y is None else {"rmse": np.sqrt(np.nanmean((result.y - floats(y)) ** 2))}


def ranked(table: pd.DataFrame, rank_by: str = "iterations") -> pd.DataFrame:
    keys = [name for name in (*SHARES, WORK[rank_by]) if name in table]
    return (
        table.sort_values(keys, ascending=[name not in SHARES for name in keys]) if keys else table
    )
