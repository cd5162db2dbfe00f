"""Solvers, initialisers, objectives, distances and selectors by name.

A part is named by a string (`"t_mean"`), a string with options (`"t_mean(k=10)"`), the object
itself, or a `functools.partial` of it.
"""

import ast
import difflib
import pickle
import re
import runpy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from mlm_numba.parts import CONTRACTS, Part

Target = TypeVar("Target")
Decorator = Callable[[Target], Target]
TRACE_COLUMNS = (
    r"point|iteration|n_evals|cost|gap|grad_norm|step_norm|damping|accepted|distance_to_end|error"
    r"|solver|initializer|objective|y\d+"
)


class Registry:
    """The named parts of one kind."""

    def __init__(self, kind: str, builtins: str) -> None:
        self.kind, self.builtins = kind, builtins.split()
        self.parts: dict[str, Part] = {}

    def __iter__(self) -> Iterator[Part]:
        return iter(self.parts.values())

    def register(self, name: str, **declared: Any) -> Decorator:
        if not isinstance(name, str) or not name or set(name) & set("(),+"):
            raise ValueError(
                f'Give a name without brackets, commas or +, as in @register_{self.kind}("mine").'
            )

        def decorate(function: Target) -> Target:
            builtin = name in self.builtins
            part = replace(self._wrap(function), name=name, builtin=builtin, **declared)
            # A built-in's own module may register it again, as when a notebook reloads it.
            home = getattr(self.parts.get(name, part).source, "__module__", None)
            if home != getattr(part.source, "__module__", None) if builtin else name == "auto":
                raise ValueError(f"{name!r} is a built-in {self.kind}: choose another name.")
            self.add(part)
            return function

        return decorate

    def add(self, part: Part) -> None:
        self.parts[part.name] = part
        self._from_object.cache_clear()

    def resolve(self, spec: Any) -> Part:
        if isinstance(spec, Part):
            return spec
        if isinstance(spec, str):
            return self.parts.get(spec) or with_written_options(self._named(name_in(spec)), spec)
        return self._from_object(spec) if spec.__hash__ else self._wrap(spec)

    def _named(self, name: str) -> Part:
        if name not in self.parts:
            near = difflib.get_close_matches(name.lower(), self.parts, cutoff=0.5)
            hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
            raise ValueError(
                f"Unknown {self.kind} {name!r}.{hint} Registered: {', '.join(self.parts)}."
            )
        return self.parts[name]

    @lru_cache(maxsize=64)  # noqa: B019 (the registries live as long as the process)
    def _from_object(self, spec: Any) -> Part:
        return self._wrap(spec)

    def _wrap(self, spec: Any) -> Part:
        if isinstance(spec, partial) and not spec.args:
            return self._wrap(spec.func).with_options(spec.keywords)
        if not callable(spec) and not (self.kind == "distance" and hasattr(spec, "pairwise")):
            raise ValueError(f"{self.kind}={spec!r} is not a name. {CONTRACTS[self.kind]}")
        new = Part(self.kind, getattr(spec, "__name__", type(spec).__name__), spec)
        return next((part for part in self if part.function is spec and not part.options), new)


def name_in(text: str) -> str:
    return text.partition("(")[0].strip()


def listed(spec: Any) -> list[Any]:
    """The parts in a list, or in "t_mean+lls", which is how a command line gives one."""
    if isinstance(spec, str) and "+" in spec:
        return re.split(r"\+(?![^(]*\))", spec)
    return list(spec) if isinstance(spec, list | tuple) else [spec]


@lru_cache(maxsize=256)  # the same text gives the same object, and so the same compiled step
def with_written_options(part: Part, text: str) -> Part:
    _, bracket, arguments = text.partition("(")
    return part.with_options(_parse_options(text, arguments)) if bracket else part


