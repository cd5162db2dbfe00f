"""Rank objective × solver × initialiser on the same problems."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mlm_numba.arrays import Floats, floats
from mlm_numba.estimators.own_parts import with_parts
from mlm_numba.estimators.regressor import MLMRegressor
from mlm_numba.initializers.delta_pm import QUICK_TARGETS
from mlm_numba.parts import Part, Spec
from mlm_numba.registry import INITIALIZERS, OBJECTIVES, REGISTRIES, SOLVERS
from mlm_numba.solving.method import Starts
from mlm_numba.solving.multilateration import multilaterate
from mlm_numba.solving.results import Result
from mlm_numba.solving.traces import Traced
from mlm_numba.solving.weights import Weights

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("iterations", "converged", "global_minimum", "best_known", "us_per_point", "rmse")
TIMED_POINTS = 2_000  # fewer are repeated, so that the cost of a call does not pass for solving


@dataclass(repr=False, eq=False)
class Comparison(Mapping[str, Result]):
    """Each pairing's `Result` by label, as in `comparison["lm from t_mean"]`.

    `table` ranks them by the share that reached the yardstick, then by iterations. `best` has each
    objective's yardstick: the global minimum of J, or the best known value of another.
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
    trace: Traced = False,
    **stopping: Any,
) -> Comparison:
    """Run every solver from every initialiser, and score each against its objective's yardstick.

    Give a fitted model and queries, or references and distances as for `multilaterate`. With the
    true `y`, the table has an RMSE in its units. By default the iterative solvers, the
    initialisers and all your own take part. They are ranked by the share of points at the
    yardstick, then by iterations. With `objectives`, a list, the table has a level for them.
    `stopping` is `tol` and `max_iter`.
    """
    import pandas as pd

    solve: Callable[..., Result]
    known: Iterable[Part]
    if isinstance(model, MLMRegressor):
        solve, distances = partial(model.solve_distances, **stopping), model.predict_distances(X)
        known = model._own_parts.values()
    else:
        stopping.setdefault("random_state", 0)
        solve = partial(multilaterate, model, **stopping)
        distances, known = np.ma.filled(np.ma.asarray(X, np.float64), np.nan), ()
    results, best, rows = {}, {}, {}
    for goal in map(OBJECTIVES.resolve, _as_list(objective if objectives is None else objectives)):
        solve_for = partial(solve, objective=goal, weights=weights)
        least = yardstick(solve_for, distances, goal)
        if y is not None and np.shape(y) != least.y.shape:
            raise ValueError(f"y has shape {np.shape(y)}, but the answers have {least.y.shape}.")
        chosen = pairings(solvers, initializers, least.y[0].size, goal, known)
        found = [
            solve_for(distances, solver, start, trace=trace if solver.is_step else False)
            for solver, start in chosen
        ]
        best[goal.name] = least = improved(least, found)
        for (solver, start), result in zip(chosen, found, strict=True):
            row = scores(result, least)
            timed = partial(solve_for, solver=solver, initializer=start)
            row["us_per_point"] = time_per_point(timed, distances, np.asarray(weights).ndim < 2)
            if y is not None:
                row["rmse"] = np.sqrt(np.nanmean((result.y - floats(y)) ** 2))
            results[result.label] = result
            rows[goal.name, result.solver, result.initializer or "-"] = row
    table = pd.DataFrame.from_dict(rows, orient="index")
    table = table[[name for name in COLUMNS if name in table]]
    table = table.rename_axis(["objective", "solver", "initializer"])
    table = pd.concat(ranked(each) for _, each in table.groupby("objective", sort=False))
    return Comparison(results, best, table.droplevel(0) if objectives is None else table)


def yardstick(solve: Callable[..., Result], distances: Floats, objective: Part) -> Result:
    return solve(distances, "exact" if objective.is_j else "best_known")


def improved(best: Result, results: Sequence[Result]) -> Result:
    """The best known values, with any that the results have beaten. Their traces are told."""
    if best.objective == "squared":
        return best
    for result in results:
        better = result.cost < best.cost
        best.y[better], best.cost[better] = result.y[better], result.cost[better]
    for trace in (result.trace for result in results if result.trace is not None):
        trace.least_cost = best.cost[trace.points]
    return best


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    shares = [name for name in ("global_minimum", "best_known") if name in table]
    return table.sort_values([*shares, "iterations"], ascending=[False] * len(shares) + [True])


def pairings(
    solvers: Spec | Sequence[Spec] | None,
    initializers: Spec | Sequence[Starts] | None,
    n_targets: int,
    objective: Part,
    known: Iterable[Part] = (),
) -> list[tuple[Part, Any]]:
    """Each solver with each initialiser, or once if it takes no start.

    `known` are a model's own parts, which need not be registered.
    """
    own = {(p.kind, p.name): p for p in known if p.name not in REGISTRIES[p.kind].parts}
    if solvers is None:
        solvers = [
            part
            for part in [*SOLVERS, *(p for p in own.values() if p.kind == "solver")]
            if (part.takes_start or not part.builtin)
            and (n_targets == 1 or not part.per_target)
            and (objective.is_j or not part.only_j)
        ]
    if initializers is None:
        # On J, one of these is too near the answer to tell anything about a solver.
        left_out = ["delta_pm"] * (n_targets > QUICK_TARGETS) + ["weighted_j"] * objective.is_j
        initializers = [name for name in INITIALIZERS.parts if name not in left_out]
        initializers += [name for kind, name in own if kind == "initializer"]
    return [
        (solver, start)
        for solver in (SOLVERS.resolve(with_parts("solver", s, own)) for s in _as_list(solvers))
        for start in (_as_list(initializers) if solver.takes_start else [None])
    ]


def _as_list(specs: Any) -> list[Any]:
    return list(specs) if isinstance(specs, list | tuple) else [specs]


def scores(result: Result, best: Result) -> dict[str, float]:
    share = "global_minimum" if result.objective == "squared" else "best_known"
    return {
        "iterations": result.n_iter.mean(),
        "converged": result.converged.mean(),
        share: result.reached(best).mean(),
    }


def time_per_point(
    solve: Callable[[Floats], Result], distances: Floats, repeat: bool = True
) -> float:
    """Microseconds, all in, at best of three runs; of one, if that takes a quarter of a second."""
    repeated = np.tile(distances, (-(-TIMED_POINTS // len(distances)) if repeat else 1, 1))
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.25:
        start = perf_counter()
        solve(repeated)
        times.append(perf_counter() - start)
    return 1e6 * min(times) / len(repeated)
