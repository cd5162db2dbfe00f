"""Limits on BLAS's threads, which may overlap in time.

OpenBLAS has one thread count for the process. MKL, and OpenBLAS built on OpenMP, have one for each
calling thread.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController


class _Libraries(NamedTuple):
    shared: list[Any]
    per_thread: list[Any]


@cache
def _libraries() -> _Libraries:
    """Asking for a scope changes the count for a moment, so first call this under the lock."""
    found = _Libraries([], [])
    for blas in ThreadpoolController().select(user_api="blas").lib_controllers:
        scope = blas.info(debugging_info=True)["thread_limit_scope"]
        (found.per_thread if scope == "current_thread" else found.shared).append(blas)
    return found


class _SharedLimit:
    """Of a count for the whole process, the lowest open request holds, and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.requests: list[int] = []
        self.original: list[tuple[Any, int]] = []

    def open(self, count: int) -> None:
        with self.lock:
            if not self.requests:
                self.original = [(blas, blas.get_num_threads()) for blas in _libraries().shared]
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


_shared = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.forget_other_threads)


def limit_this_thread(most: int) -> list[tuple[Any, int]]:
    """Lower the counts that a new thread does not inherit, and return what they were."""
    original = [(blas, blas.get_num_threads()) for blas in _libraries().per_thread]
    for blas, count in original:
        blas.set_num_threads(min(count, most))
    return original


@contextmanager
def limited(most: int) -> Iterator[None]:
    _shared.open(most)
    original = []
    try:
        original = limit_this_thread(most)
        yield
    finally:
        for blas, count in original:
            blas.set_num_threads(count)
        _shared.close(most)
