"""A solver, initialiser, objective, distance or selector, with its options and its contract."""

import hashlib
import inspect
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import cloudpickle
import numpy as np
from numba.core.errors import NumbaError

from mlm_numba.arrays import Floats, InputError

Spec = str | Callable[..., Any]
ASKED_FOR = ("problem", "start")  # arguments that a part gets by naming them; not options
PER_ROW = ("inputs", "linear", "given_start")  # the same, where they have no default

CONTRACTS = {
    "solver": (
        "A solver is a step(point, s) that writes into s and returns (damping, accepted),"
        " where point has z, gradient, mu, eigenvalues, iteration and memory;"
        " or f(references, distances) that returns finite answers of shape (n, L)."
    ),
    "initializer": (
        "An initializer is f(references, distances, rng) and returns finite starts of shape (n, L)"
        " or (n, n_starts, L)."
    ),
    "objective": (
        "An objective is f(d, delta, typical) of three numbers, and returns one reference's"
        " (value, slope, curvature) in d."
    ),
    "distance": (
        "A distance is f(A, B), or a class with fit(X), embed(X) and pairwise(A, B), and returns"
        " finite, non-negative, symmetric distances of shape (len(A), len(B))."
    ),
    "selector": (
        "A selector is f(X, n_references, rng) and returns that many different row indices of X."
    ),
}


class ContractError(InputError):
    """A part broke its contract."""


@dataclass(frozen=True, eq=False)
class NamedCode:
    """Code that is named, with its contract, in the errors that it causes."""

    kind: str
    name: str

    def run(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except (InputError, MemoryError):  # no fault of the code
            raise
        except NumbaError as error:
            raise self.broken(f"does not compile. Numba says: {str(error).strip()}\n") from error
        except Exception as error:
            raise self.broken(f"raised {type(error).__name__}: {error}") from error

    def numbers(self, returned: Any) -> Floats:
        """What it returned, as an array for kernels."""
        if returned is None:
            raise self.broken("returned None")
        try:
            array = np.asarray(returned, np.float64, order="C")
        except (TypeError, ValueError):
            raise self.broken(f"returned {type(returned).__name__}, not an array") from None
        return array if array.flags.writeable else array.copy()

    def shaped(self, returned: Any, shape: tuple[int, ...], several: bool = False) -> Floats:
        """Points (n, L); with `several`, (n, n_starts, L) will do too."""
        y = self.numbers(returned)
        if y.ndim not in (2, 2 + several) or (len(y), y.shape[-1]) != shape or not y.size:
            raise self.broken(f"returned shape {y.shape} where n = {shape[0]} and L = {shape[1]}")
        return y

    def broken(self, fault: str) -> ContractError:
        sentence = fault if fault.endswith("\n") else f"{fault.rstrip('.')}. "
        return ContractError(f"The {self.kind} {self.name!r} {sentence}{CONTRACTS[self.kind]}")


@dataclass(frozen=True, eq=False)
class Part(NamedCode):
    """A function or class with its options, and what was declared when it was registered."""

    function: Any
    options: dict[str, Any] = field(default_factory=dict)
    builtin: bool = False  # its name is protected, and no pickle needs to carry its code
    memory: Callable[[int], int] | int | None = None
    columns: tuple[str, ...] = ()
    fitted: bool = False
    per_target: bool = False
    only_j: bool = False
    weighted: bool = False
    uses_rng: bool = True
    checked: bool = True

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        if not callable(self.function):
            return {}
        return dict(inspect.signature(self.source).parameters)

    @cached_property
    def first_argument(self) -> str | None:
        return next(iter(self.parameters), None)

    @cached_property
    def asks_for(self) -> set[str]:
        needed = {name for name, each in self.parameters.items() if each.default is each.empty}
        always = {*ASKED_FOR, *["dense"] * self.weighted}
        return (self.parameters.keys() & always) | (needed & {*PER_ROW})

    @cached_property
    def learns(self) -> bool:
        """Whether it is an initialiser that must still see training rows."""
        return self.kind == "initializer" and hasattr(self.function, "fit") and not self.fitted

    @cached_property
    def needs_an_estimator(self) -> bool:
        return self.learns or not self.asks_for.isdisjoint(("inputs", "linear"))

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The options that it accepts."""
        return {
            name: parameter.default
            for name, parameter in self.parameters.items()
            if parameter.default is not parameter.empty and name not in self.asks_for
        }

    @cached_property
    def is_step(self) -> bool:
        """Whether it is a solver's step, as opposed to a solver of whole blocks."""
        return self.kind == "solver" and self.first_argument != "references"

    @cached_property
    def is_j(self) -> bool:
        """Whether it is the objective that has a reduced form, and a certain global minimum."""
        return self.builtin and self.name == "squared"

    @property
    def takes_start(self) -> bool:
        return self.is_step or "start" in self.parameters

    @property
    def source(self) -> Any:
        """The Python function, also of a compiled one."""
        return getattr(self.function, "py_func", self.function)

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

    def __call__(self, *arguments: Any, **on_offer: Any) -> Any:
        wanted = {key: value for key, value in on_offer.items() if key in self.asks_for}
        return self.run(self.function, *arguments, **wanted, **self.options)

    def broken(self, fault: str) -> ContractError:
        if self.is_step and self.first_argument != "point":
            fault = (
                f"was taken for a step, because its first argument is called "
                f"{self.first_argument!r} and not 'references'. As a step, it {fault}"
            )
        return super().broken(fault)

    def packed(self) -> dict[str, Any]:
        """Plain data, for a file or another process."""
        plain = {each.name: getattr(self, each.name) for each in fields(self)}
        code = Pickled((plain.pop("function"), plain.pop("options"), plain.pop("memory")))
        digest = hashlib.sha256(code.data + repr(plain).encode()).hexdigest()
        return plain | {"code": code, "digest": digest}

    def __reduce__(self) -> tuple[Any, ...]:
        return unpack_part, (self.packed(),)

    def __deepcopy__(self, memo: object) -> "Part":
        return self


_unpacked: WeakValueDictionary[str, Part] = WeakValueDictionary()


def unpack_part(packed: dict[str, Any]) -> Part:
    """The same object for the same code, so that a worker compiles a step only once."""
    plain = dict(packed)
    digest, (function, options, memory) = plain.pop("digest"), Pickled.content(plain.pop("code"))
    part = Part(function=function, options=options, memory=memory, **plain)
    return _unpacked.setdefault(digest, part)


class Pickled:
    """A user's code, by value where need be: a notebook cell cannot be imported.

    pickle opens it on loading, so that a file does not name this class. skops does name it, and so
    asks its user to trust the code in it.
    """

    def __init__(self, content: Any) -> None:
        self.data = cloudpickle.dumps(content)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.data,)

    @staticmethod
    def content(loaded: Any) -> Any:
        return pickle.loads(loaded.data) if isinstance(loaded, Pickled) else loaded
