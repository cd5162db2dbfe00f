"""One cell of the study: every pairing on each fit's δ."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from experiments.common.protocol import Protocol, Split
from experiments.common.runner import describe, recorded
from experiments.common.store import Cell, Tables, pack
from mlm_numba import MLMRegressor
from mlm_numba.datasets import Dataset
from mlm_numba.registry import OBJECTIVES, SOLVERS
from mlm_numba.runtime.clock import seconds
from mlm_numba.solving.results import Result
from mlm_numba.workbench.comparison import PER_TARGET
from mlm_numba.workbench.race import Race

CURVES = 40  # points traced, on the first split with the most references
ENOUGH_POINTS = 500  # to be timed as they are, without the cost of a call showing
SCORES = ["iterations", "converged", "global_minimum", "best_known", "evaluations", "accurate"]
UNSCORED = dict.fromkeys([*SCORES, "median_gap"], np.nan)
Row = dict[str, Any]


def measure(
    protocol: Protocol, data: Dataset, cell: Cell, n_jobs: int, tols: list[float]
) -> Tables:
    split = protocol.split(data, cell["split"], cell["missing_rate"])
    tables: Tables = {"results": [], "curves": [], "_points": []}
    for place, (size, model) in enumerate(protocol.sweep(split, cell, n_jobs)):
        delta = model.predict_distances(split.X_test)
        n_traced = min(CURVES, len(delta)) if cell["split"] == place == 0 else 0
        for objective in protocol.objective:
            goal = OBJECTIVES.resolve(objective)
            race = Race(model.solve_distances, delta, goal, inputs=split.X_test)
            joint, apart = _joint_and_per_target(protocol, data, objective)
            heat = Heat(race, split, size | {"objective": objective}, cell["timed"], tables)
            for tol in tols:
                race.stopping = protocol.solving | {"tol": tol}
                heat.run(joint, tol, n_traced if tol == tols[0] else 0)
            heat.score()
            for solver in apart:
                heat.run_per_target(model, solver, tols)
    return tables


def _joint_and_per_target(
    protocol: Protocol, data: Dataset, objective: str
) -> tuple[list[Any], list[str]]:
    pairings = protocol.pairings(data, objective)
    if data.Y.shape[1] == 1 or objective != "squared":
        return pairings, []
    apart = [solver for solver, _ in pairings if SOLVERS.resolve(solver).per_target]
    joint = [pairing for pairing in pairings if pairing[0] not in apart]
    return joint, apart + ["cubic"] * (protocol.solver is None)


@dataclass
class Heat:
    """All pairings on one fit's δ, under one objective."""

    race: Race
    split: Split
    names: Row
    timed: bool
    tables: Tables
    solved: list[tuple[Row, Row, Result]] = field(default_factory=list)  # names, row and result

    def run(self, pairings: list[Any], tol: float, n_traced: int) -> None:
        rows = self.tables["results"]
        try:
            best = self.race.best
        except Exception as error:  # a broken objective must not cost the others their rows
            rows.append(self._names("", None, tol) | UNSCORED | {"error": describe(error)})
            return
        for solver, initializer in dict.fromkeys([*pairings, (best.solver, None)]):
            names = self._names(solver, initializer, tol)
            with recorded(rows, **names, **UNSCORED) as row:
                pairing = SOLVERS.resolve(solver), initializer
                traced = range(n_traced) if n_traced else False
                result = best if solver == best.solver else self.race.run(*pairing, traced)
                row |= self.split.errors(result.y)
                if self.timed:
                    row["us_per_point"] = self._microseconds(*pairing)
                self.solved.append((names, row, result))

    def run_per_target(self, model: MLMRegressor, solver: str, tols: list[float]) -> None:
        """It solves other problems than the joint model, so only its errors compare."""
        for tol in tols:
            names = self._names(solver, PER_TARGET, tol)
            with recorded(self.tables["results"], **names, **UNSCORED) as row:
                row |= self.split.errors(model.solve(self.split.X_test, solver).y)

    def score(self) -> None:
        """This comes last, since any pairing may lower a best known value."""
        if self.solved:
            self.race.settle([result for *_, result in self.solved])
        for names, row, result in self.solved:
            points = self._points(result, SOLVERS.resolve(names["solver"]).is_step)
            row |= {name: points[name].mean() for name in SCORES if name in points}
            row[self.race.basin_column] = points["basin"].mean()
            row["median_gap"] = np.median(np.nan_to_num(points["gap"], nan=np.inf, posinf=np.inf))
            self.tables["_points"].append(names | {"points": pack(points)})
            if result.trace is not None:
                steps = result.trace.to_frame()[["point", "iteration", "cost", "gap", "grad_norm"]]
                self.tables["curves"] += steps.assign(**names).to_dict("records")

    def _points(self, result: Result, is_step: bool) -> dict[str, np.ndarray]:
        """A solver of blocks takes no steps to count."""
        best = self.race.best
        work = {"iterations": result.n_iter, "evaluations": result.n_evals} if is_step else {}
        with np.errstate(all="ignore"):  # answers may have run away
            squares = (result.y.reshape(self.split.Y_test.shape) - self.split.Y_test) ** 2
            seen = ~np.isnan(self.split.Y_test)
            return work | {
                "status": result.codes,
                "converged": result.converged,
                "basin": self.race.in_the_best_basin(result),
                "accurate": result.reached(best),
                "gap": ((result.cost - best.cost).clip(0) / best.cost_unit).astype(np.float32),
                "rmse": np.sqrt(squares.mean(axis=1, where=seen)).astype(np.float32),
            }

    def _microseconds(self, *pairing: Any) -> float:
        if (n := len(self.race.distances)) < ENOUGH_POINTS:
            return self.race.microseconds(*pairing)
        return 1e6 * seconds(partial(self.race.run, *pairing), repeats=3, budget=0.1) / n

    def _names(self, solver: str, initializer: str | None, tol: float) -> Row:
        return self.names | {"solver": solver, "initializer": initializer or "", "tol": tol}
