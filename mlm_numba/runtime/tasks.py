"""Tasks for whichever joblib back end the user has chosen."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from joblib import Parallel, delayed, effective_n_jobs

from mlm_numba.runtime.threads import map_blocks

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


def map_tasks(
    work: Callable[[Task], Outcome], tasks: Iterable[Task], n_threads: int = 1
) -> Iterator[Outcome]:
    """Yield `work(task)` in order. Without a back end of several workers, it runs on `n_threads`.

    The tasks go out in rounds, so that few outcomes are held at once. joblib's own generator is not
    offered by every back end, and lets outcomes pile up behind a slow task.
    """
    waiting = iter(tasks)
    with Parallel(batch_size=1) as parallel:
        workers = effective_n_jobs(parallel.n_jobs)
        per_round = 2 * workers if workers > 1 else 16 * n_threads if n_threads > 1 else 1
        while some := list(islice(waiting, per_round)):
            if workers == 1 and n_threads > 1:
                outcomes = deque(map_blocks(work, some, n_threads))
            else:
                outcomes = deque(parallel(map(delayed(work), some)))
            while outcomes:
                yield outcomes.popleft()
