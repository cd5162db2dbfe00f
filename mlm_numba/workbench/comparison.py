"""Rank solver × initialiser pairings on the same problems."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mlm_numba.arrays import Floats, floats
from mlm_numba.estimators.regressor import MLMRegressor
from mlm_numba.initializers.delta_pm import QUICK_TARGETS
from mlm_numba.parts import Spec
from mlm_numba.registry import INITIALIZERS, SOLVERS
from mlm_numba.solving.method import Starts
from mlm_numba.solving.multilateration import multilaterate
from mlm_numba.solving.results import Result
from mlm_numba.solving.traces import Traced

if TYPE_CHECKING:
    import pandas as pd

TIMED_POINTS = 2_000  # fewer are repeated, so that the cost of a call does not pass for solving


@dataclass(repr=False, eq=False)
class Comparison(Mapping[str, Result]):
    """Each pairing's `Result` by label, as in `comparison["lm from t_mean"]`.

    `table` ranks them by the share that reached the global minimum, then by iterations.
    """

    results: dict[str, Result]
    exact: Result
    table: pd.DataFrame

    def __getitem__(self, label: str) -> Result:
        if label not in self.results:
            raise KeyError(f"{label!r} is not one of: {', '.join(self.results)}")
        return self.results[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __repr__(self) -> str:
        return str(self.table.to_string(float_format="{:.4g}".format))

    def _repr_html_(self) -> str:
        return str(self.table.to_html(float_format="{:.4g}".format))


def compare(
    model: MLMRegressor | ArrayLike,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    solvers: Spec | Sequence[Spec] | None = None,
    initializers: Spec | Sequence[Starts] | None = None,
    trace: Traced = False,
    **stopping: Any,
) -> Comparison:
    """Run every solver from every initialiser, and score each against the global minimum.

    Give a fitted model and queries, or references and distances as for `multilaterate`. With the
    true `y`, the table has an RMSE in its units. By default the iterative solvers, the
    initialisers and all your own take part. They are ranked by the share of points at the global
    minimum, then by iterations. `stopping` is `tol` and `max_iter`.
    """
    import pandas as pd

    solve: Callable[..., Result]
    if isinstance(model, MLMRegressor):
        solve, distances = partial(model.solve_distances, **stopping), model.predict_distances(X)
    else:
        solve, distances = partial(multilaterate, model, random_state=0, **stopping), floats(X)
    exact = solve(distances, "exact")
    if y is not None and np.shape(y) != exact.y.shape:
        raise ValueError(f"y has shape {np.shape(y)}, but the answers have {exact.y.shape}.")
    results, rows = {}, {}
    for solver, initializer in pairings(solvers, initializers, exact.y[0].size):
        traceable = SOLVERS.resolve(solver).is_step
        result = solve(distances, solver, initializer, trace=trace if traceable else False)
        row = scores(result, exact)
        row["us_per_point"] = time_per_point(
            partial(solve, solver=solver, initializer=initializer), distances
        )
        if y is not None:
            row["rmse"] = np.sqrt(np.nanmean((result.y - floats(y)) ** 2))
        results[result.label], rows[result.solver, result.initializer or "-"] = result, row
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["solver", "initializer"])
    return Comparison(results, exact, ranked(table))


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values(["global_minimum", "iterations"], ascending=[False, True])


def pairings(
    solvers: Spec | Sequence[Spec] | None,
    initializers: Spec | Sequence[Starts] | None,
    n_targets: int,
) -> list[tuple[Any, Any]]:
    """Each solver with each initialiser, or once if it takes no start."""
    if solvers is None:
        solvers = [
            part.name
            for part in SOLVERS
            if (part.takes_start or not part.builtin) and (n_targets == 1 or not part.per_target)
        ]
    if initializers is None:
        too_slow = "delta_pm" if n_targets > QUICK_TARGETS else None
        initializers = [name for name in INITIALIZERS.parts if name != too_slow]
    starts = initializers if isinstance(initializers, list | tuple) else [initializers]
    return [
        (solver, start)
        for solver in (solvers if isinstance(solvers, list | tuple) else [solvers])
        for start in (starts if SOLVERS.resolve(solver).takes_start else [None])
    ]


def scores(result: Result, exact: Result) -> dict[str, float]:
    return {
        "iterations": result.n_iter.mean(),
        "converged": result.converged.mean(),
        "global_minimum": result.reached(exact).mean(),
    }


def time_per_point(solve: Callable[[Floats], Result], distances: Floats) -> float:
    """Microseconds, all in, at best of three runs; of one, if that takes a quarter of a second."""
    repeated = np.tile(distances, (-(-TIMED_POINTS // len(distances)), 1))
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.25:
        start = perf_counter()
        solve(repeated)
        times.append(perf_counter() - start)
    return 1e6 * min(times) / len(repeated)
