"""Write the stored-model fixtures with the installed version: `python write.py format-N`.

Run it once for each released format, and never again: the files stand for what users have stored.
"""

import pickle
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numba import njit
from scipy.spatial.distance import cdist
from sklearn.base import clone

import mlm_numba
from mlm_numba import (
    EMImputer,
    EMLMRegressor,
    MLMClassifier,
    MLMClassifierCV,
    MLMRegressor,
    MLMRegressorCV,
    sweep_references,
)
from mlm_numba.initializers.t_mean import t_mean
from mlm_numba.solvers.lm import lm
from mlm_numba.steps import backtrack, shifted_step

rng = np.random.default_rng(0)
X, QUERIES = rng.random((36, 3)), rng.random((5, 3))
Y = np.sin(X @ rng.normal(0, 2, (3, 2))) + 0.05 * rng.standard_normal((36, 2))
LABELS = np.array(["fig", "pear", "plum"])[(3 * X[:, 0]).astype(int)]


def punch(A, rate=0.2):
    return np.where(np.random.default_rng(1).random(A.shape) < rate, np.nan, A)


def answers(model, queries):
    """Everything that a stored model must go on saying."""
    found = {name: value for name, value in vars(model).items() if name[0] != "_" == name[-1]}
    found.pop("model_", None)  # the imputer's, which the manual never showed
    for name in "predict", "decision_function", "predict_proba", "transform", "predict_distances":
        if hasattr(model, name):
            found[name] = getattr(model, name)(queries)
    if hasattr(model, "solve"):
        found["cost"] = model.solve(queries).cost
        found["exact"] = model.solve(queries, "exact").y
        found["random start"] = model.solve(queries, "lm", "random", max_iter=2).y
    if hasattr(model, "predict_loo") and model.n_references == "auto":
        found["predict_loo"] = model.predict_loo()
    if getattr(model, "_blends", None):
        found["predict_interval"] = model.predict_interval(queries)
    return found


def built_in_models():
    """A name, a fitted model and its queries."""
    repeated, gappy, holes = np.vstack([X[:30], X[:6]]), punch(X), punch(Y, 0.3)
    for kind in MLMRegressor, MLMRegressorCV, EMLMRegressor:
        for count in "auto", 20, 4:
            name, model = f"{kind.__name__}, {count} references", kind(count, random_state=0)
            yield name, clone(model).fit(X, Y), punch(QUERIES)
            yield f"{name}, one target", clone(model).fit(repeated, Y[:, 0]), QUERIES
            yield f"{name}, gaps", clone(model).fit(gappy, holes), punch(QUERIES)
    for count in "auto", 6:
        model = MLMClassifier(count, class_weight={"fig": 2})
        yield f"MLMClassifier, {count} references", model.fit(gappy, LABELS), punch(QUERIES)
    for count in 1, 2:
        yield f"EMImputer, {count} Gaussians", EMImputer(count).fit(gappy), punch(QUERIES)

    yield "ridge", MLMRegressor(alpha=0.1, distance="euclidean").fit(X, Y), QUERIES
    yield "unscaled", MLMRegressor(scale=None).fit(X, np.c_[Y, np.ones(36)]), QUERIES
    yield "joint", MLMRegressor(solver="newton", initializer="lls+random").fit(X, Y), QUERIES
    objects = MLMRegressor(solver=lm, initializer=partial(t_mean, k=2))
    yield "built-in parts as objects", objects.fit(X, Y), QUERIES
    yield "given rows", MLMRegressor(selector=np.arange(9)).fit(X, Y), QUERIES
    yield "mixture", MLMRegressor(distance="esd(n_components=2)").fit(gappy, Y), punch(QUERIES)
    yield "swept", list(sweep_references(MLMRegressor(), X, Y, [30, 5]))[-1][1], QUERIES
    crowded = np.vstack([X[:30], X[:6] + 1e-9])
    yield "ill-conditioned", MLMRegressor(selector=np.arange(2, 34)).fit(crowded, Y), QUERIES
    table, queries = (
        pd.DataFrame(np.c_[A, np.ones(len(A))], columns=list("abcd")) for A in (X, QUERIES)
    )
    yield "DataFrame with a constant", MLMRegressor().fit(table, pd.DataFrame(Y)), queries
    mixed = np.c_[np.sin(3 * X[:, 0]), np.random.default_rng(2).integers(2, size=(36, 2))]
    tuned = MLMRegressorCV().fit(X, mixed)
    assert len(set(tuned.target_smoothing_)) > 1
    yield "tuned, with several sub-models", tuned, QUERIES
    yield from models_since_format_2()


