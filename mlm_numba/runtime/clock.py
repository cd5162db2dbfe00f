"""Wall time without compile time."""

from collections.abc import Callable
from time import perf_counter

from numba.core import event


def clocked(work: Callable[[], object]) -> tuple[float, float]:
    """The seconds that one call ran, and those it spent compiling or loading compiled code."""
    with event.install_listener("numba:compiler_lock", event.TimingListener()) as compiler:
        start = perf_counter()
        work()
        elapsed = perf_counter() - start
    compiling = compiler.duration if compiler.done else 0.0
    return elapsed - compiling, compiling


def seconds(work: Callable[[], object], repeats: int = 1, budget: float = 2.0) -> float:
    """The best of `repeats` calls that compile nothing, or of fewer if they outlast `budget`."""
    elapsed, compiling = clocked(work)
    times = [clocked(work)[0] if compiling else elapsed]
    while len(times) < repeats and sum(times) < budget:
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)
