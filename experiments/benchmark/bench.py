"""The machine's limits, and the form of a benchmark's line."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mlm_numba.arrays import Floats
from mlm_numba.datasets import Dataset
from mlm_numba.runtime import blas
from mlm_numba.runtime.clock import clocked, seconds
from mlm_numba.runtime.threads import blocks, map_blocks, thread_count

Work = Callable[[], object]


@dataclass
class Bench:
    quick: bool  # small sizes only, to see that it runs
    data: Dataset | None  # for the full model
    rows: list[dict[str, Any]] = field(default_factory=list)
    compile_seconds: float = 0.0
    section: str = ""

    def __post_init__(self) -> None:
        size = 500 if self.quick else 3000
        square, long = np.ones((size, size)), np.ones(5 * size**2)
        self.flops = 2 * size**3 / self.time(lambda: blas.product(square, square))
        parts = [long[part] for part in blocks(len(long), len(long) // 16)]
        self.bandwidth = long.nbytes / self.time(
            lambda: map_blocks(lambda a: a @ a, parts, thread_count(-1))
        )

    def time(self, work: Work, repeats: int = 7) -> float:
        """The best time after a warm-up. Work of over a second is its own warm-up."""
        if not self.quick:
            time.sleep(0.1)  # let the last job's BLAS threads stop spinning
        first, compiling = clocked(work)
        self.compile_seconds += compiling
        if self.quick or (first > 5 and not compiling):
            return first
        best = seconds(work, max(repeats, min(int(0.05 / first), 300)), budget=1.0)
        return min(best, first)

    def at_its_best(self, work: Work) -> float:
        """A baseline's time, on one BLAS thread if that is quicker, as it is on small inputs."""
        best = self.time(work)
        if best < 1:
            with threadpool_limits(1):
                best = min(best, self.time(work))
        return best

    def once(self, work: Work) -> float:
        """One call's time, for work that is long, or that only a first call does."""
        elapsed, compiling = clocked(work)
        self.compile_seconds += compiling
        return elapsed

    def floor(self, flops: float = 0, doubles: float = 0) -> float:
        """The least time for so much arithmetic, or for reading so many numbers."""
        return max(flops / self.flops, 8 * doubles / self.bandwidth)

    def add(
        self,
        work: str,
        ours: float,
        baseline: str = "",
        theirs: float = np.nan,
        floor: float = np.nan,
        faster: float | None = None,
        within: float | None = None,
        note: str = "",
        resident: float = np.nan,
        under: float | None = None,
    ) -> None:
        """A line, whose target is `faster` times the baseline's speed or `within` the floor.

        Or the target is that the peak `resident` memory stays `under` a limit, both in MiB.
        """
        wanted = {}
        if faster:
            wanted[f"{faster:.4g}×"] = theirs / ours >= faster
        if within:
            wanted[f"≤{within:g}× floor"] = ours / floor <= within
        if under:
            wanted[f"<{under:,g} MiB"] = resident < under
        met = any(wanted.values())
        row = {
            "section": self.section, "work": work, "seconds": ours, "baseline": baseline,
            "baseline_seconds": theirs, "speedup": theirs / ours, "floor_seconds": floor,
            "over_floor": ours / floor, "resident_mib": resident, "target": " or ".join(wanted),
            "met": ("met" if met else "MISSED") if wanted else "", "note": note,
        }  # fmt: skip
        self.rows.append(row)
        against = (
            f"{_figure(theirs / ours):>7}× {baseline} ({_duration(theirs)})" if baseline else ""
        )
        limit = f"{_figure(ours / floor):>6}× floor" if floor == floor else ""
        verdict = f"{row['met']} ({row['target']})" if wanted else ""
        if resident == resident:
            note = f"peak {resident:,.0f} MiB resident; {note}"
        print(
            f"  {work:<60}{_duration(ours):>9} {against:<46}{limit:<14}{verdict} {note}".rstrip(),
            flush=True,
        )


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _duration(value: float) -> str:
    scale, unit = next(
        pair for pair in [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (0, "ns")] if value >= pair[0]
    )
    return f"{_figure(value / (scale or 1e-9))} {unit}"


def table(n_rows: int, n_inputs: int, n_targets: int, seed: int = 0) -> tuple[Floats, Floats]:
    """Correlated inputs, and targets that are a noisy smooth function of them."""
    rng = np.random.default_rng(seed)
    mixing, slopes = (
        rng.standard_normal((n_inputs, n_inputs)),
        rng.standard_normal((n_inputs, n_targets)),
    )
    X = rng.standard_normal((n_rows, n_inputs)) @ mixing / np.sqrt(n_inputs)
    return X, np.sin(X @ slopes / np.sqrt(n_inputs)) + 0.05 * rng.standard_normal(
        (n_rows, n_targets)
    )


def split_table(
    n_rows: int, n_queries: int, n_inputs: int, n_targets: int
) -> tuple[Floats, Floats, Floats, Floats]:
    """Training inputs and targets, then the queries and theirs."""
    X, Y = table(n_rows + n_queries, n_inputs, n_targets)
    return X[:n_rows], Y[:n_rows], X[n_rows:], Y[n_rows:]
