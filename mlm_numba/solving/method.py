"""Turn the user's choice of solver, initialiser, objective and tolerances into a checked method."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

from mlm_numba.arrays import Floats, check_count, check_non_negative
from mlm_numba.parts import Part, Spec
from mlm_numba.registry import INITIALIZERS, OBJECTIVES, SOLVERS, listed

Starts = Spec | Sequence[Spec] | None


def _given(references: object, distances: object, rng: object, given_start: Floats) -> Floats:
    return given_start


GIVEN_START = Part("initializer", "start", _given, weighted=True, uses_rng=False)


class Method(NamedTuple):
    solver: Part
    initializers: tuple[Part, ...]
    objective: Part
    tol: float
    max_iter: int
    gtol: float = 0.0
    multistart: bool = False
    automatic: bool = False  # whether the solver was left to "auto"

    @property
    def initializer_name(self) -> str | None:
        return "+".join(part.name for part in self.initializers) or None

    @property
    def uses_rng(self) -> bool:
        return any(part.uses_rng for part in self.initializers)


def choose_method(
    solver: Spec,
    initializer: Starts,
    tol: float,
    max_iter: int,
    tracing: bool,
    default: str,
    objective: Spec = "squared",
    warn: bool = True,
    *,
    has_start: bool = False,
    gtol: float | None = None,
    multistart: bool = False,
) -> Method:
    """`default` is what "auto" means on J, when nothing is asked for that needs iterations."""
    if has_start:
        initializer = [GIVEN_START, *([] if initializer is None else listed(initializer))]
    goal = OBJECTIVES.resolve(objective)
    if automatic := isinstance(solver, str) and solver == "auto":
        closed_form = goal.is_j and not tracing and initializer is None
        closed_form &= gtol is None and not multistart
        solver = default if closed_form else "damped_newton"
    part = SOLVERS.resolve(solver)
    if part.only_j and not goal.is_j:
        raise ValueError(
            f"The solver {part.name!r} minimises only J, the objective 'squared', and not "
            f"{goal.name!r}. Use 'damped_newton', or 'best_known' as a yardstick."
        )
    if tracing and not part.is_step:
        iterative = ", ".join(other.name for other in SOLVERS if other.is_step)
        raise ValueError(
            f"The solver {part.name!r} has no iterations to trace. These do: {iterative}."
        )
    if part.per_target and (part.takes_start or "problem" not in part.parameters):
        raise part.broken("is per target, so it must be f(references, distances, problem)")
    usual = "t_mean" if goal.is_j else "weighted_j"
    starts = _resolve_starts(usual if initializer is None else initializer)
    if not part.takes_start:
        starts = ()
        if initializer is not None and warn:
            what = "start" if has_start else "initializer"
            message = f"The solver {part.name!r} takes no start, so the {what} is ignored."
            warnings.warn(message, stacklevel=3)
    tol, max_iter = check_non_negative(tol, "tol"), check_count(max_iter, "max_iter", 0)
    gtol = 0.0 if gtol is None else check_non_negative(gtol, "gtol")
    return Method(part, starts, goal, tol, max_iter, gtol, bool(multistart and starts), automatic)


def _resolve_starts(initializer: Starts) -> tuple[Part, ...]:
    specs = listed(initializer)
    if not specs:
        raise ValueError("The list of initializers is empty.")
    return tuple(dict.fromkeys(map(INITIALIZERS.resolve, specs)))
