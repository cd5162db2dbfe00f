"""Overlapping leaves, made small so that a few hundred rows need several."""

import os
import pickle
import signal

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import log_loss
from test_storage import STORES
from threadpoolctl import threadpool_info

from mlm_numba import MLMClassifierCV, MLMRegressorCV
from mlm_numba.blending import leaf_fit
from mlm_numba.regression import leaves
from mlm_numba.regression.leaves import Tree

LEAF = 100


@pytest.fixture(autouse=True, scope="module")
def small_leaves():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(leaves, "LEAF_ROWS", LEAF)
        yield


def signal_of(A):
    return np.sin(5 * A[:, 0]) + np.cos(4 * A[:, 1])


def rows(n, seed, noise=0.1):
    rng = np.random.default_rng(seed)
    A = rng.random((n, 3))
    return A, signal_of(A) + noise * rng.standard_normal(n)


def rmse(predicted, true):
    return np.sqrt(((predicted - true) ** 2).mean(axis=0))


X, Y = rows(400, 0)
NEW_X, NEW_Y = rows(1000, 1)
QUERIES = NEW_X[:40]


@pytest.fixture(scope="module")
def regressor(small_leaves):
    return MLMRegressorCV(n_jobs=1).fit(X, Y)


@pytest.fixture(scope="module")
def classifier(small_leaves):
    return MLMClassifierCV(n_jobs=1).fit(X, Y > 0)


POSITIONS = {
    "even": lambda rng, n: rng.random((n, 3)),
    "long tails": lambda rng, n: rng.standard_cauchy((n, 2)),
    "few values": lambda rng, n: rng.integers(2, size=(n, 2)).astype(float),
    "all equal": lambda rng, n: np.ones((n, 2)),
}


@pytest.mark.parametrize("kind", POSITIONS)
@pytest.mark.parametrize("n", [LEAF + 1, 134, 2 * LEAF, 777, 10_000])
def test_every_row_is_in_a_leaf_and_shares_sum_to_one(n, kind):
    rng = np.random.default_rng(0)
    positions = POSITIONS[kind](rng, n)
    tree = Tree.grow(positions)
    assert_array_equal(np.unique(tree.leaves), np.arange(n))
    assert tree.leaves.shape[1] <= LEAF and tree.leaves.size < 3 * n
    assert (np.diff(np.sort(tree.leaves), axis=1) > 0).all()

    queries = np.vstack([positions, rng.normal(0, 10, positions.shape)])
    totals = np.zeros(2 * n)
    for _, reached, shares in tree.route(queries):
        assert (shares > 0).all()
        totals[reached] += shares
    assert_allclose(totals, 1)
    if kind in ("even", "long tails"):  # without ties, a row reaches only leaves that hold it
        assert_allclose(np.bincount(tree.leaves.ravel(), tree.own_shares(positions).ravel()), 1)


def test_every_row_counts():
    model = MLMRegressorCV(smoothing=1e-9, exponent=1, input_weights=None).fit(X, Y)
    assert_allclose(model.predict(X), Y, atol=1e-6)


def test_leaves_cost_little_accuracy(regressor, monkeypatch):
    monkeypatch.setattr(leaves, "LEAF_ROWS", len(X))
    whole = MLMRegressorCV().fit(X, Y)
    errors = [rmse(each.predict(NEW_X), NEW_Y) for each in (regressor, whole)]
    assert errors[0] != errors[1] and errors[0] < 1.1 * errors[1]
    assert rmse(regressor.predict_loo(), Y) == pytest.approx(errors[0], rel=0.15)


def assert_continuous(predict, start, end):
    """Zoom in on the sharpest bend of a line. A step would stay as large as it was."""
    for _ in range(4):
        line = np.linspace(start, end, 400)
        values = predict(line)
        at = abs(np.diff(values, 2)).argmax()
        start, end = line[at], line[at + 2]
    assert abs(np.diff(values)).max() < 1e-6


@pytest.mark.parametrize("start", [(0, 0, 0), (0, 1, 1), (0.5, 0, 1)], ids=str)
def test_predictions_are_continuous_across_leaves(regressor, classifier, start):
    start = np.array(start, float)  # a line through the middle, to the opposite side
    assert_continuous(regressor.predict, start, 1 - start)
    assert_continuous(lambda A: classifier.predict_proba(A)[:, 1], start, 1 - start)


def test_a_rows_prediction_does_not_depend_on_the_other_queries(regressor):
    alone = [regressor.predict(row[None])[0] for row in QUERIES]
    assert_allclose(alone, regressor.predict(NEW_X)[:40], atol=1e-8)


