"""The estimators, and the parts of their fit."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import is_classifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import MinMaxScaler, minmax_scale

from experiments.benchmark import baselines
from experiments.benchmark.bench import Bench, split_table, table
from mlm_numba import (
    EMImputer,
    EMLMRegressor,
    MLMClassifier,
    MLMClassifierCV,
    MLMRegressor,
    MLMRegressorCV,
    registered,
)
from mlm_numba.datasets import load_dataset
from mlm_numba.distances.distance import Distance
from mlm_numba.features.features import Features
from mlm_numba.features.scaling import column_ranges
from mlm_numba.registry import DISTANCES, SELECTORS
from mlm_numba.regression.leaves import LEAF_ROWS
from mlm_numba.regression.rows import Rows
from mlm_numba.regression.selectors import select
from mlm_numba.runtime.threads import blas_threads, thread_count


def full(bench: Bench) -> None:
    """Two thirds of a table as references, and the rest as queries."""
    data = bench.data
    X, Y = (data.X, data.Y) if data else table(300 if bench.quick else 8966, 61, 16)
    if np.isnan(X).any() or np.isnan(Y).any():
        raise ValueError("The benchmark's baselines cannot take a data set with gaps.")
    order = np.random.default_rng(0).permutation(len(X))
    train, test = np.split(order, [2 * len(X) // 3])
    scaled = MinMaxScaler().fit(X[train]).transform  # as the model does, so that answers compare
    X, queries, Y = scaled(X[train]), scaled(X[test]), minmax_scale(Y[train])
    if len(X) > baselines.THREADED_ROWS:
        raise ValueError(f"The baselines take at most {baselines.THREADED_ROWS:,} training rows.")
    (size, width), n_targets, model = X.shape, Y.shape[1], MLMRegressor(1.0, scale="minmax")
    name = f"{data.name if data else 'synthetic'}, N={size:,}"

    fit, fit_flops = bench.time(partial(model.fit, X, Y)), size**3 / 3 + size**2 * width
    theirs = bench.time(partial(baselines.fit, X, Y))
    bench.add(f"fit, {name}", fit, "plain formulas", theirs, bench.floor(fit_flops), 12)
    theirs = bench.time(partial(KernelRidge(kernel="rbf").fit, X, Y))
    bench.add(f"fit, {name}", fit, "KernelRidge", theirs, bench.floor(fit_flops), 2)

    both = bench.time(lambda: model.fit(X, Y).predict(queries), repeats=2)
    answers = []
    theirs = n_targets * bench.time(
        lambda: answers.append(baselines.single_target(X, Y[:, -1], queries))
    )
    error = abs(model.predict(queries)[:, -1] - answers[0]).max()
    work, flops = (
        f"{n_targets} single-target models, fit and predict",
        2 * len(queries) * size * (size + width),
    )
    bench.add(
        work, both, "plain formulas", theirs, faster=60, note=f"answers differ by {error:.0e}"
    )
    bench.add(work, both, floor=bench.floor(fit_flops + flops), within=1.25)
    joint = bench.time(partial(model.solve, queries, "newton"))
    bench.add("joint newton, predict", joint, floor=bench.floor(flops + 2 * len(queries) * size**2))


def estimators(bench: Bench) -> None:
    width, n_targets = 13, 3
    for size in (100,) if bench.quick else (100, 500, 2300, 10_000):
        counts = (1, 100) if bench.quick else (1, 1000, 100_000) if size <= 500 else (1, 1000)
        X, Y, queries, _ = split_table(size, counts[-1], width, n_targets)
        ridge = KernelRidge(kernel="rbf")
        their_fit = bench.at_its_best(partial(ridge.fit, X, Y))
        theirs = {n: bench.at_its_best(partial(ridge.predict, queries[:n])) for n in counts}
        for kind in MLMRegressor, MLMRegressorCV, EMLMRegressor, MLMClassifier, MLMClassifierCV:
            model, name = kind(), kind.__name__
            # A tuned model's floors are those of one member, on leaves that do not overlap.
            leaf = min(size, LEAF_ROWS) if kind in (MLMRegressorCV, MLMClassifierCV) else size
            # Only the published model forms δ. The others have a coefficient for each target.
            outputs = size if kind is MLMRegressor else n_targets
            fit = partial(model.fit, X, Y.argmax(axis=1) if is_classifier(model) else Y)
            ours = bench.time(fit) if size < 10_000 else bench.once(fit)
            floor = bench.floor(size * leaf * (leaf / 3 + width))
            bench.add(f"{name}.fit, N={size:,}", ours, "KernelRidge", their_fit, floor)
            for n in counts:
                ours = bench.time(partial(model.predict, queries[:n]))
                floor = bench.floor(2 * n * leaf * (width + outputs), leaf * (width + outputs))
                target = 1 if (size, n) == (500, 1) else None
                bench.add(
                    f"{name}.predict, K={size:,}, n={n:,}",
                    ours,
                    "KernelRidge",
                    theirs[n],
                    floor,
                    target,
                )


def parts(bench: Bench) -> None:
    for size, width, count in (
        [(300, 5, 20)] if bench.quick else [(1000, 7, 100), (10_000, 45, 700)]
    ):
        X = table(size, width, 1)[0]
        features = Features.fit(X, column_ranges(X), np.zeros(width, bool), None)
        rows = Rows(X, features, Distance.fit(DISTANCES.resolve("esd"), X), thread_count(-1))
        theirs, floor = (
            bench.time(partial(baselines.maximin, X, count)),
            bench.floor(2 * size * count * width),
        )
        for name in registered("selector"):
            with blas_threads(1):
                ours = bench.time(
                    partial(select, SELECTORS.resolve(name), rows, count, np.random.default_rng(0))
                )
            bench.add(
                f"{name}, {count} of {size:,} × {width}", ours, "plain maximin", theirs, floor
            )

        gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nan, X)
        theirs, times = bench.time(partial(cdist, X, X[:count])), {}
        for name in registered("distance"):
            given = gappy if name == "esd" else X
            distance = Distance.fit(DISTANCES.resolve(name), given)
            points = distance.embed(given)
            times[name] = bench.time(partial(distance.pairwise, points, points[:count]))
            bench.add(
                f"{name} matrix, {size:,} × {count}, M={width}", times[name], "cdist", theirs, floor
            )
        bench.add(
            "esd matrix, 30 % missing, given the moments",
            times["esd"],
            "euclidean",
            times["euclidean"],
            faster=1 / 1.2,
        )


def imputation(bench: Bench) -> None:
    tables = {name: load_dataset(name).X for name in ("wine", "breast_cancer")[: 2 - bench.quick]}
    if not bench.quick:
        tables |= {"1,500 × 9": table(1500, 9, 1)[0], "5,000 × 24": table(5000, 24, 1)[0]}
    for name, X in tables.items():
        X = (X - X.mean(axis=0)) / X.std(axis=0)
        gaps = np.random.default_rng(0).random(X.shape) < 0.3
        gappy, imputers = (
            np.where(gaps, np.nan, X),
            (EMImputer(), IterativeImputer(), EMImputer("auto")),
        )
        ours, mixture = (bench.time(partial(each.fit_transform, gappy)) for each in imputers[::2])
        theirs = bench.at_its_best(partial(imputers[1].fit_transform, gappy))
        errors = [np.sqrt(((each.transform(gappy) - X)[gaps] ** 2).mean()) for each in imputers]
        note = "RMSE {:.3f} against {:.3f}"
        bench.add(
            f"one Gaussian, {name}, 30 % missing",
            ours,
            "IterativeImputer",
            theirs,
            faster=25,
            note=note.format(*errors),
        )
        bench.add(
            "mixture, the same",
            mixture,
            "IterativeImputer",
            theirs,
            note=note.format(*errors[:0:-1]),
        )
