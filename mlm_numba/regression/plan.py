"""How many references a fit takes, which ones, and whether it fits in memory."""

import warnings
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from mlm_numba.arrays import Ints
from mlm_numba.parts import Part
from mlm_numba.regression.inputs import Rows
from mlm_numba.regression.selectors import select
from mlm_numba.runtime import memory
from mlm_numba.runtime.stages import stage
from mlm_numba.runtime.threads import blas_threads

AUTO_ALL_ROWS = 10_000  # "auto" takes every row up to here: 0.75 GiB and some seconds
AUTO_REFERENCES = 3_000  # and this many beyond, where a fit costs N K² in place of N³ / 3


class Plan(NamedTuple):
    """An estimator's checked settings for the first stage."""

    n_references: Any
    selector: Part | Ints
    distance: Part
    alpha: float
    scale: str | None
    n_threads: int
    seed: int
    verbose: bool
    smoothing: float | None = None
    n_fits: int = 1  # models of this size that will be held at once

    def n_chosen(self, n_rows: int, n_responses: int) -> int:
        """K, for a regression of `n_responses` columns per reference. Refuses what cannot fit."""
        wanted = self.n_references
        if not isinstance(self.selector, Part):
            count = len(self.selector)
        elif isinstance(wanted, Real):
            count = count_of(wanted, n_rows)
        else:
            count = usual = n_rows if n_rows <= AUTO_ALL_ROWS else AUTO_REFERENCES
            while count > 1 and not memory.fits(1.5 * self.doubles(n_rows, count, n_responses)):
                count = min(AUTO_REFERENCES, 3 * count // 4)
            if count < usual:
                warnings.warn(
                    f"Memory is short: taking {count:,} references, not {usual:,}.", stacklevel=2
                )
        memory.require(
            self.doubles(n_rows, count, n_responses),
            f"A fit of {n_rows:,} rows with {count:,} references",
            "Lower n_references, or leave it at 'auto'.",
        )
        return count

    def is_full(self, n_rows: int, count: int) -> bool:
        return count == n_rows and self.alpha == 0

    def doubles(self, n_rows: int, count: int, n_responses: int) -> float:
        """The peak memory of the fit."""
        if self.is_full(n_rows, count):
            return (self.n_fits + 0.3) * count**2
        cross = count * min(n_rows, n_responses * count)
        return (self.n_fits + (n_rows > n_responses * count)) * (cross + count**2) + 2 * count**2

    def choose(self, rows: Rows, count: int) -> Ints:
        if not isinstance(self.selector, Part):
            return self.selector
        if count == len(rows):
            return np.arange(count)
        with stage("selection"), blas_threads(1):
            return select(self.selector, rows, count, np.random.default_rng(self.seed))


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
