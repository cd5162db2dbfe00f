"""MLMClassifierCV against classes and labels whose true probabilities are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import expit, logit, softmax
from sklearn.exceptions import NotFittedError
from sklearn.metrics import label_ranking_loss, log_loss, recall_score

from mlm_numba import MLMClassifier, MLMClassifierCV


def classes(n, seed, n_classes=3, sharpness=2.0, bias=0.0):
    """Inputs, of which the last is irrelevant; classes; and their true probabilities."""
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((n, 3))
    odds = sharpness * np.c_[A[:, 0], np.sin(2 * A[:, 1]) + bias, -A[:, 0]]
    P = softmax(odds[:, :n_classes], axis=1)
    return A, (rng.random((n, 1)) > P.cumsum(axis=1)).sum(axis=1), P


def labels(n, seed):
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((n, 4))
    P = expit(3 * np.c_[A[:, 0], A[:, 1] - 1, A[:, 0] * A[:, 1], abs(A[:, 2]) - 1.5])
    return A, (rng.random(P.shape) < P).astype(int), P


def calibration_error(P, on):
    """The mean gap between probability and frequency, over ten bins."""
    bins = (P.ravel() * 10).astype(int)
    return abs(np.bincount(bins, (P - on).ravel())).sum() / P.size


X, Y, _ = classes(60, 0)
QUERIES = classes(30, 1)[0]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("sharpness", [0.7, 4])
def test_probabilities_are_calibrated(n_classes, sharpness):
    model = MLMClassifierCV().fit(*classes(400, 0, n_classes, sharpness)[:2])
    A, y, truth = classes(4000, 1, n_classes, sharpness)
    P = model.predict_proba(A)
    assert_allclose(P.sum(axis=1), 1)
    assert calibration_error(P, np.eye(n_classes)[y]) < 0.05
    assert log_loss(y, P) < log_loss(y, truth) + 0.08
    assert model.feature_importances_.argmin() == 2


def test_classes_of_pure_noise_get_modest_probabilities():
    rng, losses = np.random.default_rng(0), []
    for _ in range(6):
        A, y = rng.random((580, 10)), rng.integers(2, size=580)
        losses.append(log_loss(y[80:], MLMClassifierCV().fit(A[:80], y[:80]).predict_proba(A[80:])))
    assert np.mean(losses) < 1.15 * np.log(2)


def test_classes_that_are_well_apart_are_sure_but_not_certain():
    A = X + 20 * Y[:, None]
    P = MLMClassifierCV().fit(A, Y).predict_proba(np.vstack([A + 0.1, 1e3 * QUERIES]))
    assert (P[np.arange(60), Y] > 0.9).all()
    assert (P > 0).all()


def test_with_groups_probabilities_hold_for_new_groups():
    A, y = (each.repeat(4, axis=0) for each in classes(60, 0, sharpness=1)[:2])
    A += np.random.default_rng(0).normal(0, 0.01, A.shape)
    new, new_y, truth = classes(2000, 1, sharpness=1)
    grouped, ungrouped = (
        log_loss(new_y, MLMClassifierCV().fit(A, y, groups=groups).predict_proba(new))
        for groups in (np.arange(240) // 4, None)
    )
    assert grouped < log_loss(new_y, truth) + 0.2 < ungrouped


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_three_answers_agree(n_classes):
    model = MLMClassifierCV().fit(X, Y % n_classes)
    P, decision = model.predict_proba(QUERIES), model.decision_function(QUERIES)
    assert_array_equal(model.predict(QUERIES), P.argmax(axis=1))
    log_odds = np.c_[np.zeros(30), decision] if n_classes == 2 else decision
    assert_allclose(softmax(log_odds, axis=1), P)


@pytest.mark.parametrize("class_weight", [{0: 5, 2: 0.5}, {1: 0}, "balanced"], ids=str)
def test_class_weights_multiply_the_probabilities(class_weight):
    factors = (
        1 / np.bincount(Y)
        if class_weight == "balanced"
        else [class_weight.get(c, 1) for c in range(3)]
    )
    expected = MLMClassifierCV().fit(X, Y).predict_proba(QUERIES) * factors
    model = MLMClassifierCV(class_weight=class_weight).fit(X, Y)
    assert_allclose(
        model.predict_proba(QUERIES), expected / expected.sum(axis=1)[:, None], atol=1e-12
    )
    assert_array_equal(model.predict(QUERIES), expected.argmax(axis=1))


def test_balanced_weights_find_a_rare_class():
    (A, y, _), (new, new_y, _) = (classes(n, n, 2, 1, bias=-3) for n in (300, 3000))
    usual, balanced = (
        recall_score(new_y, MLMClassifierCV(class_weight=each).fit(A, y).predict(new))
        for each in (None, "balanced")
    )
    assert balanced > max(0.55, usual + 0.25)


@pytest.mark.parametrize("class_weight", [{0: -1}, {0: np.nan}, {9: 1}, "even"], ids=str)
def test_bad_class_weights_are_named(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        MLMClassifierCV(class_weight=class_weight).fit(X, Y)


def test_whole_weights_are_copies_and_a_class_of_weight_zero_is_gone():
    counts = np.random.default_rng(0).integers(4, size=60)
    weighted = MLMClassifierCV().fit(X, np.where(counts, Y, 7), counts)
    copied = MLMClassifierCV().fit(X.repeat(counts, axis=0), Y.repeat(counts))
    assert_array_equal(weighted.classes_, [0, 1, 2])
    assert_allclose(weighted.predict_proba(QUERIES), copied.predict_proba(QUERIES), atol=1e-5)


def test_a_fit_depends_on_neither_threads_nor_the_order_of_rows():
    A, y, _ = classes(200, 0)
    expected = MLMClassifierCV(n_jobs=1).fit(A, y).predict_proba(QUERIES)
    reverse = MLMClassifierCV(n_jobs=2).fit(A[::-1], y[::-1])
    assert_allclose(reverse.predict_proba(QUERIES), expected, atol=1e-6)


def test_labels_are_calibrated_and_ranked_better_than_by_the_published_model():
    (A, B, _), (new, new_labels, truth) = labels(300, 0), labels(1000, 1)
    model = MLMClassifierCV().fit(A, B)
    P, predicted = model.predict_proba(new), model.predict(new)
    assert calibration_error(P, new_labels) < 0.04
    assert abs(P - truth).mean() < 0.1
    published = MLMClassifier().fit(A, B).decision_function(new)
    assert label_ranking_loss(new_labels, P) < label_ranking_loss(new_labels, published)
    assert predicted.mean() == pytest.approx(B.mean(), abs=0.03)
    decision = model.decision_function(new)
    assert_array_equal(predicted, decision > 0)
    assert (logit(P) - decision).std() < 1e-3  # one cut for all


@pytest.mark.parametrize("form", [csr_array, pd.DataFrame, np.ndarray.tolist, np.bool_])
def test_a_label_matrix_in_any_form(form):
    A, B, _ = labels(40, 0)
    predicted = MLMClassifierCV().fit(A, form(B)).predict(A + 0.1)
    assert_array_equal(predicted, MLMClassifierCV().fit(A, B).predict(A + 0.1))
    assert (predicted.dtype == bool) == (form is np.bool_)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("others", [0, 4])
def test_labels_that_are_never_or_always_on(others):
    (A, B, _), new = labels(80, 0), labels(200, 1)[0]
    model = MLMClassifierCV().fit(A, np.c_[np.zeros(80, int), np.ones(80, int), B[:, :others]])
    assert_array_equal(model.predict(new)[:, :2], np.tile([0, 1], (200, 1)))
    assert_allclose(model.predict_proba(new)[:, :2], np.tile([0, 1], (200, 1)), atol=0.1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, 1])
def test_a_matrix_of_one_value(value):
    model = MLMClassifierCV().fit(X, np.full((60, 3), value))
    assert_array_equal(model.predict(QUERIES), np.full((30, 3), value))
    assert_allclose(model.predict_proba(QUERIES), value, atol=0.05)


def test_bad_label_matrices_are_named():
    with pytest.raises(ValueError, match="only 0 and 1"):
        MLMClassifierCV().fit(X, np.c_[Y, Y])
    with pytest.raises(ValueError, match="class_weight is for one class per row"):
        MLMClassifierCV(class_weight="balanced").fit(X, np.eye(3)[Y])


@pytest.mark.filterwarnings("error")
def test_a_class_of_one_row():
    A, y = np.vstack([X + 8 * Y[:, None], [-8, 20, 0]]), np.r_[Y, 3]
    model = MLMClassifierCV().fit(A, y)
    assert_array_equal(model.predict(A), y)
    assert (model.predict_proba(A[:-1])[:, 3] < 0.1).all()


@pytest.mark.filterwarnings("error")
def test_one_class_only():
    model = MLMClassifierCV().fit(X, ["cat"] * 60)
    assert_array_equal(model.predict(QUERIES), ["cat"] * 30)
    assert_array_equal(model.predict_proba(QUERIES), np.ones((30, 1)))


@pytest.mark.filterwarnings("error")
def test_two_rows():
    model = MLMClassifierCV().fit([[0], [1]], ["no", "yes"])
    assert_array_equal(model.predict([[-1], [0.4], [0.6], [2]]), ["no", "no", "yes", "yes"])
    assert_allclose(model.predict_proba([[0.5]]), 0.5)


@pytest.mark.filterwarnings("error")
def test_constant_inputs_give_the_classes_shares():
    model = MLMClassifierCV().fit(np.ones((100, 2)), np.arange(100) < 30)
    assert_allclose(model.predict_proba(np.ones((1, 2))), [[0.7, 0.3]], atol=0.05)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_text_labels_are_sorted_and_change_nothing_else(dtype):
    names = np.array(["pear", "apple", "fig"])
    model = MLMClassifierCV().fit(X, pd.Series(names[Y], dtype=dtype))
    numbered = MLMClassifierCV().fit(X, np.array([2, 0, 1])[Y])
    assert list(model.classes_) == ["apple", "fig", "pear"]
    assert_array_equal(model.predict_proba(QUERIES), numbered.predict_proba(QUERIES))
    assert_array_equal(model.predict(QUERIES), np.sort(names)[numbered.predict(QUERIES)])


def test_a_data_frame_with_text_and_gaps():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": rng.random(400),
            "town": rng.choice(["Ayr", "Ely", "Rye"], 400),
            "noise": rng.random(400),
        }
    )
    y = (frame["size"] > 0.5) ^ (frame["town"] == "Ely")
    frame.loc[::20, "size"] = np.nan
    model = MLMClassifierCV().fit(frame[:150], y[:150])
    assert list(model.feature_names_in_) == list(frame)
    assert model.score(frame[150:], y[150:]) > 0.9
    assert model.feature_importances_.argmin() == 2
    unknown = model.predict_proba(frame[150:].assign(size=np.nan))
    assert abs(unknown - 0.5).mean() < 0.3


def test_other_mistakes_are_named():
    with pytest.raises(NotFittedError):
        MLMClassifierCV().predict_proba(X)
    with pytest.raises(ValueError, match="continuous"):
        MLMClassifierCV().fit(X, X[:, 0])
    with pytest.raises(ValueError, match="missing labels"):
        MLMClassifierCV().fit(X[:3], np.array(["a", None, "b"]))


def two_noisy_classes(n, seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(n, 6))
    return A, 1 * (np.sin(2 * A[:, 0]) + A[:, 3] + 0.3 * rng.normal(size=n) > 0)


def test_a_rare_class_gets_the_input_that_only_it_needs():
    (A, y), (queries, new) = two_noisy_classes(1400, 0), two_noisy_classes(500, 1)
    y[:6], A[:6, 4] = 2, A[:6, 4] + 6
    model = MLMClassifierCV().fit(A, y)
    assert model.score(queries, new) > 0.88
    assert (model.predict(queries + 6 * np.eye(6)[4]) == 2).mean() > 0.75


def test_balanced_weights_do_not_hand_the_table_to_a_class_of_one_row():
    (A, y), new = two_noisy_classes(600, 0), two_noisy_classes(500, 1)
    y[0] = 2
    assert MLMClassifierCV(class_weight="balanced").fit(A, y).score(*new) > 0.7


def test_a_missing_label_is_named():
    with pytest.raises(ValueError, match="missing labels.*row 1 has None"):
        MLMClassifierCV().fit([[0], [1], [2]], ["a", None, "b"])
