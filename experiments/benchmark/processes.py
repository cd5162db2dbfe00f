"""Work in a new process, for what a running one would hide: start-up and peak memory."""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

import psutil

Outcome = TypeVar("Outcome")


def python(*arguments: str, **environment: str) -> str:
    """What the interpreter prints."""
    command, environment = [sys.executable, *arguments], os.environ | environment
    return subprocess.check_output(command, env=environment, text=True, errors="replace")


def in_new_process(work: Callable[[], Outcome]) -> Outcome:
    # On Linux a spawned child inherits its parent's peak memory. A fork server's child does not.
    context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(work).result()


def peak_resident() -> float:
    """The most memory that this process has held, in MiB."""
    if sys.platform == "win32":  # the only system on which psutil knows the peak
        return psutil.Process().memory_info().peak_wset / 2**20
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20
