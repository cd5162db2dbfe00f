"""Results sorted by the problem that they solved, since only those on one can be compared."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.parts import Spec
from mlm_numba.plots.style import Key
from mlm_numba.registry import OBJECTIVES, name_in
from mlm_numba.solving.results import Result
from mlm_numba.solving.traces import Trace

Results = Result | Iterable[Result] | Mapping[str, Result]
J = "squared"


@dataclass
class Group:
    """The results on one objective, with the same weights."""

    objective: str
    name: str  # for a legend
    results: list[Result]
    yardstick: Result | None
    per_target: list[str] = field(default_factory=list)  # a comparison has only their errors

    @property
    def traced(self) -> list[tuple[Result, Trace]]:
        return [(result, result.trace) for result in self.results if result.trace is not None]

    def key(self, result: Result) -> Key:
        return Key(result.solver, result.initializer, self.name)

    @property
    def known(self) -> list[Result]:
        """All that tell how low the objective can go."""
        return self.results if self.yardstick is None else [self.yardstick, *self.results]

    def least_cost(self) -> Floats:
        """For each point, the lowest cost that any result, trace or yardstick knows of."""
        least = np.fmin.reduce([result.cost for result in self.known])
        for _, trace in self.traced:
            least[trace.points] = np.fmin(least[trace.points], trace.least_cost)
        return least

    def best(self) -> Result:
        """What to measure the results against."""
        if self.objective == J and self.yardstick is not None:
            return self.yardstick
        return replace(self.results[0], cost=self.least_cost())


def grouped(
    results: Results, objective: Spec | None = None, yardsticks: Results | None = None
) -> list[Group]:
    """In the order given, or only those on `objective`. A comparison brings its yardsticks."""
    groups: list[Group] = []
    for result in listed(results):
        group = next((each for each in groups if _same_problem(each.results[0], result)), None)
        if group is None:
            earlier = sum(each.objective == result.objective for each in groups)
            name = symbol(result.objective) + (f", problem {earlier + 1}" if earlier else "")
            groups.append(group := Group(result.objective, name, [], None))
        group.results.append(result)
    offered = getattr(results, "best", None) if yardsticks is None else yardsticks
    for best in [] if offered is None else listed(offered):
        if not (fitting := [each for each in groups if _same_problem(each.results[0], best)]):
            raise ValueError(
                f"The yardstick, {best.label}, did not solve the same problems as any of the "
                "results: its objective, weights or points differ."
            )
        fitting[0].yardstick = best
    if (table := getattr(results, "table", None)) is not None:
        solvers = table.reset_index().query("initializer == 'per target'")["solver"]
        next((each for each in groups if each.objective == J), groups[0]).per_target += [*solvers]
    if objective is None:
        return groups
    wanted = chosen_objective(objective, [group.objective for group in groups])
    return [group for group in groups if group.objective == wanted]


def traced_groups(results: Results, objective: Spec | None = None) -> list[Group]:
    groups = [group for group in grouped(results, objective) if group.traced]
    if not groups:
        raise ValueError(
            "This plot needs a trace: solve again with trace=True, and with an iterative solver, "
            "since a solver of whole blocks has none."
        )
    return groups


def solves_blocks(result: Result) -> bool:
    """Whether a solver of whole blocks gave it. A step evaluates at least its start."""
    return not result.n_evals.any()


def chosen_objective(objective: Spec, names: list[str]) -> str:
    """Its name as results spell it. One that was never registered can still be named."""
    is_text = isinstance(objective, str)
    if is_text and (objective in names or name_in(str(objective)) not in OBJECTIVES.parts):
        wanted = str(objective)
    else:
        wanted = OBJECTIVES.resolve(objective).name
    if wanted not in names:
        present = ", ".join(dict.fromkeys(names))
        raise ValueError(f"{wanted!r} is not among the results' objectives: {present}.")
    return wanted


def symbol(*objectives: str) -> str:
    """What a label calls the objective, or several."""
    first, *others = dict.fromkeys(objectives)
    return "objective" if others else "J" if first == J else first


def least(*objectives: str) -> str:
    """What a label calls the yardstick. Only J's is certain to be the global minimum."""
    words = {"global minimum" if name == J else "best known value" for name in objectives}
    return " or ".join(sorted(words, reverse=True))


def gap_label(*objectives: str) -> str:
    return f"{symbol(*objectives)} above its {least(*objectives)}"


def listed(results: Results) -> list[Result]:
    if isinstance(results, Result):
        return [results]
    given = results.values() if isinstance(results, Mapping) else results
    found = list(given) if isinstance(given, Iterable) else []
    if not found or not all(isinstance(result, Result) for result in found):
        raise ValueError("Give a Result, a list of them, or what compare() returns.")
    return found


def _same_problem(one: Result, other: Result) -> bool:
    """A result does not keep its weights, but its cost units depend on them.

    One point that agrees is enough: among gaps, a trace changes the unit of the complete rows.
    """
    if (one.objective, one.cost.shape) != (other.objective, other.cost.shape):
        return False
    solved = np.isfinite(one.cost) & np.isfinite(other.cost)
    agree = np.isclose(one.cost_unit[solved], other.cost_unit[solved], rtol=1e-9, atol=0)
    return bool(agree.any() or not solved.any())