def _parse_options(text: str, arguments: str) -> dict[str, Any]:
    with suppress(SyntaxError, ValueError):
        call = ast.parse(f"f({arguments}", mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            return {str(option.arg): ast.literal_eval(option.value) for option in call.keywords}
    raise ValueError(f"Cannot read the options in {text!r}: write them as in 't_mean(k=10)'.")


SOLVERS = Registry(
    "solver", "best_known bfgs cubic damped_newton dogleg exact lls lm nearest newton"
)
INITIALIZERS = Registry("initializer", "delta_pm delta_pm2 extreme lls random t_mean weighted_j")
OBJECTIVES = Registry("objective", "huber range robust squared")
DISTANCES = Registry("distance", "esd euclidean")
SELECTORS = Registry("selector", "auto kmeans maximin random")
REGISTRIES = {each.kind: each for each in (SOLVERS, INITIALIZERS, OBJECTIVES, DISTANCES, SELECTORS)}


def register_solver(
    name: str,
    *,
    memory: Callable[[int], int] | int | None = None,
    columns: Sequence[str] = (),
    per_target: bool = False,
    only_j: bool = False,
    weighted: bool = False,
) -> Decorator:
    """A decorator that registers a solver as `name`, in place of your earlier one.

    A step gets `memory(L)` numbers for its state, 4 L + 8 by default, and fills the trace's own
    `columns` with `steps.note`.

    With `per_target` it solves for one target, from `problem` alone. Estimators run it on each.
    With `only_j` it is refused on other objectives. With `weighted` a solver of blocks copes with
    weights and gaps itself.
    """
    columns = (columns,) if isinstance(columns, str) else tuple(columns)
    if len(set(columns)) < len(columns) or any(re.fullmatch(TRACE_COLUMNS, c) for c in columns):
        raise ValueError(f"columns must be different names that a trace lacks, got {columns}.")
    declared = {"per_target": per_target, "only_j": only_j or per_target, "weighted": weighted}
    return SOLVERS.register(name, memory=memory, columns=columns, **declared)


def register_initializer(name: str, *, uses_rng: bool = True, weighted: bool = False) -> Decorator:
    """A decorator that registers an initialiser as `name`, in place of your earlier one.

    Seeding a generator takes as long as solving a point. Without `uses_rng`, `rng` may be None.
    With `weighted` it copes with weights and gaps itself.
    """
    return INITIALIZERS.register(name, uses_rng=uses_rng, weighted=weighted)


def register_objective(name: str) -> Decorator:
    """A decorator that registers an objective as `name`, in place of your earlier one."""
    return OBJECTIVES.register(name)


def register_distance(name: str, *, checked: bool = True) -> Decorator:
    """A decorator that registers a distance as `name`, in place of your earlier one.

    Without `checked`, its matrices are not searched for NaN, infinity and negative numbers.
    """
    return DISTANCES.register(name, checked=checked)


def register_selector(name: str) -> Decorator:
    """A decorator that registers a selector as `name`, in place of your earlier one."""
    return SELECTORS.register(name)


def registered(kind: str) -> list[str]:
    """The names of every "solver", "initializer", "objective", "distance" or "selector"."""
    return list(registry_of(kind).parts)


def registry_of(kind: str) -> Registry:
    if kind not in REGISTRIES:
        raise ValueError(f"kind must be one of {', '.join(REGISTRIES)}, got {kind!r}.")
    return REGISTRIES[kind]


def load_plugin(path: str | Path) -> None:
    """Run a Python file, so that the parts which it registers become known."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no plug-in file {str(path)!r}.")
    runpy.run_path(str(path), run_name="mlm_plugin")


def users_parts() -> list[Part]:
    return [part for registry in REGISTRIES.values() for part in registry if not part.builtin]


def pack_parts(parts: Iterable[Part]) -> list[dict[str, Any]]:
    """Those that can travel. One that cannot must not stop work that never uses it."""
    packed = []
    for part in parts:
        with suppress(TypeError, pickle.PicklingError):
            packed.append(part.packed())
    return packed
