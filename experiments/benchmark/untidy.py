"""Fits on untidy tables, each beside the fit on the clean table of that shape."""

from functools import partial

import numpy as np

from experiments.benchmark.bench import Bench, table
from mlm_numba import MLMRegressor, MLMRegressorCV
from mlm_numba.arrays import Floats

Changes = dict[str, np.ndarray]  # arguments of `fit`, in place of the clean table's


def untidy(bench: Bench) -> None:
    shapes: list[tuple[int, int, int, int | str]]
    if bench.quick:
        shapes = [(100, 5, 3, "auto")]
    else:
        shapes = [(250, 7, 3, "auto"), (2000, 18, 12, "auto"), (30_000, 11, 2, 200)]
    for size, width, n_targets, n_references in shapes:
        X, Y = table(size, width, n_targets)
        _beside_clean(bench, MLMRegressor(n_references), X, Y, _flaws(X, Y))
    for size, width in [(20, 60)] if bench.quick else [(120, 900), (300, 2500)]:
        X, Y = table(size, width, 1)
        _beside_clean(bench, MLMRegressor(), X, Y, {"wide, 30 % gaps": {"X": _with_gaps(X, 0.3)}})


def untidy_tuned(bench: Bench) -> None:
    for size, width in [(40, 3)] if bench.quick else [(150, 6), (900, 9)]:
        X, Y = table(size, width, 2)
        grouped = {"groups of five": {"groups": np.arange(size) // 5}}
        _beside_clean(bench, MLMRegressorCV(), X, Y, _flaws(X, Y) | grouped)
    X, Y = table(*((20, 30) if bench.quick else (100, 400)), 1)
    _beside_clean(bench, MLMRegressorCV(), X, Y, {"wide, 30 % gaps": {"X": _with_gaps(X, 0.3)}})


def _beside_clean(
    bench: Bench, model: MLMRegressor, X: Floats, Y: Floats, cases: dict[str, Changes]
) -> None:
    clean = bench.time(partial(model.fit, X, Y), repeats=3)
    shape = f"{len(X):,} × {X.shape[1]:,}, K={len(model.references_):,} L={Y.shape[1]}"
    for name, changes in cases.items():
        ours = bench.time(partial(model.fit, **{"X": X, "y": Y} | changes), repeats=3)
        target = 0.5 if name == "a gap in each target" else None
        bench.add(f"{name}, {shape}", ours, "clean", clean, faster=target)


def _flaws(X: Floats, Y: Floats) -> dict[str, Changes]:
    rng = np.random.default_rng(0)
    censored, wild, gappy_targets = X.copy(), X.copy(), Y.copy()
    censored[:, ::2][X[:, ::2] > np.quantile(X[:, ::2], 0.7, axis=0)] = np.nan
    wild[::100, ::2] = 99999
    np.fill_diagonal(gappy_targets, np.nan)
    drawn = rng.integers(len(X), size=len(X))
    return {
        "10 % random gaps": {"X": _with_gaps(X, 0.1)},
        "informative gaps": {"X": censored},
        "wild values": {"X": wild},
        "repeated rows": {"X": X[drawn], "y": Y[drawn]},
        "a gap in each target": {"y": gappy_targets},
        "sample weights": {"sample_weight": rng.uniform(0.2, 5, len(X))},
    }


def _with_gaps(X: Floats, share: float) -> Floats:
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)
