"""Every route through the distance regression, against plain least squares."""

import numpy as np
import plain
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from mlm_numba import MLMRegressor, multilaterate
from mlm_numba.euclidean import euclidean
from mlm_numba.regression import fewer_references, rows, selectors


def assert_plain(X, Y, queries, atol=1e-7, metric="euclidean", **settings):
    settings = {"selector": "maximin", "distance": "esd"} | settings
    model = MLMRegressor(scale=None, random_state=0, **settings).fit(X, Y)
    given = X, Y, queries, model.reference_indices_, model.alpha, metric
    assert_allclose(model.predict_distances(queries), plain.distances(*given), atol=atol)
    assert_allclose(model.predict(queries), plain.predict(*given), atol=atol)
    assert_allclose(model.predict(queries[:1]), plain.predict(*given)[:1], atol=atol)


@pytest.mark.parametrize("alpha", [0.0, 0.3])
@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("n_references", [1.0, 0.6, 9])
@pytest.mark.parametrize("repeats", [False, True])
def test_predictions_equal_the_plain_model(n_references, n_targets, alpha, repeats):
    X, Y, queries = plain.regression(L=n_targets)
    if repeats:
        X[40:] = X[np.random.default_rng(1).integers(12, size=40)]
    assert_plain(X, Y, queries, n_references=n_references, alpha=alpha, selector="random")


@pytest.mark.parametrize("alpha", [0.0, 1e-9])
@pytest.mark.parametrize("selector", ["random", "maximin"])
@pytest.mark.parametrize(("n_inputs", "n_references"), [(1, 150), (1, 700), (1, 900), (2, 700)])
def test_ill_conditioned_inputs_match_the_svd(n_inputs, n_references, selector, alpha):
    data = plain.regression(N=900, M=n_inputs, L=2)
    assert_plain(*data, atol=2e-6, n_references=n_references, selector=selector, alpha=alpha)


def test_slabs_and_lazy_rows_change_nothing(monkeypatch):
    monkeypatch.setattr(fewer_references, "SLAB_ROWS", 100)
    monkeypatch.setattr(rows, "HELD_CELLS", 10)
    assert_plain(*plain.regression(N=1200), n_references=10)


@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "sqeuclidean"])
@pytest.mark.parametrize("n_references", [1.0, 30])
def test_distances_that_are_singular_or_not_euclidean(metric, n_references):
    def distance(A, B):
        return cdist(A, B, metric)

    data = plain.regression(M=3)
    assert_plain(*data, atol=1e-6, metric=metric, distance=distance, n_references=n_references)


def test_joint_solvers_get_the_plain_distances_in_scaled_units():
    X, Y, queries = plain.regression()
    Y = Y * [1, 100, 1e4]
    low, span = Y.min(axis=0), np.ptp(Y, axis=0)
    inputs = [(A - X.min(axis=0)) / np.ptp(X, axis=0) for A in (X, queries)]
    delta = plain.distances(inputs[0], (Y - low) / span, inputs[1], np.arange(len(X)))
    expected = multilaterate((Y - low) / span, delta)
    result = MLMRegressor(scale="minmax").fit(X, Y).solve(queries, solver="exact")
    assert_allclose(result.y, low + span * expected.y, rtol=1e-7)
    assert_allclose(result.cost, expected.cost, rtol=1e-6)


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [([0, 1, 1, 3], [0, 2, 4, 6], 3.0), ([0, 1, 1, 1, 3], [0, 1, 2, 9, 6], 3.82219)],
)
def test_repeated_rows(x, y, expected):
    assert MLMRegressor().fit(np.c_[x], y).predict([[1]]) == pytest.approx([expected], abs=1e-5)


@pytest.mark.parametrize("scale", ["minmax", None])
def test_a_constant_input_is_ignored(scale):
    model = MLMRegressor(scale=scale).fit([[0, 7], [1, 7], [3, 7]], [0, 2, 5])
    assert model.predict([[2, 9]]) == pytest.approx([3.5])


def test_distances_survive_cancellation():
    X = np.r_[1.7e9, 1.7e9 + 1, np.linspace(0, 1, 30)][:, None]
    assert euclidean(X, X)[0, 1] == 1
    assert_allclose(euclidean(X, X), cdist(X, X), rtol=1e-12)
    y = np.random.default_rng(0).random(len(X))
    model = MLMRegressor(scale=None).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-4)
    assert model.predict([[1.7e9 + 0.5]]) == pytest.approx(y[:2].mean(), abs=0.05)


@pytest.mark.parametrize("pool", [5, 64, 1024])
@pytest.mark.parametrize("kind", ["uniform", "grid", "repeats"])
def test_maximin_is_the_greedy_rule_with_ties_to_the_lowest_index(kind, pool, monkeypatch):
    monkeypatch.setattr(selectors, "POOL", pool)
    rng = np.random.default_rng(0)
    X = {"uniform": rng.random((400, 3)), "grid": rng.integers(9, size=(400, 3)) / 7}.get(
        kind, rng.integers(3, size=(400, 3)) / 7
    )
    model = MLMRegressor(300, "maximin", scale=None).fit(X, rng.random(400))
    assert_array_equal(model.reference_indices_, plain.maximin(X, 300))


def test_explicit_and_random_references():
    X, Y, queries = plain.regression()
    chosen = np.random.default_rng(0).permutation(len(X))
    for indices in (chosen, chosen[:20]):
        assert_plain(X, Y, queries, selector=indices)
        assert_array_equal(MLMRegressor(selector=indices).fit(X, Y).reference_indices_, indices)
    a, b, c = (
        MLMRegressor(20, "random", random_state=seed).fit(X, Y).reference_indices_
        for seed in (1, 1, 2)
    )
    assert_array_equal(a, b)
    assert set(a) != set(c)
