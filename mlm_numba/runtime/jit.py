"""The project's one way to compile a function, with a disk cache that edits cannot fool."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

JIT_ENABLED = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]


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
    return _compile(function, _nrt=False, forceinline=True, fastmath={"contract"})


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    # Numba lets a callee inherit the options that it leaves unset from whoever calls it first.
    options = {"_nrt": True, "forceinline": False, "fastmath": False} | options
    dispatcher: Any = numba.njit(function, nogil=True, error_model="numpy", **options)
    if JIT_ENABLED:
        with suppress(RuntimeError):  # nowhere to write: compile in every process
            dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@cache
def source_digest() -> str:
    """A hash of the whole library. Numba's own key misses edits to a callee in another file."""
    package = Path(__file__).resolve().parents[1]
    installed = (package / "solvers").is_dir()
    beside = [] if installed else [package.with_name(n) for n in ("solvers", "initializers")]
    files = [file for folder in (package, *beside) for file in sorted(folder.rglob("[!.]*.py"))]
    return _digest(b"".join(file.read_bytes() for file in files))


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
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Entries(self.cache_path, function)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), sys.implementation.cache_tag
