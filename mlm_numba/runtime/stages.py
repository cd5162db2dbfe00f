"""Wall time per stage of the real, compiled pipeline."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from time import perf_counter

_ledger: ContextVar[dict[str, float] | None] = ContextVar("ledger", default=None)
_UNTIMED = nullcontext()


@contextmanager
def stage_times() -> Iterator[dict[str, float]]:
    """Collect seconds by stage name. Only the calling thread is seen, so use n_jobs=1."""
    seconds: dict[str, float] = defaultdict(float)
    token = _ledger.set(seconds)
    try:
        yield seconds
    finally:
        _ledger.reset(token)


def stage(name: str) -> AbstractContextManager[None]:
    """Mark a stage. Time in a nested stage counts for the inner one only."""
    seconds = _ledger.get()
    return _UNTIMED if seconds is None else _timed(name, seconds)


@contextmanager
def _timed(name: str, seconds: dict[str, float]) -> Iterator[None]:
    booked, start = sum(seconds.values()), perf_counter()
    yield
    elapsed, nested = perf_counter() - start, sum(seconds.values()) - booked
    seconds[name] += elapsed - nested
