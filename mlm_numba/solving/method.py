"""Turn the user's choice of solver, initialiser and tolerances into a checked pairing."""

import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from mlm_numba.arrays import check_count, check_non_negative
from mlm_numba.parts import Part, Spec
from mlm_numba.registry import INITIALIZERS, SOLVERS

Starts = Spec | Sequence[Spec] | None


class Method(NamedTuple):
    solver: Part
    initializers: tuple[Part, ...]
    tol: float
    max_iter: int

    @property
    def initializer_name(self) -> str | None:
        return "+".join(part.name for part in self.initializers) or None

    @property
    def per_target(self) -> bool:
        return self.solver.function is SOLVERS.parts["cubic"].function


def is_step(solver: Part) -> bool:
    """A solver of whole blocks names its first argument `references`; any other is a step."""
    return next(iter(solver.parameters), None) != "references"


def takes_start(solver: Part) -> bool:
    return is_step(solver) or "start" in solver.parameters


def choose_method(
    solver: Spec,
    initializer: Starts,
    tol: float,
    max_iter: int,
    tracing: bool,
    default: str,
    warn: bool = True,
) -> Method:
    """`default` is what "auto" means when neither an initialiser nor a trace is asked for."""
    if isinstance(solver, str) and solver == "auto":
        solver = "damped_newton" if tracing or initializer is not None else default
    part = SOLVERS.resolve(solver)
    if tracing and not is_step(part):
        iterative = ", ".join(other.name for other in SOLVERS if is_step(other))
        raise ValueError(
            f"The solver {part.name!r} has no iterations to trace. These do: {iterative}."
        )
    starts = _resolve_starts("t_mean" if initializer is None else initializer)
    if not takes_start(part):
        starts = ()
        if initializer is not None and warn:
            message = f"The solver {part.name!r} takes no start, so the initializer is ignored."
            warnings.warn(message, stacklevel=3)
    return Method(
        part, starts, check_non_negative(tol, "tol"), check_count(max_iter, "max_iter", 0)
    )


def _resolve_starts(initializer: Starts) -> tuple[Part, ...]:
    if isinstance(initializer, str):
        # "t_mean+lls" is how results name a list, and how a command line gives one.
        initializer = (
            re.split(r"\+(?![^(]*\))", initializer) if "+" in initializer else [initializer]
        )
    specs = initializer if isinstance(initializer, list | tuple) else [initializer]
    if not specs:
        raise ValueError("The list of initializers is empty.")
    return tuple(dict.fromkeys(map(INITIALIZERS.resolve, specs)))
