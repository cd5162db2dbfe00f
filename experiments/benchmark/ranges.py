"""Objectives other than J, weights, and `locate`."""

from functools import partial

import numpy as np

from experiments.benchmark.baselines import scipy_ranges
from experiments.benchmark.bench import Bench, table
from experiments.benchmark.second_stage import problem, scipy_per_point
from mlm_numba import MLMRegressor, locate, multilaterate, registered
from mlm_numba.arrays import Floats


def measured_ranges(size: int, n_axes: int, n: int) -> tuple[Floats, Floats]:
    """Anchors 30 m apart at most. A tenth of the ranges are too long, and some are not heard."""
    rng = np.random.default_rng(size)
    anchors = 30 * rng.random((size, n_axes))
    ranges = np.linalg.norm(30 * rng.random((n, 1, n_axes)) - anchors, axis=2)
    ranges += 0.3 * rng.standard_normal(ranges.shape)
    ranges += (rng.random(ranges.shape) < 0.1) * rng.uniform(3, 15, ranges.shape)
    ranges[:, n_axes + 1 :][rng.random((n, size - n_axes - 1)) < 0.3] = np.nan
    return anchors, ranges


def positions(bench: Bench) -> None:
    for size, n_axes in [(5, 2)] if bench.quick else [(3, 2), (6, 2), (13, 2), (30, 2), (9, 3)]:
        anchors, ranges = measured_ranges(size, n_axes, 500 if bench.quick else 100_000)
        sample = ranges[: 3 if bench.quick else 40]
        starts = multilaterate(anchors, sample, "lm", "t_mean", max_iter=0).y
        theirs = bench.time(partial(scipy_ranges, anchors, sample, starts, "soft_l1")) / len(sample)
        ours, work = bench.time(partial(locate, anchors, ranges)), f"locate, K={size} L={n_axes}"
        bench.add(f"{work}, per scan", ours / len(ranges), "SciPy soft_l1", theirs, faster=2000)
        ours = bench.time(partial(_one_by_one, anchors, sample))
        bench.add(f"{work}, one scan", ours / len(sample), "SciPy soft_l1", theirs, faster=5)


def _one_by_one(anchors: Floats, ranges: Floats) -> None:
    for scan in ranges:
        locate(anchors, scan)


def objectives(bench: Bench) -> None:
    for size, n_targets in [(20, 2)] if bench.quick else [(20, 3), (1000, 8)]:
        references, distances = problem(size, n_targets, 100 if bench.quick else 2_000_000 // size)
        solve, n = partial(multilaterate, references, distances), len(distances)
        sample, shape = distances[: 3 if bench.quick else 20], f"K={size} L={n_targets}, per point"
        starts = multilaterate(references, sample, "lm", "t_mean", max_iter=0).y
        theirs = bench.time(partial(scipy_ranges, references, sample, starts)) / len(sample)
        for name in (name for name in registered("objective") if name != "squared"):
            ours = bench.time(partial(solve, objective=name)) / n
            bench.add(f"{name}, {shape}", ours, "SciPy on range", theirs)
        ours = bench.time(partial(solve, weights="inverse_square")) / n
        theirs = scipy_per_point(bench, references, distances)
        bench.add(f"exact with weights, {shape}", ours, "SciPy LM on J", theirs)
    mlm_distances(bench)


def mlm_distances(bench: Bench) -> None:
    size, n = (50, 10) if bench.quick else (1000, 1000)
    X, Y = table(size + n, 12, 8)
    model = MLMRegressor().fit(X[:size], Y[:size])
    references, distances = model.references_, model.predict_distances(X[size:])
    sample = distances[: 3 if bench.quick else 20]
    starts = multilaterate(references, sample, "lm", "t_mean", max_iter=0).y
    theirs = bench.time(partial(scipy_ranges, references, sample, starts)) / len(sample)
    ours = bench.time(partial(multilaterate, references, distances, objective="range")) / n
    bench.add(f"range on an MLM's δ, K={size} L=8", ours, "SciPy on range", theirs, faster=30)
