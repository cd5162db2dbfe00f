"""Blocks of rows, and threads to run them on."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from numbers import Integral
from typing import Any, Generic, TypeVar

import joblib

from mlm_numba.runtime.blas_limits import limit_this_thread, limited

Block = TypeVar("Block")
Outcome = TypeVar("Outcome")
UNLIMITED = nullcontext()
SERIAL_ROWS = 1_000  # threads gain such a fit little, and cost it dearly on a busy machine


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
    size = min(n_threads, len(parts))
    pool = ThreadPoolExecutor(size, initializer=limit_this_thread, initargs=(1,))
    with blas_threads(1), pool:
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


def fit_threads(n_rows: int, n_threads: int) -> AbstractContextManager[None]:
    """Hold BLAS to the threads that pay in a fit of so many rows."""
    return blas_threads(n_threads if n_rows > SERIAL_ROWS else 1)


def blas_threads(most: int) -> AbstractContextManager[None]:
    """Let BLAS use at most so many threads: its spinning ones would starve a pool of ours."""
    return UNLIMITED if most >= max(_threads_for(-1), 2) else limited(most)
