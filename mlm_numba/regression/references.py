"""How many references a fit takes, which ones, and whether it fits in memory."""

import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np

from mlm_numba.arrays import Ints
from mlm_numba.parts import Part
from mlm_numba.regression.rows import Rows
from mlm_numba.regression.selectors import select
from mlm_numba.regression.settings import Settings
from mlm_numba.runtime import memory
from mlm_numba.runtime.stages import stage
from mlm_numba.runtime.threads import blas_threads

AUTO_ALL_ROWS = 10_000  # "auto" takes every row up to here: 0.75 GiB and some seconds
AUTO_REFERENCES = 3_000  # and this many beyond, where a fit costs N K² in place of N³ / 3


def count_references(settings: Settings, n_rows: int, n_responses: int) -> int:
    """K, for a regression of `n_responses` columns per reference. Refuses what cannot fit."""

    def peak_doubles(count: int) -> float:
        if is_all_rows(settings, n_rows, count):
            return (settings.n_models + 0.3) * count**2
        cross, folded = count * min(n_rows, n_responses * count), n_rows > n_responses * count
        return (settings.n_models + folded) * (cross + count**2) + 2 * count**2

    count = usual = wanted_count(settings, n_rows)
    if isinstance(settings.selector, Part) and settings.n_references == "auto":
        while count > 1 and not memory.fits(1.5 * peak_doubles(count)):
            count = min(AUTO_REFERENCES, 3 * count // 4)
        if count < usual:
            warnings.warn(
                f"Memory is short: taking {count:,} references, not {usual:,}.", stacklevel=2
            )
    memory.require(
        peak_doubles(count),
        f"A fit of {n_rows:,} rows with {count:,} references",
        "Lower n_references, or leave it at 'auto'.",
    )
    return count


def wanted_count(settings: Settings, n_rows: int) -> int:
    if not isinstance(settings.selector, Part):
        return len(settings.selector)
    if isinstance(settings.n_references, Real):
        return count_of(settings.n_references, n_rows)
    return n_rows if n_rows <= AUTO_ALL_ROWS else AUTO_REFERENCES


def is_all_rows(settings: Settings, n_rows: int, count: int) -> bool:
    """Whether D w = d is the regression. A ridge term needs normal equations at any K."""
    return count == n_rows and settings.alpha == 0


def choose_references(settings: Settings, rows: Rows, count: int) -> Ints:
    if not isinstance(settings.selector, Part):
        return settings.selector
    if count == len(rows):
        return np.arange(count)
    with stage("selection"), blas_threads(1):
        return select(settings.selector, rows, count, np.random.default_rng(settings.seed))


def count_of(n_references: Any, n_rows: int) -> int:
    if isinstance(n_references, Integral):
        return min(int(n_references), n_rows)  # a target with gaps has fewer rows
    return max(round(float(n_references) * n_rows), 1)


def check_references(n_references: Any, selector: Part | Ints | None, n_rows: int) -> None:
    if isinstance(n_references, str) and n_references == "auto":
        return
    is_count = isinstance(n_references, Integral) and not isinstance(n_references, bool)
    is_share = isinstance(n_references, float | np.floating) and 0 < n_references <= 1
    if not (is_share or (is_count and n_references >= 1)):
        raise ValueError(
            "n_references must be 'auto', a count of at least 1 or a share in (0, 1], "
            f"got {n_references!r}."
        )
    if is_count and n_references > n_rows:
        raise ValueError(f"n_references={n_references} is more than the n_samples={n_rows} rows.")
    if isinstance(selector, np.ndarray) and n_references != len(selector):
        raise ValueError(
            f"selector names {len(selector)} rows, but n_references={n_references!r}. "
            "Leave n_references at 'auto'."
        )
