"""Run every method on a survey, and score them on the same scans."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from experiments.ranging.baselines import LOSSES, scipy_positions
from experiments.ranging.survey import Survey, sample
from mlm_numba import locate, multilaterate
from mlm_numba.arrays import Floats, Ints
from mlm_numba.parts import Part
from mlm_numba.registry import INITIALIZERS, OBJECTIVES, SOLVERS, listed
from mlm_numba.workbench.pairings import pairings
from mlm_numba.workbench.race import Race, best_microseconds, timed_rows

WEIGHTED = ":inverse_square"
USUAL_OBJECTIVES = ["squared", "squared" + WEIGHTED, "range", "huber", "robust"]
USUAL_STARTS = ["weighted_j", "t_mean", "random"]
NO_MODEL = "it starts from a fitted model and its inputs, and this study has only ranges."
NAMES = ["objective", "solver", "initializer"]
MEASURES = ["mean", "median", "p90", "converged", "global_minimum", "best_known", "us_per_scan"]


class Attempt(NamedTuple):
    """One method on all scans of a survey or, for SciPy, on the sample."""

    names: tuple[str, str, str]
    y: Floats
    flags: dict[str, np.ndarray]  # for each scan, to be given as shares
    us_per_scan: float
    headline: str | None = None  # its name among the few that are drawn


class Outcome(NamedTuple):
    table: pd.DataFrame  # a row per method, and again on the sample for those with a headline
    errors: pd.DataFrame  # on the sample, a column per headline
    failures: list[str]


@dataclass(frozen=True)
class Study:
    objectives: list[str]
    solvers: list[str] | None
    initializers: list[str]
    seed: int
    scipy_scans: int

    def __post_init__(self) -> None:
        """Find mistakes before anything runs."""
        goals = [_goal(name) for name in self.objectives]
        for start in self.initializers:
            for name in listed(start):
                if INITIALIZERS.resolve(name).needs_an_estimator:
                    raise ValueError(f"The initializer {name!r} cannot run here: {NO_MODEL}")
        for solver in map(SOLVERS.resolve, self.solvers or ()):
            if solver.per_target:
                raise ValueError(f"The solver {solver.name!r} solves for one axis, not a position.")
            if solver.only_j and not any(goal.is_j for goal in goals):
                raise ValueError(f"The solver {solver.name!r} needs --objective squared.")

    def run(self, survey: Survey) -> Outcome:
        failures: list[str] = []
        attempts = [each for name in self.objectives for each in self._ours(survey, name, failures)]
        attempts.append(_locate(survey))
        rows = sample(len(survey), self.scipy_scans, self.seed)
        few = survey.select(rows)
        scipy = list(_scipy(few))
        headlines = [_select(each, rows) for each in attempts if each.headline] + scipy
        if len(few) == len(survey):
            table = _ranking(survey, attempts + scipy)
        else:
            table = pd.concat([_ranking(survey, attempts), _ranking(few, headlines)])
        errors = pd.DataFrame({each.headline: _errors(few, each) for each in headlines})
        return Outcome(table, errors, failures)

    def _ours(self, survey: Survey, name: str, failures: list[str]) -> Iterator[Attempt]:
        """The objective's yardstick, then each pairing."""
        goal = _goal(name)
        solve = partial(multilaterate, survey.anchors, random_state=self.seed)
        race = Race(
            solve, survey.ranges, goal, "inverse_square" if name.endswith(WEIGHTED) else None
        )
        yardstick = SOLVERS.resolve("exact" if goal.is_j else "best_known")
        chosen = pairings(self.solvers, self.initializers, survey.anchors.shape[1], goal)
        chosen = [(s, i) for s, i in chosen if s is not yardstick]
        found = []
        for solver, start in [(yardstick, None), *chosen]:
            try:
                result = race.best if solver is yardstick else race.run(solver, start)
                found.append((result, race.microseconds(solver, start)))
            except ValueError as error:  # such as a user's solver that cannot take gaps
                failures.append(f"{solver.name} on {name}, {survey.name}: {error}")
                if solver is yardstick:
                    return
        first = found[0][0]
        race.settle([result for result, _ in found])
        for result, time in found:
            flags = {
                "converged": result.converged,
                race.basin_column: race.in_the_best_basin(result),
            }
            names = name, result.solver, result.initializer or "-"
            yield Attempt(names, result.y, flags, time, name if result is first else None)


def _goal(name: str) -> Part:
    return OBJECTIVES.resolve(name.removesuffix(WEIGHTED))


def _locate(survey: Survey) -> Attempt:
    solve: Any = partial(locate, survey.anchors, near=survey.near)
    y = solve(survey.ranges).y
    rows = timed_rows(len(survey))
    time = best_microseconds(partial(solve, survey.ranges[rows])) / len(rows)
    return Attempt(("robust", "locate", "-"), y, {}, time, "locate")


def _scipy(survey: Survey) -> Iterator[Attempt]:
    """From the start that our solvers do best from, which is found off the clock."""
    starts = multilaterate(survey.anchors, survey.ranges, "damped_newton", "weighted_j", max_iter=0)
    for name, loss in LOSSES.items():
        began = perf_counter()
        y, converged = scipy_positions(survey.anchors, survey.ranges, starts.y, loss)
        time = 1e6 * (perf_counter() - began) / len(survey)
        names = "range" if loss == "linear" else loss, "scipy", "weighted_j"
        yield Attempt(names, y, {"converged": converged}, time, name)


def _select(attempt: Attempt, rows: Ints) -> Attempt:
    flags = {name: each[rows] for name, each in attempt.flags.items()}
    return attempt._replace(y=attempt.y[rows], flags=flags)


def _errors(survey: Survey, attempt: Attempt) -> Floats:
    """A scan that a method lost counts against it."""
    errors = survey.errors(attempt.y)
    return np.where(np.isnan(errors), np.inf, errors)


def _ranking(survey: Survey, attempts: list[Attempt]) -> pd.DataFrame:
    rows = []
    for attempt in attempts:
        errors = _errors(survey, attempt)
        row: dict[str, Any] = dict(zip(NAMES, attempt.names, strict=True))
        row |= {"mean": errors.mean(), "median": np.median(errors)}
        row |= {"p90": np.quantile(errors, 0.9, method="inverted_cdf")}
        row |= {name: flags.mean() for name, flags in attempt.flags.items()}
        rows.append(row | {"us_per_scan": attempt.us_per_scan})
    table = pd.DataFrame(rows, columns=NAMES + MEASURES).sort_values("mean", kind="stable")
    table.insert(0, "dataset", survey.name)
    table.insert(1, "scans", len(survey))
    table.insert(2, "measure", "residual" if survey.truth is None else "position error")
    return table
