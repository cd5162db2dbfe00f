"""Refuse work that cannot fit before any of its memory is taken."""

import psutil

from mlm_numba.runtime import cgroups

ALWAYS_FITS = 2**26  # bytes; asking the system would cost more than such a job


class NotEnoughMemory(MemoryError, ValueError):
    """A setting asks for more memory than the machine has free."""


def available_bytes() -> int:
    return min([psutil.virtual_memory().available, *cgroups.headrooms()])


def fits(n_doubles: float) -> bool:
    return 8 * n_doubles <= ALWAYS_FITS or 8 * n_doubles <= 0.9 * available_bytes()


def require(n_doubles: float, what: str, remedy: str) -> None:
    if not fits(n_doubles):
        raise NotEnoughMemory(
            f"{what} needs {n_doubles / 2**27:,.1f} GiB of memory, and "
            f"{available_bytes() / 2**30:,.1f} GiB is free. {remedy}"
        )
