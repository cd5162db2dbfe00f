"""The project's one way to compile a function, with a disk cache that edits cannot fool."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

JIT_ENABLED = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]
_INNER: dict[str, Any] = {"_nrt": False, "forceinline": True, "fastmath": {"contract"}}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, without the GIL, and keep the machine code on disk.

    Division by zero gives inf or NaN, as in NumPy, so that one point cannot abort a batch.
    """
    return _compile(function)


def vector_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` whose sums may be reordered, so that they vectorise. NaN checks survive."""
    return _compile(function, fastmath={"reassoc", "contract"})


def inner_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` for inner loops, which allocates nothing.

    It is inlined and counts no references to its arrays, which would cost more than a step does.
    """
    return _compile(function, **_INNER)


def with_bounds_checks(function: Callable[..., Any]) -> Any:
    """A `kernel` from the source of any function, in which a wrong index is an error."""
    inner = getattr(function, "targetoptions", {}).get("_nrt") is False
    source = getattr(function, "py_func", function)
    return _compile(source, boundscheck=True, **(_INNER if inner else {}))


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    # Numba lets a callee inherit the options that it leaves unset from whoever calls it first.
    options = {"_nrt": True, "forceinline": False, "fastmath": False} | options
    dispatcher: Any = numba.njit(function, nogil=True, error_model="numpy", **options)
    # Only the library's own files are cached: an edit to any other would go unseen.
    if JIT_ENABLED and function.__code__.co_filename in _source_names():
        dispatcher.__reduce_ex__ = partial(_by_name_if_possible, dispatcher)
        with suppress(RuntimeError):  # nowhere to write: compile in every process
            dispatcher._cache = _Cache(function, variant=options.get("boundscheck"))
    return dispatcher


def _by_name_if_possible(dispatcher: Any, protocol: int) -> Any:
    """Numba pickles by value, so a user's stored step would freeze the pieces that it calls."""
    name = dispatcher.__name__
    exported = getattr(sys.modules.get(dispatcher.__module__), name, None)
    return name if exported is dispatcher else dispatcher.__reduce__()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@cache
def _sources() -> list[Path]:
    package = Path(__file__).parents[1]
    if (package / "solvers").is_dir():
        folders = [package]
    else:  # a checkout
        folders = [package, *map(package.resolve().with_name, ("solvers", "initializers"))]
    return [file for folder in folders for file in sorted(folder.rglob("[!.]*.py"))]


@cache
def _source_names() -> set[str]:
    return set(map(str, _sources()))


@cache
def source_digest() -> str:
    """A hash of the whole library. Numba's own key misses edits to a callee in another file."""
    return _digest(b"".join(file.read_bytes() for file in _sources()))


class _Entries(IndexDataCacheFile):
    """One atomically written file per signature.

    Numba numbers its files through a shared index, on which processes that compile at the same
    time can disagree, and then load each other's code.
    """

    def __init__(self, folder: str, function: Callable[..., Any]) -> None:
        self.folder = Path(folder)
        self.stem = f"{function.__module__}.{function.__name__}"
        self.current = f"{self.stem}-{source_digest()}"
        super().__init__(folder, self.stem, None)

    def _name(self, key: Any) -> str:
        return f"{self.current}-{_digest(repr((key, numba.__version__)).encode())}.nbc"

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            return self._load_data(self._name(key))
        return None

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name(key), data)
        for file in self.folder.glob(f"{self.stem}-*.nbc"):
            if not file.name.startswith(self.current):
                file.unlink(missing_ok=True)


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any], variant: Any) -> None:
        super().__init__(function)
        self.variant = variant  # tells apart two ways to compile one function
        self._cache_file = _Entries(self.cache_path, function)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), sys.implementation.cache_tag, self.variant
