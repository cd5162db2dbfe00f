"""CatBoost as a baseline. It comes with the `benchmark` extra."""

from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from math import ceil
from typing import Any, Self

import numpy as np

from mlm_numba.arrays import Floats

INSTALL = 'pip install ".[benchmark]"'
QUIET = {"verbose": False, "allow_writing_files": False}


def installed_version() -> str | None:
    return version("catboost") if find_spec("catboost") else None


@cache
def _library() -> Any:
    """Imported and used once, so that no timed fit pays for its start."""
    import catboost

    catboost.CatBoostRegressor(iterations=2, thread_count=1, **QUIET).fit([[0], [1]], [0, 1])
    return catboost


def classifier(n_trees: int, seed: int, n_jobs: int) -> Any:
    settings = {"iterations": n_trees, "random_seed": seed, "thread_count": n_jobs}
    return _library().CatBoostClassifier(**settings, **QUIET)


def regressor(seed: int, n_jobs: int) -> "PerTarget":
    make = partial(_library().CatBoostRegressor, random_seed=seed, thread_count=n_jobs, **QUIET)
    return PerTarget(make, lambda model, X: model.predict(X))


def label_scorer(n_trees: int, seed: int, n_jobs: int) -> "PerTarget":
    make = classifier(n_trees, seed, n_jobs).copy
    return PerTarget(make, lambda model, X: model.predict_proba(X)[:, 1])


class PerTarget:
    """A model for each target, on the rows that have it.

    Under MultiRMSE, CatBoost does not fit its learning rate to the data. It also refuses a
    constant target.
    """

    def __init__(self, make: Callable[[], Any], answer: Callable[[Any, Floats], Floats]) -> None:
        self.make, self.answer = make, answer

    def fit(self, X: Floats, Y: Floats) -> Self:
        self.models = [self._fit_one(X, y) for y in Y.reshape(len(X), -1).T]
        return self

    def _fit_one(self, X: Floats, y: Floats) -> Callable[[Floats], Floats]:
        seen = ~np.isnan(y)
        if not seen.any():
            raise ValueError("A target has no value in CatBoost's training rows.")
        if not np.ptp(y[seen]):
            return lambda queries: np.full(len(queries), y[seen][0])
        return partial(self.answer, self.make().fit(X[seen], y[seen]))

    def predict(self, X: Floats) -> Floats:
        return np.column_stack([model(X) for model in self.models])


def split_conformal(
    model: Any, X: Floats, Y: Floats, queries: Floats, coverage: float
) -> tuple[Floats, Floats]:
    """Fit on three quarters of the shuffled rows. The errors on the rest give the width."""
    n = 3 * len(X) // 4
    model.fit(X[:n], Y[:n])
    errors = np.abs(model.predict(X[n:]) - Y[n:])
    radius = [_conformal_quantile(each[~np.isnan(each)], coverage) for each in errors.T]
    centre = model.predict(queries)
    return centre - radius, centre + radius


def _conformal_quantile(errors: Floats, coverage: float) -> float:
    """Infinite if the errors are too few to promise this coverage."""
    rank = ceil(round((len(errors) + 1) * coverage, 9))  # 0.55 × 100 is above 55 in floats
    return np.append(np.sort(errors), np.inf)[rank - 1]
