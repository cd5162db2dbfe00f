"""The models that predict from stored coefficients, beside kernel ridge, which does too."""

import pickle
from collections.abc import Callable
from functools import partial

from sklearn.kernel_ridge import KernelRidge

from experiments.benchmark.bench import Bench, split_table
from mlm_numba import MLMClassifierCV, MLMRegressor, MLMRegressorCV
from mlm_numba.arrays import Floats


def small_models(bench: Bench) -> None:
    size, n_queries = (100, 50) if bench.quick else (8000, 5000)
    X, Y, queries, _ = split_table(size, n_queries, 20, 1)
    y, targets = Y[:, 0], {n_queries: 2, 1: 1}
    ridge = KernelRidge(kernel="rbf").fit(X, y)
    theirs = {n: bench.at_its_best(partial(ridge.predict, queries[:n])) for n in targets}

    def add(name: str, predict: Callable[[Floats], object], model: object, aims: bool) -> None:
        note = f"pickle {_pickled_mib(model):.2f} MiB against {_pickled_mib(ridge):.2f}"
        for n, target in targets.items():
            ours, faster = bench.time(partial(predict, queries[:n])), target if aims else None
            work = f"{name}, N={size:,}, n={n:,}"
            bench.add(work, ours, "KernelRidge", theirs[n], faster=faster, note=note)

    folded, tuned = MLMRegressor(output_references=32).fit(X, y), MLMRegressorCV()
    add("output_references=32, predict", folded.predict, folded, aims=True)
    fit = bench.once(partial(tuned.fit, X, y))
    add("MLMRegressorCV.predict", tuned.predict, tuned, aims=True)

    first = bench.once(partial(tuned.predict_interval, queries[:1]))
    bench.add(f"predict_interval, first call, N={size:,}, n=1", first, "the fit", fit)
    add("predict_interval, later calls", tuned.predict_interval, tuned, aims=False)

    classifier = MLMClassifierCV().fit(X, y > 0)
    add("MLMClassifierCV.predict_proba", classifier.predict_proba, classifier, aims=False)


def _pickled_mib(model: object) -> float:
    return len(pickle.dumps(model)) / 2**20
