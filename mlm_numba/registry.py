"""Solvers, initialisers, distances and selectors by name.

A part is named by a string (`"t_mean"`), a string with options (`"t_mean(k=10)"`), the object
itself, or a `functools.partial` of it.
"""

import ast
import difflib
import inspect
import pickle
import runpy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import numpy as np
from numba.core.errors import NumbaError

from mlm_numba.arrays import Floats

Spec = str | Callable[..., Any]
Target = TypeVar("Target")
SUPPLIED = ("problem", "start")  # arguments that a part gets by naming them; not options

CONTRACTS = {
    "solver": (
        "A solver is either a compiled step(point, s) that fills s and returns (damping, accepted),"
        " or f(references, distances) that returns finite answers of shape (n, L)."
    ),
    "initializer": (
        "An initializer is f(references, distances, rng) and returns finite starts of shape (n, L)"
        " or (n, n_starts, L)."
    ),
    "distance": (
        "A distance is f(A, B), or a class with fit(X), embed(X) and pairwise(A, B), and returns"
        " finite, non-negative, symmetric distances of shape (len(A), len(B))."
    ),
    "selector": (
        "A selector is f(X, n_references, rng) and returns that many different row indices of X."
    ),
}


class ContractError(ValueError):
    """A part broke its contract."""


@dataclass(frozen=True, eq=False)
class Part:
    """A function or class with its options, and the name by which results know it."""

    kind: str
    name: str
    function: Any
    options: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        if not callable(self.function):
            return {}
        return dict(inspect.signature(self.source).parameters)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The options that it accepts."""
        return {
            name: parameter.default
            for name, parameter in self.parameters.items()
            if parameter.default is not parameter.empty and name not in SUPPLIED
        }

    @property
    def source(self) -> Any:
        """The Python function, also of a compiled one."""
        return getattr(self.function, "py_func", self.function)

    @cached_property
    def builtin(self) -> bool:
        return (getattr(self.source, "__module__", None) or "").startswith("mlm_numba.")

    def with_options(self, options: dict[str, Any]) -> "Part":
        if unknown := options.keys() - self.defaults.keys():
            raise ValueError(
                f"The {self.kind} {self.name!r} has no option {min(unknown)!r}. "
                f"Its options: {', '.join(self.defaults) or 'none'}."
            )
        if not options:
            return self
        listed = ", ".join(f"{key}={value!r}" for key, value in options.items())
        return replace(self, name=f"{self.name}({listed})", options=self.options | options)

    def __call__(self, *arguments: Any, **supplied: Any) -> Any:
        wanted = {key: value for key, value in supplied.items() if key in self.parameters}
        if self.builtin:
            return self.function(*arguments, **wanted, **self.options)
        with self.blamed():
            return self.function(*arguments, **wanted, **self.options)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name a user's part in the errors that it causes."""
        try:
            yield
        except NumbaError as error:
            raise self.not_compiled(error) from error
        except Exception as error:
            if self.builtin:
                raise
            raise self.broken(f"raised {type(error).__name__}: {error}") from error

    def numbers(self, returned: Any) -> Floats:
        """What it returned, as an array for kernels."""
        try:
            return np.require(returned, np.float64, "CW")
        except (TypeError, ValueError):
            raise self.broken(f"returned {type(returned).__name__}, not an array") from None

    def broken(self, fault: str) -> ContractError:
        return ContractError(f"The {self.kind} {self.name!r} {fault}. {CONTRACTS[self.kind]}")

    def not_compiled(self, error: Exception) -> ContractError:
        lines = [line.strip() for line in str(error).splitlines()]
        cause = next((line for line in lines if line and not line.startswith("Failed in")), "")
        place = next((line for line in lines if line.startswith('File "')), "")
        return self.broken(f"does not compile: {cause} {place}".rstrip(" :."))

    @cached_property
    def pickled(self) -> bytes:
        # By value where need be: a notebook cell is not importable in another process.
        return cloudpickle.dumps((self.kind, self.name, self.function, self.options))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_part, (self.pickled,)


@lru_cache(maxsize=64)  # so that a worker compiles a part once, however often it is sent
def _unpickle_part(pickled: bytes) -> Part:
    return Part(*cloudpickle.loads(pickled))