def models_since_format_2():
    weights, groups = 1 + np.arange(36) % 3, np.arange(36) // 3
    several = (X > 0.5).astype(int)
    for kind in MLMRegressor, EMLMRegressor:
        yield f"{kind.__name__}, weights", kind().fit(X, Y, weights), QUERIES
    yield "output references", MLMRegressor(output_references=8).fit(X, Y), QUERIES
    yield "tuned, groups", MLMRegressorCV().fit(X, Y, weights, groups), QUERIES
    yield "tuned, skewed", MLMRegressorCV().fit(X, np.exp(4 * X[:, 0] + Y[:, 0])), QUERIES
    for kind in MLMClassifier, MLMClassifierCV:
        yield f"{kind.__name__}, labels", kind().fit(X, several), QUERIES
    classifier = MLMClassifierCV(class_weight={"fig": 2})
    yield "MLMClassifierCV", classifier.fit(punch(X), LABELS), punch(QUERIES)

    table, queries = (
        pd.DataFrame({"a": A[:, 0], "b": np.where(A[:, 1] > 0.5, 1, np.nan), "c": LABELS[: len(A)]})
        for A in (X, QUERIES)
    )
    yield "text and a flag", MLMRegressorCV().fit(table, Y), queries
    wide = np.random.default_rng(3).random((17, 210))
    yield "wide, with gaps", EMLMRegressor().fit(punch(wide[:12]), Y[:12]), punch(wide[12:])
    many = np.random.default_rng(4).random((1600, 3))
    noisy = np.sin(4 * many.sum(axis=1)) + np.random.default_rng(5).normal(0, 0.1, 1600)
    yield "leaves", MLMRegressorCV().fit(many, noisy), QUERIES


def models_with_users_parts():
    @mlm_numba.register_solver("gauss_newton")
    @njit
    def gauss_newton(point, s, damping=1e-6):
        shifted_step(point, damping, s)
        return damping, backtrack(point, s)

    @mlm_numba.register_solver("blend")
    def blend(references, distances, start):
        return (start + references[distances.argmin(axis=1)]) / 2

    @mlm_numba.register_initializer("jitter")
    def jitter(references, distances, rng, size=0.1):
        start = t_mean(references, distances, rng)
        return start + size * rng.standard_normal(start.shape)

    @mlm_numba.register_distance("standard")
    class Standard:
        def fit(self, X):
            self.spread = X.std(axis=0)

        def embed(self, X):
            return X / self.spread

        def pairwise(self, A, B):
            return cdist(A, B, "cityblock")

    mlm_numba.register_distance("squares")(lambda A, B: cdist(A, B, "sqeuclidean"))
    mlm_numba.register_selector("last")(lambda X, n, rng: np.arange(len(X) - n, len(X)))
    for name, model in {
        "step": MLMRegressor(solver="gauss_newton(damping=0.01)", initializer="jitter"),
        "block solver": MLMRegressor(solver="blend", initializer=["lls", "jitter(size=0.3)"]),
        "class and selector": MLMRegressor(12, "last", "standard"),
        "pseudo-inverse": MLMRegressor(distance="squares"),
        "pseudo-inverse as a basis": MLMRegressor(20, distance="squares"),
        "tuned class": MLMRegressorCV(distance="standard", exponent=1),
        "extreme": EMLMRegressor(distance="standard"),
    }.items():
        yield name, model.set_params(random_state=0).fit(X, Y), QUERIES


def records(models):
    return {
        name: {
            "model": pickle.dumps(model),
            "columns": list(getattr(queries, "columns", [])),
            "queries": np.asarray(queries),
            "answers": answers(model, queries),
        }
        for name, model, queries in models
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    stored = {
        "python": sys.version_info[:2],  # users' parts are stored as this version's bytecode
        "X": X,
        "Y": Y,
        "built-in": records(built_in_models()),
        "users": records(models_with_users_parts()),
        "unfitted": pickle.dumps(MLMRegressor(12, "last", "standard")),
    }
    Path(__file__).with_name(f"{sys.argv[1]}-layouts.pickle").write_bytes(pickle.dumps(stored))
