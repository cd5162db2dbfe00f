"""A solver, initialiser, distance or selector, with its options and its contract."""

import inspect
import linecache
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from numba.core.errors import NumbaError

from mlm_numba.arrays import Floats

Spec = str | Callable[..., Any]
SUPPLIED = ("problem", "start")  # arguments that a part gets by naming them; not options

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
        if returned is None:
            raise self.broken("returned None")
        try:
            return np.require(returned, np.float64, ["C", "W"])
        except (TypeError, ValueError):
            raise self.broken(f"returned {type(returned).__name__}, not an array") from None

    def broken(self, fault: str) -> ContractError:
        return ContractError(f"The {self.kind} {self.name!r} {fault}. {CONTRACTS[self.kind]}")

    def not_compiled(self, error: Exception) -> ContractError:
        """Of Numba's pages of message: the first cause, and the user's own line."""
        text = re.sub(r"Point\(array.*?, int\d+, array\(float64, 1d, C\)\)", "Point", str(error))
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        first = next((i for i, line in enumerate(lines) if not line.startswith("Failed in")), 0)
        cause = " ".join(lines[first : first + 1 + lines[first].endswith(":")])
        file = getattr(getattr(self.source, "__code__", None), "co_filename", "")
        own = re.findall(rf'File "[^"]*{re.escape(Path(file).name)}", line (\d+)', text)
        if own:
            cause += f" (line {own[0]}: {linecache.getline(file, int(own[0])).strip()})"
        return self.broken(f"does not compile: {cause}")

    @property
    def pickled(self) -> bytes:
        # By value where need be: a notebook cell is not importable in another process.
        return cloudpickle.dumps((self.kind, self.name, self.function, self.options))

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle_part, (self.pickled,)


@lru_cache(maxsize=64)  # so that a worker compiles a part once, however often it is sent
def unpickle_part(pickled: bytes) -> Part:
    return Part(*cloudpickle.loads(pickled))
