"""The project's one way to compile a function, with a disk cache that edits cannot fool."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.typed import List

JIT_ENABLED = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]
_INNER: dict[str, Any] = {"_nrt": False, "forceinline": True, "fastmath": {"contract"}}
_HIDDEN = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, without the GIL, and keep the machine code on disk.

    Division by zero gives inf or NaN, as in NumPy, so that one point cannot abort a batch.
    """
    return _compile(function, no_cfunc_wrapper=True)


def vector_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` whose sums may be reordered, so that they vectorise. NaN checks survive."""
    return _compile(function, no_cfunc_wrapper=True, fastmath={"reassoc", "contract"})


def inner_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` for inner loops, which allocates nothing.

    It is inlined and counts no references to its arrays, which would cost more than a step does.
    """
    return _compile(function, no_cfunc_wrapper=True, **_INNER)


def hidden_kernel(function: Callable[..., Any]) -> Any:
    """An `inner_kernel` whose sums may be reordered, and which only other kernels may call.

    It has no entry from Python, which for many arrays takes longer to compile than its body.
    """
    options = _INNER | _HIDDEN | {"fastmath": {"reassoc", "contract"}}
    return _compile(function, **options)


def inlined(function: Callable[..., Any]) -> Any:
    """Any function of numbers, for a loop to inline. One of our inner kernels is that already."""
    if _is_inner(function) or not JIT_ENABLED:
        return function
    return _compile(getattr(function, "py_func", function), forceinline=True)


def specialised(closure: Any, callee: Any, constants: tuple[Any, ...]) -> Any:
    """A `kernel` from a closure over these. It is cached only if the callee is in the library."""
    source = getattr(callee, "py_func", callee)
    identity = f"{source.__module__}.{source.__qualname__}{constants!r}"
    # Machine code from the cache is linked by name, so each closure needs one of its own.
    closure.__name__ += "_" + hashlib.sha256(identity.encode()).hexdigest()[:12]
    closure.__qualname__ = closure.__name__
    if source.__code__.co_filename in _source_names():
        return _compile(closure, _nrt=not _is_inner(callee))
    return numba.njit(closure, nogil=True, error_model="numpy")


def as_pointer(function: Any, signature: Any) -> tuple[Any, Any]:
    """A compiled function as the one item of a list, through which kernels can call it.

    Numba unpacks a typed list in 1 µs, and a bare function in 50. The function comes second,
    because the pointer does not keep it alive.
    """
    if not JIT_ENABLED:
        return [function], function
    return _listed.compile((numba.types.FunctionType(signature),))(function), function


def _is_inner(function: Any) -> bool:
    return getattr(function, "targetoptions", {}).get("_nrt") is False


def with_bounds_checks(function: Callable[..., Any]) -> Any:
    """A `kernel` from the source of any function, in which a wrong index is an error."""
    source = getattr(function, "py_func", function)
    return _compile(source, boundscheck=True, **(_INNER if _is_inner(function) else {}))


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


@kernel
def _listed(function: Any) -> Any:
    functions = List()
    functions.append(function)
    return functions
