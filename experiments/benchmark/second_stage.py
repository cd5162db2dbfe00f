"""`multilaterate`, per point and all in: checks, reduction, start, iterations and result."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from experiments.benchmark.baselines import scipy_lm
from experiments.benchmark.bench import Bench
from mlm_numba import multilaterate, registered
from mlm_numba.arrays import Floats
from mlm_numba.registry import INITIALIZERS

SHAPES = [(10, 2), (37, 3), (100, 4), (350, 6), (1000, 8), (2500, 11), (6000, 16)]
TARGETS = {
    "newton": (800, 1.5),
    "exact": (1200, None),
    "lm": (500, None),
    "damped_newton": (500, None),
}


def problem(size: int, n_targets: int, n: int) -> tuple[Floats, Floats]:
    """References and points in the unit cube, with 5 % noise on the distances."""
    rng = np.random.default_rng(size)
    references = rng.random((size, n_targets))
    distances = cdist(rng.random((n, n_targets)), references)
    return references, distances * rng.normal(1, 0.05, distances.shape)


def scipy_per_point(bench: Bench, references: Floats, distances: Floats) -> float:
    """From the same t_mean starts, which SciPy gets for free."""
    sample = distances[: 4 if bench.quick else 40]
    starts = multilaterate(references, sample, "newton", max_iter=0).y
    return bench.time(partial(scipy_lm, references, sample, starts)) / len(sample)


def solvers(bench: Bench) -> None:
    for size, n_targets in SHAPES[:1] if bench.quick else SHAPES:
        n = 2_000 if bench.quick else min(100_000, 30_000_000 // size)
        references, distances = problem(size, n_targets, n)
        theirs, floor = scipy_per_point(bench, references, distances), bench.floor(doubles=size)
        for solver, target in TARGETS.items():
            ours = bench.time(partial(multilaterate, references, distances, solver)) / n
            bench.add(
                f"{solver}, K={size} L={n_targets}, per point",
                ours,
                "SciPy LM",
                theirs,
                floor,
                *target,
            )


def batches(bench: Bench) -> None:
    references, distances = problem(100, 4, 1000 if bench.quick else 100_000)
    theirs = scipy_per_point(bench, references, distances)
    for n in (n for n in (1, 10, 1000, 100_000) if n <= len(distances)):
        for solver, trace in ("exact", False), ("newton", False), ("newton", True):
            ours = bench.time(
                partial(multilaterate, references, distances[:n], solver, trace=trace)
            )
            work = f"{solver}{', traced' * trace}, K=100 L=4, n={n:,}"
            target = 3 if n == 1 and not trace else None
            bench.add(work, ours, "SciPy LM", n * theirs, bench.floor(doubles=100 * n), target)


def starts(bench: Bench) -> None:
    size, n = (200, 50) if bench.quick else (6000, 3000)
    references, distances = problem(size, 16, n)
    solve, floor = partial(multilaterate, references, distances), bench.floor(doubles=size)
    usual = bench.time(partial(solve, "newton", "t_mean")) / n
    for name in (p.name for p in INITIALIZERS if p.name != "t_mean" and not p.needs_an_estimator):
        ours, target = (
            bench.time(partial(solve, "newton", name)) / n,
            0.1 if name == "delta_pm" else None,
        )
        bench.add(f"newton from {name}, K={size} L=16", ours, "from t_mean", usual, floor, target)
    ours = bench.time(partial(solve, "newton", "delta_pm", multistart=True)) / n
    bench.add(
        f"newton from each start of delta_pm, K={size} L=16", ours, "from t_mean", usual, floor
    )
    for name in (
        name for name in registered("solver") if name not in [*TARGETS, "cubic", "best_known"]
    ):
        bench.add(
            f"{name}, K={size} L=16", bench.time(partial(solve, name)) / n, "newton", usual, floor
        )
    references, distances = problem(size, 1, n)
    ours = bench.time(partial(multilaterate, references, distances, "cubic")) / n
    bench.add(
        f"cubic, K={size} L=1",
        ours,
        "SciPy LM",
        scipy_per_point(bench, references, distances),
        floor,
    )