class Registry:
    """The named parts of one kind."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.parts: dict[str, Part] = {}
        self.borrowed: set[str] = set()  # names that arrived with a pickle

    def __iter__(self) -> Iterator[Part]:
        return iter(self.parts.values())

    def register(self, name: str) -> Callable[[Target], Target]:
        """A decorator that registers a part as `name`, in place of your earlier one."""
        if not isinstance(name, str) or not name or set(name) & set("(),+"):
            raise ValueError(
                f'Give a name without brackets, commas or +, as in @register_{self.kind}("mine").'
            )

        def decorate(function: Target) -> Target:
            part = replace(self._wrap(function), name=name)
            taken = name == "auto" or (name in self.parts and self.parts[name].builtin)
            if taken and not part.builtin:
                raise ValueError(f"{name!r} is a built-in {self.kind}: choose another name.")
            self.parts[name] = part
            self.borrowed.discard(name)
            self.forget_lookups()
            return function

        return decorate

    def borrow(self, name: str, part: Part) -> None:
        """Take in a part from another process, unless this one has registered its own."""
        if name not in self.parts or (name in self.borrowed and self.parts[name] is not part):
            self.parts[name] = part
            self.borrowed.add(name)
            self.forget_lookups()

    def forget_lookups(self) -> None:
        self._from_text.cache_clear()
        self._from_object.cache_clear()

    def resolve(self, spec: Any) -> Part:
        if isinstance(spec, Part):
            return spec
        if isinstance(spec, str):
            return self._from_text(spec)
        return self._from_object(spec) if spec.__hash__ else self._wrap(spec)

    @lru_cache(maxsize=256)  # noqa: B019 (the four registries live as long as the process)
    def _from_text(self, text: str) -> Part:
        name, bracket, arguments = text.partition("(")
        name = name.strip()
        if name not in self.parts:
            near = difflib.get_close_matches(name.lower(), self.parts, cutoff=0.5)
            hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
            raise ValueError(
                f"Unknown {self.kind} {name!r}.{hint} Registered: {', '.join(self.parts)}."
            )
        return self.parts[name].with_options(_parse_options(text, arguments) if bracket else {})

    @lru_cache(maxsize=64)  # noqa: B019
    def _from_object(self, spec: Any) -> Part:
        return self._wrap(spec)

    def _wrap(self, spec: Any) -> Part:
        if isinstance(spec, partial) and not spec.args:
            return self._wrap(spec.func).with_options(spec.keywords)
        if not callable(spec) and not (self.kind == "distance" and hasattr(spec, "pairwise")):
            raise ValueError(f"{self.kind}={spec!r} is not a name. {CONTRACTS[self.kind]}")
        new = Part(self.kind, getattr(spec, "__name__", type(spec).__name__), spec)
        return next((part for part in self if part.function is spec and not part.options), new)


def _parse_options(text: str, arguments: str) -> dict[str, Any]:
    with suppress(SyntaxError, ValueError):
        call = ast.parse(f"f({arguments}", mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            return {str(option.arg): ast.literal_eval(option.value) for option in call.keywords}
    raise ValueError(f"Cannot read the options in {text!r}: write them as in 't_mean(k=10)'.")


SOLVERS, INITIALIZERS, DISTANCES, SELECTORS = REGISTRIES = tuple(map(Registry, CONTRACTS))
register_solver = SOLVERS.register
register_initializer = INITIALIZERS.register
register_distance = DISTANCES.register
register_selector = SELECTORS.register


def registered(kind: str) -> list[str]:
    """The names of every "solver", "initializer", "distance" or "selector", built-in ones first."""
    return list(registry_of(kind).parts)


def registry_of(kind: str) -> Registry:
    if kind not in CONTRACTS:
        raise ValueError(f"kind must be one of {', '.join(CONTRACTS)}, got {kind!r}.")
    return REGISTRIES[list(CONTRACTS).index(kind)]


def load_plugin(path: str | Path) -> None:
    """Run a Python file, so that the parts which it registers become known."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no plug-in file {str(path)!r}.")
    runpy.run_path(str(path), run_name="mlm_plugin")


def export_user_parts(named_in: str | None = None) -> list[tuple[str, str, bytes]]:
    """The user's registered parts, or those that a text names, packed for another process."""
    packed = []
    for registry in REGISTRIES:
        for name, part in registry.parts.items():
            # One that cannot travel must not stop estimators that never use it.
            with suppress(TypeError, pickle.PicklingError):
                if not part.builtin and (named_in is None or name in named_in):
                    packed.append((registry.kind, name, part.pickled))
    return packed


def import_user_parts(packed: list[tuple[str, str, bytes]]) -> None:
    for registry in REGISTRIES:
        for kind, name, pickled in packed:
            if kind == registry.kind:
                registry.borrow(name, _unpickle_part(pickled))
