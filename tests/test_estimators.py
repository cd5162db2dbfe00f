"""The estimators as scikit-learn users meet them."""

import pickle

import joblib
import numpy as np
import pandas as pd
import plain
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mlm_numba import (
    EMImputer,
    EMLMRegressor,
    MLMClassifier,
    MLMClassifierCV,
    MLMRegressor,
    MLMRegressorCV,
    registered,
    sweep_references,
)
from mlm_numba.registry import SOLVERS
from mlm_numba.runtime.threads import thread_count

X, Y, QUERIES = plain.regression()
JOINT = [part.name for part in SOLVERS if not part.per_target]


def expected_failures(estimator):
    if not isinstance(getattr(estimator, "n_references", None), float):
        return {}
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, "a share of the rows is more references when rows are copied")


@parametrize_with_checks(
    [
        MLMRegressor(),
        MLMRegressor(0.7, "kmeans", "euclidean", "lm"),
        MLMRegressor(solver="exact"),
        MLMRegressor(output_references=32),
        MLMRegressorCV(),
        EMLMRegressor(),
        MLMClassifier(),
        MLMClassifierCV(),
        EMImputer(),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_in_a_grid_search_on_data_frames():
    frame = pd.DataFrame(X, columns=list("abcd"))
    grid = {"mlmregressor__n_references": [3, 1.0], "mlmregressor__solver": ["auto", "lm"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), MLMRegressor()), grid, cv=3)
    search.fit(frame, pd.DataFrame(Y))
    assert search.best_params_["mlmregressor__n_references"] == 1.0
    with pytest.raises(ValueError, match="feature names"):
        MLMRegressor().fit(frame, Y).predict(frame[list("dcba")])


@pytest.mark.parametrize("n_references", [1.0, 40, 6])
@pytest.mark.parametrize("solver", JOINT)
def test_another_pairing_on_the_same_fit(solver, n_references):
    model = MLMRegressor(n_references).fit(X, Y)
    stored, result = pickle.dumps(model), model.solve(QUERIES, solver=solver)
    assert pickle.dumps(model) == stored
    assert_allclose(result.y, MLMRegressor(n_references, solver=solver).fit(X, Y).solve(QUERIES).y)
    assert_allclose(result.y, model.solve_distances(model.predict_distances(QUERIES), solver).y)
    assert_array_equal(result.y, pickle.loads(stored).solve(QUERIES, solver=solver).y)


def test_diagnostics_per_target_are_those_of_single_target_models():
    result = MLMRegressor().fit(X, Y).solve(QUERIES)
    assert (result.solver, result.status.shape) == ("cubic", (15, 3))
    for target, y in enumerate(Y.T):
        model = MLMRegressor().fit(X, y)
        single = model.solve(QUERIES, "exact")
        assert model.solve(QUERIES).cost.shape == single.y.shape == (15,)
        assert_allclose(result.y[:, target], single.y)
        assert_allclose(result.cost[:, target], single.cost, atol=1e-12)
        assert result.cost_unit[:, target] == pytest.approx(single.cost_unit)
        assert model.solve(QUERIES).reached(single).all()
        assert not model.solve(QUERIES, "nearest").reached(model.solve(QUERIES)).all()
    with pytest.raises(ValueError, match="not solve the same problems"):
        result.reached(MLMRegressor().fit(X, Y).solve(QUERIES, "exact"))


def test_numpys_global_seed_is_obeyed():
    def chosen(seed):
        np.random.seed(seed)  # noqa: NPY002
        return list(MLMRegressor(10, "random").fit(X, Y).reference_indices_)

    assert chosen(1) == chosen(1) != chosen(2)


def test_n_jobs_is_read_as_joblib_reads_it():
    assert (thread_count(None), thread_count(3)) == (1, 3)
    with joblib.parallel_config(n_jobs=3):
        assert (thread_count(None), thread_count(2)) == (3, 2)


def test_traced_iterates_are_in_the_users_units():
    result = MLMRegressor().fit(X, 1000 * Y + 5).solve(QUERIES, trace=True)
    last = result.trace.to_frame().groupby("point").last()
    assert result.solver == "damped_newton"
    assert_allclose(last[["y0", "y1", "y2"]], result.y)
    assert_allclose(last["cost"], result.cost, atol=1e-12)


@pytest.mark.parametrize("scale", ["minmax", None])
@pytest.mark.parametrize("solver", JOINT)
def test_predictions_stay_in_the_targets_span(solver, scale):
    shares = np.exp(Y) / np.exp(Y).sum(axis=1, keepdims=True)
    model = MLMRegressor(scale=scale).fit(X, np.c_[shares, np.full(len(X), 7.0)])
    start = "delta_pm" if solver in ("newton", "lm") else None
    y = model.solve(3 * QUERIES, solver, start).y
    assert_allclose(y[:, :3].sum(axis=1), 1, atol=1e-9)
    assert_allclose(np.r_[y[:, 3], model.predict(QUERIES)[:, 3]], 7, atol=1e-12)


def test_predict_warns_of_answers_that_are_no_minimum():
    with pytest.warns(ConvergenceWarning, match="15 of 15"):
        MLMRegressor(solver="lm", max_iter=1).fit(X, Y).predict(QUERIES)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"n_references": 81}, "more than the n_samples=80"),
        *(({"n_references": bad}, "n_references must be") for bad in (0, 1.5, "all", True)),
        ({"selector": "maxmin"}, "Did you mean 'maximin'"),
        ({"selector": [0, 80]}, "outside 0 to 79"),
        ({"selector": [1, 1]}, "repeated"),
        ({"selector": [0.5]}, "float64"),
        ({"selector": [0, 1], "n_references": 3}, "names 2 rows"),
        ({"distance": "euclidian"}, "Did you mean 'euclidean'"),
        ({"distance": "esd(n_components=0)"}, "n_components"),
        ({"solver": "LM"}, "Did you mean 'lm'"),
        ({"alpha": -1}, "alpha must be"),
        ({"scale": "standard"}, "scale must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_a_bad_setting_is_named_and_leaves_the_model_as_it_was(settings, cause):
    model = MLMRegressor().fit(X, Y)
    expected, good = model.predict(QUERIES), model.get_params()
    with pytest.raises(ValueError, match=cause):
        model.set_params(**settings).fit(X[:, :2], Y[:, 0])
    assert_array_equal(model.set_params(**good).predict(QUERIES), expected)


@pytest.mark.parametrize("selector", registered("selector"))
def test_a_sweep_equals_separate_fits(selector):
    model = MLMRegressor(selector=selector, random_state=0)
    swept = list(sweep_references(model, X, Y, [5, 1.0, 0.5, 70]))
    assert [wanted for wanted, _ in swept] == [1.0, 70, 0.5, 5]
    for wanted, shared in swept:
        alone = clone(model).set_params(n_references=wanted).fit(X, Y)
        assert_array_equal(shared.reference_indices_, alone.reference_indices_)
        for solver in "cubic", "exact":
            assert_allclose(shared.solve(QUERIES, solver).y, alone.solve(QUERIES, solver).y, 1e-6)


def test_kmeans_takes_the_row_nearest_each_centre():
    points, labels = make_blobs(200, centers=4, cluster_std=0.2, random_state=0)
    means = [points[labels == label].mean(axis=0) for label in range(4)]
    model = MLMRegressor(4, "kmeans", scale=None, random_state=0).fit(points, labels)
    assert set(model.reference_indices_) == set(cdist(means, points).argmin(axis=1))
    repeated = MLMRegressor(9, "kmeans").fit(np.c_[labels], labels).reference_indices_
    assert len(set(repeated)) == 9 and len(set(labels[repeated])) == 4


@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.parametrize("n_references", [1.0, 20])
def test_the_extreme_mlm_is_least_squares_on_distances(n_references, alpha):
    repeated = np.vstack([X[:70], X[:10]])
    model = EMLMRegressor(n_references, alpha=alpha, scale=None).fit(repeated, Y)
    R = repeated[model.reference_indices_]
    expected = plain.weights(cdist(repeated, R), cdist(QUERIES, R), alpha) @ Y
    assert_allclose(model.predict(QUERIES), expected, atol=1e-8)


@pytest.mark.parametrize("n_references", [1.0, 25])
def test_the_classifier_picks_the_nearest_one_hot_reference(n_references):
    codes, names = Y.argmax(axis=1), np.array(["pear", "apple", "fig"])
    model = MLMClassifier(n_references, scale=None).fit(X, names[codes])
    chosen = model.reference_indices_
    delta = plain.distances(X, np.eye(3)[codes], QUERIES, chosen)
    assert_array_equal(model.predict(QUERIES), names[codes[chosen][delta.argmin(axis=1)]])
    assert_array_equal(
        model.classes_[model.decision_function(QUERIES).argmax(1)], model.predict(QUERIES)
    )


def test_the_classifier_on_digits_with_gaps():
    pixels, digit = load_digits(return_X_y=True)
    pixels[np.random.default_rng(0).random(pixels.shape) < 0.2] = np.nan
    assert MLMClassifier().fit(pixels[::2], digit[::2]).score(pixels[1::2], digit[1::2]) > 0.95


def test_class_weight_favours_the_rare_class():
    points, labels = make_blobs([570, 30], centers=[[0, 0], [1.5, 0]], random_state=0)
    recalls = [
        MLMClassifier(class_weight=weight)
        .fit(points[::2], labels[::2])
        .predict(points[1::2])[labels[1::2] == 1]
        .mean()
        for weight in (None, {1: 3}, "balanced")
    ]
    assert recalls[0] < recalls[1] < recalls[2]


@pytest.mark.parametrize("labels", [["a", None] * 40, [0, np.nan] * 40])
def test_missing_labels_are_refused(labels):
    with pytest.raises(ValueError, match="missing labels|NaN"):
        MLMClassifier().fit(X, labels)


def test_a_huge_class_weight_does_not_swallow_the_other_class():
    labels = pd.Series([2**60] * 3 + [2**60 + 1] * 3, dtype="Int64")
    model = MLMClassifier(class_weight={2**60 + 1: 1e5}).fit(np.c_[range(6)], labels)
    assert list(model.predict(np.c_[range(6)])) == list(labels)
