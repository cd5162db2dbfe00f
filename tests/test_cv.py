"""MLMRegressorCV against the plain smoothing system and real refits."""

import numpy as np
import plain
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_friedman1
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from mlm_numba import MLMRegressor, MLMRegressorCV, tuning

X, Y, QUERIES = plain.regression(N=40)
FIXED = {"smoothing": 0.05, "input_weights": [1, 2, 0.5, 1], "scale": None}


def smoothed_weights(D, d, smoothing):
    n = len(D)
    system = np.block([[D - smoothing * np.eye(n), np.ones((n, 1))], [np.ones(n), 0]])
    return np.linalg.solve(system, np.vstack([d.T, np.ones(len(d))]))[:-1].T


@pytest.mark.parametrize("exponent", [0.5, 1, 1.75])
def test_predictions_equal_the_bordered_system(exponent):
    repeated, w = np.vstack([X[:35], X[:5]]), FIXED["input_weights"]
    D, d = (cdist(A * w, repeated * w) ** exponent for A in (repeated, QUERIES))
    expected = plain.per_target(smoothed_weights(D, d, 0.05), Y, np.arange(40))
    model = MLMRegressorCV(exponent=exponent, **FIXED).fit(repeated, Y)
    assert_allclose(model.predict(QUERIES), expected, atol=1e-9)


@pytest.mark.parametrize("n_references", [4, 30])
def test_fewer_references_keep_the_roughness_penalty(n_references):
    model = MLMRegressorCV(n_references, smoothing=0.05, input_weights=None, exponent=1, scale=None)
    chosen = model.fit(X, Y).reference_indices_
    R, sum_to_zero = X[chosen], np.diff(np.eye(n_references))
    F, f = (np.c_[cdist(A, R) @ sum_to_zero, np.ones(len(A))] for A in (X, QUERIES))
    roughness = np.pad(-sum_to_zero.T @ cdist(R, R) @ sum_to_zero, (0, 1))
    w = f @ np.linalg.solve(F.T @ F + 0.05 * roughness, F.T)
    assert_allclose(model.predict(QUERIES), plain.per_target(w, Y, chosen), atol=1e-8)


@pytest.mark.parametrize("solver", ["cubic", "exact", "lm"])
def test_leave_one_out_predictions_equal_real_refits(solver):
    model = MLMRegressorCV(solver=solver, exponent=1.5, **FIXED)
    refits = cross_val_predict(model, X, Y, cv=LeaveOneOut())
    assert_allclose(model.fit(X, Y).predict_loo(), refits, atol=1e-8)


def test_leave_one_out_errors_equal_real_refits():
    D, errors = cdist(X, X), []
    for smoothing in 1e-3, 0.1, 10:
        others = [np.delete(np.arange(40), i) for i in range(40)]
        refits = [
            smoothed_weights(D[o][:, o], D[[i]][:, o], smoothing)[0] @ Y[o]
            for i, o in enumerate(others)
        ]
        errors.append(((refits - Y) ** 2).mean(axis=0))
    assert_allclose(
        tuning.leave_one_out_errors(D, Y, np.ones(40), np.array([1e-3, 0.1, 10])), errors
    )


def test_importances_are_the_models_gradients():
    model = MLMRegressorCV(smoothing=0.05, input_weights=None, exponent=1, scale=None).fit(X, Y)

    def linear(A):
        return smoothed_weights(cdist(X, X), cdist(A, X), 0.05) @ Y

    slopes = [np.linalg.norm(linear(X + h) - linear(X - h)) for h in 1e-6 * np.eye(4)] * X.std(
        axis=0
    )
    assert_allclose(model.feature_importances_, slopes / slopes.sum(), rtol=1e-5)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_irrelevant_inputs_are_played_down(missing):
    A, y = make_friedman1(600, 15, noise=1, random_state=0)
    A[np.random.default_rng(0).random(A.shape) < missing] = np.nan
    tuned, published = (kind().fit(A[:400], y[:400]) for kind in (MLMRegressorCV, MLMRegressor))
    assert set(np.argsort(tuned.feature_importances_)[-5:]) == set(range(5))
    assert 1 - tuned.score(A[400:], y[400:]) < 0.8 * (1 - published.score(A[400:], y[400:]))


def test_weights_are_not_learnt_from_noise():
    rng = np.random.default_rng(0)
    models = [MLMRegressorCV().fit(rng.random((50, 20)), rng.random(50)) for _ in range(20)]
    assert sum((model.input_weights_ != 1).any() for model in models) <= 3


def test_noisier_targets_get_more_smoothing():
    rng = np.random.default_rng(0)
    A = rng.random((300, 2))
    model = MLMRegressorCV(exponent=1)
    found = [
        model.fit(A, A[:, 0] ** 2 + s * rng.standard_normal(300)).smoothing_ for s in (0, 0.1, 1)
    ]
    assert found[0] < found[1] < found[2]


def test_the_chosen_values_give_the_same_model_again(monkeypatch):
    monkeypatch.setattr("mlm_numba.tuning.TUNING_ROWS", 100)
    A, y = make_friedman1(200, random_state=0)
    A[::7, 0] = np.nan
    first = MLMRegressorCV().fit(A[:150], y[:150])
    chosen = {
        name: getattr(first, f"{name}_") for name in ("smoothing", "input_weights", "exponent")
    }
    assert (first.input_weights_ != 1).any()
    assert_allclose(
        MLMRegressorCV(**chosen).fit(A[:150], y[:150]).predict(A), first.predict(A), 1e-7
    )


def test_leave_one_out_keeps_the_users_rows():
    gappy = Y.copy()
    gappy[3], gappy[5, 0] = np.nan, np.nan
    with pytest.warns(UserWarning, match="1 row has no target"):
        model = MLMRegressorCV().fit(X, gappy)
    assert_array_equal(np.isnan(model.predict_loo()), np.isnan(gappy))
    with pytest.raises(ValueError, match="n_references=1.0"):
        MLMRegressorCV(10).fit(X, Y).predict_loo()


@pytest.mark.parametrize("bad", [{"smoothing": 0}, {"exponent": 2}, {"input_weights": [1, 1]}])
def test_bad_settings(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        MLMRegressorCV(**bad).fit(X, Y)


def rmse(model, A, B):
    return np.sqrt(((model.predict(A) - B) ** 2).mean(axis=0))


@pytest.mark.parametrize("neighbour", ["noisy", "mostly missing"])
def test_no_target_suffers_for_another(neighbour):
    rng = np.random.default_rng(0)
    A = rng.random((800, 3))
    B = np.c_[np.sin(6 * A[:, 0]), A[:, 1], rng.integers(2, size=800)]
    seen = B[:400, : 2 + (neighbour == "noisy")].copy()
    seen[40:, 1] = seen[40:, 1] if neighbour == "noisy" else np.nan
    tuned, published = (kind().fit(A[:400], seen) for kind in (MLMRegressorCV, MLMRegressor))
    truth = B[400:, : seen.shape[1]]
    assert (rmse(tuned, A[400:], truth) < rmse(published, A[400:], truth)).all()
    assert (tuned.target_smoothing_[:2] < 0.01).all()


def test_a_rare_flag_survives_the_subsample(monkeypatch):
    monkeypatch.setattr("mlm_numba.tuning.TUNING_ROWS", 100)
    A = np.random.default_rng(0).random((1000, 4))
    A[:, 3] = np.arange(1000) < 3
    model = MLMRegressorCV().fit(A, np.sin(6 * A[:, 0]) + 5 * A[:, 3])
    A[:, 3] = 1
    assert rmse(model, A, np.sin(6 * A[:, 0]) + 5) < 2
