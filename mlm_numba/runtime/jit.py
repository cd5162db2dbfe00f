"""The project's one way to compile a function, with a disk cache that edits cannot fool."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba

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
        # With nowhere to write, or a Numba whose private classes differ, compile in every process.
        with suppress(Exception):
            from mlm_numba.runtime.jit_cache import DiskCache

            dispatcher._cache = DiskCache(function, source_digest(), options.get("boundscheck"))
    return dispatcher


def _by_name_if_possible(dispatcher: Any, protocol: int) -> Any:
    """Numba pickles by value, so a user's stored step would freeze the pieces that it calls."""
    name = dispatcher.__name__
    exported = getattr(sys.modules.get(dispatcher.__module__), name, None)
    return name if exported is dispatcher else dispatcher.__reduce__()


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
    return hashlib.sha256(b"".join(file.read_bytes() for file in _sources())).hexdigest()[:16]
