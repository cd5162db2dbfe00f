"""The estimators of each task, and how the baselines among them are set up."""

from typing import Any, Self

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import mlm_numba
from experiments.accuracy import boosting
from experiments.common.protocol import Split
from mlm_numba.arrays import Floats

CLASSIFIERS = ["MLMClassifierCV", "MLMClassifier", "ExtraTrees", "CatBoost"]
ESTIMATORS = {  # by task; the others are compared with the first
    "real": ["MLMRegressorCV", "EMLMRegressor", "ExtraTrees", "KernelRidge", "CatBoost"],
    "classes": CLASSIFIERS,
    "labels": CLASSIFIERS,
}
NAMES = list(dict.fromkeys(name for names in ESTIMATORS.values() for name in names))
N_TREES = 300  # for classes and labels


def make_estimator(name: str, task: str, split: Split, n_jobs: int, **mlm_settings: Any) -> Any:
    if task == "classes" and not np.ptp(split.Y):
        return DummyClassifier()  # one class allows one answer, and some models refuse to fit it
    if "MLM" in name:
        return getattr(mlm_numba, name)(n_jobs=n_jobs, random_state=split.seed, **mlm_settings)
    if name == "CatBoost":
        return _catboost(task, split.seed, n_jobs)
    if name == "KernelRidge":
        return _kernel_ridge(split.X)
    return _extra_trees(task, split.seed, n_jobs)


def _catboost(task: str, seed: int, n_jobs: int) -> Any:
    if task == "real":
        return boosting.regressor(seed, n_jobs)
    if task == "classes":
        return boosting.classifier(N_TREES, seed, n_jobs)
    return LabelsByProbability(boosting.label_scorer(N_TREES, seed, n_jobs))


def _extra_trees(task: str, seed: int, n_jobs: int) -> Any:
    settings = {"n_jobs": n_jobs, "random_state": seed}
    if task == "real":
        return Prepared(ExtraTreesRegressor(100, **settings))
    if task == "classes":
        return ExtraTreesClassifier(N_TREES, **settings)
    # On 0 and 1, variance splits as Gini does, and a label that is never on needs no special case.
    return LabelsByProbability(ExtraTreesRegressor(N_TREES, max_features="sqrt", **settings))


def _kernel_ridge(X: Floats) -> Any:
    n_rows, n_inputs = len(X), (~np.isnan(X)).any(axis=0).sum()  # the imputer drops empty inputs
    grid = {"alpha": np.logspace(-4, 0, 5), "gamma": np.logspace(-2, 2, 5) / n_inputs}
    search = GridSearchCV(
        KernelRidge(kernel="rbf"), grid, scoring="neg_mean_squared_error", cv=min(5, n_rows)
    )
    return Prepared(search)


class Prepared:
    """A regressor that gets scaled inputs, means in the gaps, and centred targets."""

    def __init__(self, model: Any) -> None:
        self.model = make_pipeline(SimpleImputer(), MinMaxScaler(), model)

    def fit(self, X: Floats, y: Floats) -> Self:
        self.mean = np.nanmean(y, axis=0)
        self.model.fit(X, np.nan_to_num(y - self.mean))
        return self

    def predict(self, X: Floats) -> Floats:
        return self.model.predict(X) + self.mean


class LabelsByProbability:
    """A classifier of several labels, from a model that predicts the probability of each."""

    def __init__(self, model: Any) -> None:
        self.fit, self.decision_function = model.fit, model.predict

    def predict(self, X: Floats) -> np.ndarray:
        return self.decision_function(X) > 0.5
