"""Blocks of rows, and threads to run them on."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from numbers import Integral
from typing import Any, Generic, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Block = TypeVar("Block")
Outcome = TypeVar("Outcome")
UNLIMITED = nullcontext()


def blocks(n_rows: int, most: int) -> list[slice]:
    """Split range(n_rows) evenly into slices of at most `most` rows."""
    count = -(-n_rows // max(most, 1))
    if count > 1:
        count = min(count + count % 2, n_rows)  # an odd one out would leave a core idle
    return [slice(i * n_rows // count, (i + 1) * n_rows // count) for i in range(count)]


def thread_count(n_jobs: int | None) -> int:
    """Read `n_jobs` as joblib does: -1 is all cores, and None is 1 or `parallel_config`'s."""
    if n_jobs is not None and (not isinstance(n_jobs, int | Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a non-zero integer or None, got {n_jobs!r}.")
    return _threads_for(n_jobs or joblib.parallel.get_active_backend()[1] or 1)


@cache  # counting the cores takes longer than a small solve
def _threads_for(n_jobs: int) -> int:
    with joblib.parallel_config(backend="threading"):  # this machine's cores, never a cluster's
        count = joblib.effective_n_jobs(n_jobs)
    # joblib's and Dask's workers announce their share of the machine in this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(count, max(int(share), 1)) if n_jobs < 0 and share.isdigit() else count


def map_blocks(
    work: Callable[[Block], Outcome], parts: Sequence[Block], n_threads: int
) -> list[Outcome]:
    """Apply `work` to each part. An error or Ctrl-C cancels the parts that have not started."""
    if n_threads == 1 or len(parts) <= 1:
        with blas_threads(n_threads):
            return [work(part) for part in parts]
    # A pool per call survives fork, which a global pool and Numba's prange do not.
    with blas_threads(1), ThreadPoolExecutor(min(n_threads, len(parts))) as pool:
        return list(pool.map(work, parts))


class built_once(Generic[Outcome]):
    """A cached property that threads build only once, which Python 3.12's no longer ensures."""

    def __init__(self, build: Callable[[Any], Outcome]) -> None:
        self.build, self.__doc__ = build, build.__doc__

    def __get__(self, owner: Any, kind: type | None = None) -> Outcome:
        if owner is None:
            return self  # type: ignore[return-value]
        state, name = vars(owner), self.build.__name__
        key = os.getpid(), id(owner), name  # a lock that was held during a fork stays held
        with _building.setdefault(key, threading.Lock()):
            if name not in state:
                state[name] = self.build(owner)
        _building.pop(key, None)
        return state[name]


_building: dict[tuple[int, int, str], threading.Lock] = {}


class _BlasLimits:
    """BLAS's thread count is global: the lowest open request holds, and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.requests: list[int] = []
        self.original: list[tuple[Any, int]] = []

    def open(self, count: int) -> None:
        with self.lock:
            if not self.requests:
                self.original = [(blas, blas.get_num_threads()) for blas in _blas_libraries()]
            self.requests.append(count)
            self.apply()

    def close(self, count: int) -> None:
        with self.lock:
            self.requests.remove(count)
            self.apply()

    def apply(self) -> None:
        for blas, original in self.original:
            blas.set_num_threads(min([original, *self.requests]))
            # From 3.8 on, threadpoolctl ignores all threads but the first to set a limit, until
            # that one lets go. Another of ours may have to do the restoring.
            if hasattr(blas, "clear_controlling_thread"):
                blas.clear_controlling_thread()

    def forget_other_threads(self) -> None:
        self.lock = threading.Lock()
        if self.requests:
            self.requests.clear()
            self.apply()


_limits = _BlasLimits()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limits.forget_other_threads)


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def blas_threads(most: int) -> AbstractContextManager[None]:
    """Let BLAS use at most so many threads: its spinning ones would starve a pool of ours."""
    return UNLIMITED if most >= max(_threads_for(-1), 2) else _limited(most)


@contextmanager
def _limited(most: int) -> Iterator[None]:
    _limits.open(most)
    try:
        yield
    finally:
        _limits.close(most)
