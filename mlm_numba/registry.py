"""Solvers, initialisers, distances and selectors by name.

A part is named by a string (`"t_mean"`), a string with options (`"t_mean(k=10)"`), the object
itself, or a `functools.partial` of it.
"""

import ast
import difflib
import pickle
import runpy
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from mlm_numba.parts import CONTRACTS, Part, unpickle_part

Target = TypeVar("Target")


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
                registry.borrow(name, unpickle_part(pickled))
