"""A row of weight n is n copies of that row."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import plain
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.model_selection import cross_validate

from mlm_numba import EMLMRegressor, MLMClassifier, MLMRegressor, compare, sweep_references
from mlm_numba.readouts import leave_one_out
from mlm_numba.registry import SOLVERS
from mlm_numba.regression import fewer_references

X, Y, QUERIES = plain.regression()
X[70:] = X[:10]  # repeated inputs with other targets
COUNTS = np.random.default_rng(0).integers(4, size=len(X))
WEIGHTS = np.random.default_rng(1).uniform(0.1, 3, len(X))
FEW_GAPS, MANY_GAPS = Y.copy(), Y.copy()
FEW_GAPS[[2, 21], 0] = FEW_GAPS[[33], 1] = MANY_GAPS[::2, 1] = np.nan
REFERENCES = ["auto", 30, 5]  # all rows, weights on the rows, and linear binning


def weighted_and_copied(model, y, X=X):
    copied = clone(model).fit(X.repeat(COUNTS, axis=0), y.repeat(COUNTS, axis=0))
    return clone(model).fit(X, y, COUNTS), copied


@pytest.mark.parametrize("kind", [MLMRegressor, EMLMRegressor])
@pytest.mark.parametrize("y", [Y, Y[:, 0], MANY_GAPS], ids=["three", "one", "many gaps"])
@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.parametrize("n_references", REFERENCES)
def test_whole_weights_are_copies(kind, y, alpha, n_references):
    n_references = 20 if y is MANY_GAPS and n_references == 30 else n_references
    weighted, copied = weighted_and_copied(kind(n_references, "maximin", alpha=alpha), y)
    assert_allclose(weighted.predict(QUERIES), copied.predict(QUERIES), atol=1e-7)
    assert COUNTS[weighted.reference_indices_].all()


@pytest.mark.parametrize("solver", ["cubic", "exact", "damped_newton", "lm"])
@pytest.mark.parametrize("n_references", REFERENCES)
def test_copies_also_count_in_j(solver, n_references):
    models = weighted_and_copied(MLMRegressor(n_references, "maximin", tol=1e-9), Y)
    weighted, copied = (model.solve(QUERIES, solver) for model in models)
    assert_allclose(weighted.y, copied.y, atol=1e-6)
    assert_allclose(weighted.cost, copied.cost, atol=1e-8)


def test_every_solver_runs_on_a_weighted_fit():
    model = pickle.loads(pickle.dumps(MLMRegressor().fit(X, Y, WEIGHTS)))
    delta = model.predict_distances(QUERIES)
    for name in (part.name for part in SOLVERS if not part.per_target):
        assert_allclose(model.solve(QUERIES, name).y, model.solve_distances(delta, name).y)
    assert_allclose(compare(model, QUERIES, solvers="lm").exact.y, model.solve(QUERIES, "exact").y)
    equal = model.solve(QUERIES, weights=np.ones(len(X))).y
    assert not np.allclose(equal, model.solve(QUERIES, "exact").y)


@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.parametrize("size", [30, 5])
@pytest.mark.parametrize("y", [Y, FEW_GAPS], ids=["complete", "gaps"])
def test_fewer_references_are_weighted_least_squares(y, size, alpha, monkeypatch):
    monkeypatch.setattr(fewer_references, "SLAB_ROWS", 1)
    A, B, weights = np.vstack([X, X + 0.1, X**2]), np.vstack([y, Y, Y]), np.tile(WEIGHTS, 3)
    chosen = np.arange(40, 40 + size)
    cubic, linear = (
        kind(selector=chosen, alpha=alpha, scale=None).fit(A, B, weights).predict(QUERIES)
        for kind in (MLMRegressor, EMLMRegressor)
    )
    for target, column in enumerate(B.T):
        root = np.sqrt(weights) * ~np.isnan(column)
        Dx, d = root[:, None] * cdist(A, A[chosen]), cdist(QUERIES, A[chosen])
        w, seen = plain.weights(Dx, d, alpha) * root, np.nan_to_num(column)
        assert_allclose(linear[:, target], w @ seen, atol=1e-7)
        assert_allclose(cubic[:, [target]], plain.per_target(w, seen[:, None], chosen), atol=1e-7)


@pytest.mark.parametrize("kind", [MLMRegressor, EMLMRegressor])
def test_a_target_with_few_gaps_is_fitted_on_its_own_rows(kind):
    predicted = kind(scale=None).fit(X, FEW_GAPS, WEIGHTS).predict(QUERIES)
    for target, y in enumerate(FEW_GAPS.T):
        alone = kind(scale=None).fit(X, y, WEIGHTS * ~np.isnan(y))
        assert_allclose(predicted[:, target], alone.predict(QUERIES), atol=1e-8)


class Smoothed(MLMRegressor):
    def _prepare(self, *arguments):
        return replace(super()._prepare(*arguments), smoothing=0.3)


@pytest.mark.parametrize("n_references", REFERENCES)
def test_smoothing_counts_copies(n_references):
    weighted, copied = weighted_and_copied(Smoothed(n_references, "maximin"), Y)
    assert_allclose(weighted.predict(QUERIES), copied.predict(QUERIES), atol=1e-7)


def test_leaving_one_out_of_a_weighted_fit():
    model = Smoothed(scale=None).fit(X, Y, WEIGHTS)
    refitted = Smoothed(scale=None).fit(X, Y, WEIGHTS * (np.arange(len(X)) % 70 != 3))
    apart = leave_one_out.per_target_answers(model._per_target[0], model._method(), 1)
    jointly = leave_one_out.joint_answers(model._joint, model._method("exact"), 1, 0)
    assert_allclose(apart[3], refitted.predict(X[[3]])[0])
    assert_allclose(jointly[3], refitted.solve(X[[3]], "exact").y[0])


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("n_references", REFERENCES)
def test_the_classifier_counts_copies(n_references, class_weight):
    labels = np.where(COUNTS > 0, Y.argmax(axis=1), 7)
    model = MLMClassifier(n_references, "maximin", class_weight=class_weight)
    weighted, copied = weighted_and_copied(model, labels)
    assert_array_equal(weighted.classes_, copied.classes_)
    assert_allclose(*(each.decision_function(QUERIES) for each in (weighted, copied)), atol=1e-7)


@pytest.mark.filterwarnings("error")
def test_a_row_of_weight_zero_leaves_no_trace():
    frame = pd.DataFrame(X).assign(town=np.resize(["Ely", "Ayr"], len(X))).rename(columns=str)
    frame.loc[0], y = [1e9, 0, 0, 0, "Rye"], Y.copy()
    y[0], y[1], weights = -1e9, np.nan, np.arange(len(X)) > 1
    queries = frame[2:9].assign(town="Rye")
    model = MLMRegressor(solver="exact")
    expected = clone(model).fit(frame[2:], y[2:]).predict(queries)
    assert_array_equal(model.fit(frame, y, weights).predict(queries), expected)


@pytest.mark.parametrize("kind", [MLMRegressor, EMLMRegressor, MLMClassifier])
@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        *(([1, bad, 1], "not negative, but is .* in row 1") for bad in (-1, np.nan, np.inf, None)),
        ([1, 1], "each of the 3 rows"),
        ([[1], [1], [1]], "shape"),
        ([0, 0, 0], "zero in every row"),
        (["a", "b", "c"], "must hold numbers"),
    ],
)
def test_bad_weights_are_named(kind, weights, cause):
    with pytest.raises(ValueError, match=cause):
        kind().fit(X[:3], [0, 1, 0], weights)


def test_weights_that_leave_a_target_or_the_selector_nothing():
    with pytest.raises(ValueError, match="Target 1 .* weight of zero"):
        MLMRegressor().fit(X, MANY_GAPS, np.isnan(MANY_GAPS[:, 1]))
    with pytest.raises(ValueError, match="selector names .* weight of zero"):
        MLMRegressor(selector=[0]).fit(X, Y, np.arange(len(X)))


def test_weights_are_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        model = MLMRegressor(9).set_fit_request(sample_weight=True)
        found = cross_validate(
            model.set_score_request(sample_weight=True), X, Y, cv=2,
            params={"sample_weight": WEIGHTS}, return_estimator=True,
        )  # fmt: skip
    expected = MLMRegressor(9).fit(X[40:], Y[40:], WEIGHTS[40:]).predict(QUERIES)
    assert_allclose(found["estimator"][0].predict(QUERIES), expected)


@pytest.mark.parametrize("weights", [WEIGHTS, COUNTS])
def test_a_weighted_sweep_equals_separate_fits(weights):
    for wanted, swept in sweep_references(MLMRegressor(), X, Y, [1.0, 40, 0.3, 5], weights):
        alone = MLMRegressor(wanted).fit(X, Y, weights)
        assert_allclose(swept.predict(QUERIES), alone.predict(QUERIES), atol=1e-7)