def test_one_row_more_makes_no_step_in_accuracy(monkeypatch):
    monkeypatch.setattr(leaves, "LEAF_ROWS", 300)
    rng = np.random.default_rng(0)
    A, dense = rng.random((1500, 3)), rng.random(1500) < 0.6
    y = np.where(dense, np.sin(6 * A[:, 0]) + A[:, 1], A[:, 0])
    A[dense] = 0.5 + 0.02 * A[dense]  # most rows, and all the detail, are in a small cube
    for B, targets in (A, y), rows(1500, 0):
        one, several = (
            rmse(MLMRegressorCV().fit(B[:n], targets[:n]).predict(B[500:]), targets[500:])
            for n in (300, 301)
        )
        assert several < 1.3 * one


def test_intervals_on_leaves(regressor):
    low, high = regressor.predict_interval(NEW_X)
    assert 0.85 < ((low <= NEW_Y) & (high >= NEW_Y)).mean() < 0.96
    assert (high - low).mean() < 1.4 * 2 * 1.645 * 0.1


def test_probabilities_on_leaves(classifier):
    P = classifier.predict_proba(NEW_X)
    assert log_loss(NEW_Y > 0, P) < 0.16
    assert P.max(axis=1).mean() == pytest.approx(classifier.score(NEW_X, NEW_Y > 0), abs=0.03)
    assert_array_equal(classifier.reference_indices_, np.arange(len(X)))


def test_classes_that_most_leaves_lack():
    y, new = ((4 * A[:, 0]).astype(int) + 4 * (A[:, 1] > 0.5) for A in (X, NEW_X))
    assert MLMClassifierCV().fit(X, y).score(NEW_X, new) > 0.9


def test_gaps_in_the_inputs_cost_no_more_on_leaves(monkeypatch):
    rng = np.random.default_rng(2)
    A, queries = (np.where(rng.random(B.shape) < 0.05, np.nan, B) for B in (X, NEW_X))
    several = MLMRegressorCV().fit(A, Y)
    monkeypatch.setattr(leaves, "LEAF_ROWS", len(X))
    one = MLMRegressorCV().fit(A, Y)
    for B in queries, NEW_X:
        assert rmse(several.predict(B), NEW_Y) < 1.25 * rmse(one.predict(B), NEW_Y)


@pytest.mark.parametrize("where", ["few", "many", "a whole region"])
def test_gaps_in_a_target_on_leaves(where):
    B = np.c_[Y, X[:, 0]]
    missing = {"few": X[:, 2] < 0.05, "many": X[:, 2] < 0.5, "a whole region": X[:, 0] < 0.3}[where]
    B[missing, 1] = np.nan
    model, new = MLMRegressorCV().fit(X, B), NEW_X[NEW_X[:, 0] > 0.3]
    assert (rmse(model.predict(new), np.c_[signal_of(new), new[:, 0]]) < [0.08, 0.02]).all()
    assert_array_equal(np.isnan(model.predict_loo()), np.isnan(B))


def test_a_leaf_in_which_no_row_has_a_target_does_not_invent_one(monkeypatch):
    monkeypatch.setattr(leaves, "LEAF_ROWS", 30)
    A = np.random.default_rng(0).random((600, 1))
    B = np.c_[np.sin(5 * A), A]
    missing = A[:, 0] < 0.08  # few for the table, but more than a leaf holds
    B[missing, 1] = np.nan
    predicted = MLMRegressorCV().fit(A, B).predict(A[missing])[:, 1]
    assert rmse(predicted, A[missing, 0]) < 0.1


def test_weights_on_leaves():
    wrong = np.arange(400) % 4 == 0
    model = MLMRegressorCV().fit(X, Y + 5 * wrong, np.where(wrong, 1e-4, 1))
    assert rmse(model.predict(NEW_X), signal_of(NEW_X)) < 0.09


