"""Tasks for whichever joblib back end the user has chosen."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from joblib import Parallel, delayed, effective_n_jobs

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


def map_tasks(work: Callable[[Task], Outcome], tasks: Iterable[Task]) -> Iterator[Outcome]:
    """Yield `work(task)` in order, holding at most two outcomes per worker, or one if serial.

    The tasks go out in rounds. joblib's own generator is not offered by every back end, and lets
    outcomes pile up behind a slow task.
    """
    waiting = iter(tasks)
    with Parallel(batch_size=1) as parallel:
        workers = effective_n_jobs(parallel.n_jobs)
        per_round = 2 * workers if workers > 1 else 1
        while calls := [delayed(work)(task) for task in islice(waiting, per_round)]:
            outcomes = deque(parallel(calls))
            while outcomes:
                yield outcomes.popleft()
