"""The folded per-target model, and the full readouts that it builds when asked."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plain
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from test_storage import STORES, names_in

from mlm_numba import MLMRegressor, compare, register_distance, sweep_references
from mlm_numba.distances.esd import ESD
from mlm_numba.readouts import deferred

X, Y, QUERIES = plain.regression()
X[75:] = X[:5]
GAPS = Y.copy()
GAPS[[2, 21], 0] = GAPS[::2, 1] = np.nan


def exact_and_folded(model, count, *data):
    return clone(model).fit(*data), clone(model).set_params(output_references=count).fit(*data)


@pytest.mark.parametrize("weights", [None, np.random.default_rng(0).integers(4, size=len(X))])
@pytest.mark.parametrize("y", [Y, Y[:, 0], GAPS], ids=["three", "one", "gaps"])
@pytest.mark.parametrize(("n_references", "alpha"), [(1.0, 0), (1.0, 0.1), (20, 0), (5, 0)])
def test_with_a_reference_for_each_value_it_is_exact(n_references, alpha, y, weights):
    model = MLMRegressor(n_references, "random", alpha=alpha, random_state=0)
    exact, folded = exact_and_folded(model, 21, X, np.round(y * 8), weights)
    assert_array_equal(folded.reference_indices_, exact.reference_indices_)
    assert_array_equal(folded.references_, exact.references_)
    for pairing in ("cubic", None), ("exact", None), ("lm", "extreme"):
        found, expected = folded.solve(QUERIES, *pairing), exact.solve(QUERIES, *pairing)
        for name in "y", "cost", "hessian_eigenvalues":
            assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-6)


def test_it_is_the_cubic_on_the_means_of_bins():
    y = np.r_[np.linspace(0, 1, 60), np.linspace(10, 11, 20)]
    w = plain.weights(cdist(X, X), cdist(QUERIES, X))
    t = np.array([0.5, 0.5, 0.5, 10.5])
    expected = [plain.cubic(t, delta) for delta in w @ abs(y[:, None] - t)]
    model = MLMRegressor(scale=None, output_references=2).fit(X, y)
    assert_allclose(model.predict(QUERIES), expected, atol=1e-8)


def test_32_references_keep_the_error_of_any_kind_of_target():
    A, B, _ = plain.regression(N=900, L=1)
    B = np.c_[B, np.exp(6 * B), np.maximum(B, 0.5), np.round(3 * B), np.ones(900)]
    errors = [
        np.sqrt(((model.predict(A[600:]) - B[600:]) ** 2).mean(axis=0))
        for model in exact_and_folded(MLMRegressor(), 32, A[:600], B[:600])
    ]
    assert_allclose(*errors, rtol=2e-3)


def test_the_full_model_is_built_once_and_never_stored(monkeypatch):
    A, B, _ = plain.regression(N=800, L=1)
    exact, folded = exact_and_folded(MLMRegressor(random_state=0), 32, A, B)
    built, fit = [], deferred.fit_readouts
    monkeypatch.setattr(deferred, "fit_readouts", lambda each: built.append(each) or fit(each))
    stored, attributes = pickle.dumps(folded), dict(vars(folded))
    A[:] = 0
    folded.predict(QUERIES)
    assert not built and len(stored) < 8 * 800 * 70
    with ThreadPoolExecutor(4) as pool:
        for delta in pool.map(folded.predict_distances, [QUERIES] * 8):
            assert_array_equal(delta, exact.predict_distances(QUERIES))
    tables = [compare(model, QUERIES, solvers="lm").table for model in (folded, exact)]
    assert_array_equal(*(table["iterations"] for table in tables))
    assert len(built) == 1 and pickle.dumps(folded) == stored
    assert all(value is attributes[name] for name, value in vars(folded).items())


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("distance", ["auto", "esd(n_components=2)", ESD(1), "mine"], ids=str)
def test_it_can_be_stored(distance, store, tmp_path):
    register_distance("mine")(lambda A, B: cdist(A, B, "cityblock"))
    model = MLMRegressor(distance=distance, output_references=8).fit(X, GAPS, 1 + X[:, 0])
    loaded = STORES[store](model, tmp_path / "model")
    for solver in "cubic", "exact":
        assert_allclose(loaded.solve(QUERIES, solver).y, model.solve(QUERIES, solver).y)


def test_it_is_stored_as_plain_data():
    model = MLMRegressor(9, "kmeans", "esd(n_components=2)", output_references=8).fit(X, Y)
    own = "mlm_numba.estimators.regressor.MLMRegressor"
    assert {name for name in names_in(model) if not name.startswith("numpy")} == {own}
    assert skops.io.get_untrusted_types(data=skops.io.dumps(model)) == [own]


def test_a_model_that_was_stored_without_the_parameter():
    model = MLMRegressor().fit(X, Y)
    older = copy.copy(model)
    del older.output_references, older._deferred
    loaded = pickle.loads(pickle.dumps(older))
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict(QUERIES), model.predict(QUERIES))


def test_a_refit_or_a_sweep_keeps_nothing_of_another_model():
    exact, folded = exact_and_folded(MLMRegressor(random_state=0), 4, X, Y)
    for count, expected in (4, folded), (None, exact):
        other = MLMRegressor(random_state=0, output_references=None if count else 4).fit(X, -Y)
        other.set_params(output_references=count).fit(X, Y)
        assert len(pickle.dumps(other)) == pytest.approx(len(pickle.dumps(expected)), abs=50)
        assert_array_equal(other.solve(QUERIES, "exact").y, expected.solve(QUERIES, "exact").y)
    *_, (_, swept) = sweep_references(folded, X, Y, [50, 40])
    alone = folded.set_params(n_references=40).fit(X, Y)
    assert_array_equal(swept.predict(QUERIES), alone.predict(QUERIES))


@pytest.mark.parametrize("bad", [1, 0.5, "auto", True])
def test_a_bad_count_is_named(bad):
    with pytest.raises(ValueError, match="output_references must be an integer of at least 2"):
        MLMRegressor(output_references=bad).fit(X, Y)