@pytest.mark.parametrize("size", [4, 120], ids=["small groups", "groups larger than a leaf"])
def test_groups_on_leaves(size):
    rng, n_groups = np.random.default_rng(0), max(320 // size, 6)
    A, y = (each.repeat(size, axis=0) for each in rows(n_groups, 0, noise=0.3))
    A, y = A + rng.normal(0, 1e-3, A.shape), y + rng.normal(0, 0.01, len(y))
    model = MLMRegressorCV().fit(A, y, groups=np.arange(len(y)) // size)
    new, new_y = rows(1000, 1, noise=0.3)
    true = rmse(model.predict(new), new_y)
    assert true / 2 < rmse(model.predict_loo(), y) < 2 * true


def test_many_copies_of_few_rows_are_those_rows_with_weights():
    copied = MLMRegressorCV().fit(X[:150].repeat(5, axis=0), Y[:150].repeat(5))
    weighted = MLMRegressorCV().fit(X[:150], Y[:150], np.full(150, 5))
    assert_allclose(copied.predict(QUERIES), weighted.predict(QUERIES), atol=1e-5)


@pytest.mark.parametrize("levels", [2, 5])
def test_discrete_inputs_get_their_cells_means(levels):
    """With two levels, a cell has more rows than a leaf, and no split can part them."""
    rng = np.random.default_rng(0)
    A = rng.integers(levels, size=(2000 if levels == 2 else 500, 2)).astype(float)
    y = A[:, 0] * A[:, 1] + rng.standard_normal(len(A))
    model = MLMRegressorCV().fit(A, y)
    assert rmse(model.predict(A), A[:, 0] * A[:, 1]) < 0.3  # of the noise
    assert rmse(model.predict_loo(), y) == pytest.approx(1, abs=0.1)


def test_threads_and_the_order_of_rows_change_nothing(monkeypatch):
    monkeypatch.setattr(leaves, "LEAF_ROWS", 320)  # smaller leaves are not worth threads
    serial, other = MLMRegressorCV(n_jobs=1).fit(X, Y), MLMRegressorCV(n_jobs=2)
    assert_allclose(other.fit(X[::-1], Y[::-1]).predict(NEW_X), serial.predict(NEW_X), atol=1e-6)
    assert_allclose(other.predict_loo()[::-1], serial.predict_loo(), atol=1e-6)


def test_a_cluster_gives_the_serial_answers_though_a_worker_is_killed(
    regressor, tmp_path, monkeypatch
):
    distributed = pytest.importorskip("distributed")
    once, parent, fit_leaf = tmp_path / "killed", os.getpid(), leaf_fit.fit_leaf

    def die_once_in_a_worker(leaf):
        if os.getpid() != parent and not once.exists():
            once.touch()
            os.kill(os.getpid(), 9)
        return fit_leaf(leaf)

    monkeypatch.setattr(leaf_fit, "fit_leaf", die_once_in_a_worker)
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster),
        parallel_config(backend="dask"),
    ):
        spread = MLMRegressorCV(n_jobs=1).fit(X, Y)
    assert once.exists()
    assert_allclose(spread.predict(NEW_X), regressor.predict(NEW_X), atol=1e-9)
    assert_allclose(spread.predict_loo(), regressor.predict_loo(), atol=1e-9)


@pytest.mark.parametrize("kind", [MLMRegressorCV, MLMClassifierCV])
def test_progress_is_shown_only_when_asked_for(kind, capsys):
    kind().fit(X[:120], Y[:120] > 0)
    assert capsys.readouterr() == ("", "")
    kind(verbose=True).fit(X[:120], Y[:120] > 0)
    said = capsys.readouterr()
    assert "100%" in said.err and "leaf" in said.err and not said.out


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("kind", [MLMRegressorCV, MLMClassifierCV])
def test_ctrl_c_leaves_the_model_as_it_was(kind, monkeypatch):
    model, calls, fit_leaf = kind(n_jobs=2).fit(X[:40, :2], Y[:40] > 0), [], leaf_fit.fit_leaf
    before = pickle.dumps(model), threadpool_info()

    def interrupted(leaf):
        calls.append(1)
        if len(calls) == 2:
            os.kill(os.getpid(), signal.SIGINT)
        return fit_leaf(leaf)

    monkeypatch.setattr(leaf_fit, "fit_leaf", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:300], Y[:300].round())
    assert len(calls) < 4  # of five leaves
    assert (pickle.dumps(model), threadpool_info()) == before


def answers(model):
    gappy = np.where(QUERIES < 0.1, np.nan, QUERIES)
    if isinstance(model, MLMClassifierCV):
        return np.r_[model.predict_proba(gappy)[:, 1], model.predict(QUERIES)]
    return np.r_[model.predict(gappy), model.predict_loo(), *model.predict_interval(QUERIES)]


@pytest.mark.parametrize("store", STORES)
def test_a_stored_classifier_answers_the_same(classifier, store, tmp_path):
    assert_allclose(answers(STORES[store](classifier, tmp_path / "model")), answers(classifier))


@pytest.mark.parametrize("store", STORES)
def test_a_stored_regressor_answers_the_same_before_and_after_an_interval(store, tmp_path):
    model = MLMRegressorCV().fit(X[:140], np.exp(Y[:140]))  # skewed, so it has a logarithm
    before = STORES[store](model, tmp_path / "before")
    expected = answers(model)
    after = STORES[store](model, tmp_path / "after")
    for loaded in before, after:
        assert_allclose(answers(loaded), expected, rtol=1e-7)


def test_a_users_distance_on_leaves():
    model = MLMRegressorCV(distance=lambda A, B: cdist(A, B, "cityblock")).fit(X, Y)
    assert rmse(model.predict(NEW_X), NEW_Y) < 0.15
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(QUERIES), model.predict(QUERIES))
