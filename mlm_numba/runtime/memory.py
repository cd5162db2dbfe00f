"""Refuse work that cannot fit before any of its memory is taken."""

from pathlib import Path

import psutil

ALWAYS_FITS = 2**26  # bytes; asking the system would cost more than such a job
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class NotEnoughMemory(MemoryError, ValueError):
    """A setting asks for more memory than the machine has free."""


def available_bytes() -> int:
    free = psutil.virtual_memory().available
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    if limit == "max":
        return free
    return min(free, int(limit) - psutil.Process().memory_info().rss)


def fits(n_doubles: float) -> bool:
    return 8 * n_doubles <= ALWAYS_FITS or 8 * n_doubles <= 0.9 * available_bytes()


def require(n_doubles: float, what: str, remedy: str) -> None:
    if not fits(n_doubles):
        raise NotEnoughMemory(
            f"{what} needs {n_doubles / 2**27:,.1f} GiB of memory, and "
            f"{available_bytes() / 2**30:,.1f} GiB is free. {remedy}"
        )
