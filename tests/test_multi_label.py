"""The multi-label MLM, against a version that refits for every row that it leaves out."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import plain
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.metrics import f1_score, label_ranking_loss
from sklearn.model_selection import cross_val_score

from mlm_numba import MLMClassifier
from mlm_numba.datasets import load_dataset
from mlm_numba.readouts import multi_label
from mlm_numba.readouts.multi_label import POWERS, find_cut, ranking_loss

X, Y, QUERIES = plain.regression(N=60, L=5)
X[55:] = X[:5]
LABELS = (np.median(Y, axis=0) + 0.1 < Y + np.random.default_rng(0).normal(0, 0.3, Y.shape)) * 1


def plain_margins(X, chosen, alpha):
    def distances(rows, queries):
        R = X[chosen[rows[chosen]]]
        w = plain.weights(cdist(X[rows], R), cdist(queries, R), alpha)
        return w @ cdist(LABELS[rows], LABELS[chosen])

    def scores(delta, power):
        weights = (abs(delta) / abs(delta).min(axis=1, keepdims=True)) ** -power
        return weights @ LABELS[chosen] / weights.sum(axis=1, keepdims=True)

    left_out = np.vstack([distances((x != X).any(axis=1), [x]) for x in X])
    losses = [label_ranking_loss(LABELS, scores(left_out, power)) for power in POWERS]
    power = POWERS[np.round(losses, 12).argmin()]
    descending = np.sort(scores(left_out, power), axis=None)[::-1]
    cut = descending[LABELS.sum() - 1 : LABELS.sum() + 1].mean()
    return power, scores(distances(np.ones(len(X), bool), QUERIES), power) - cut


@pytest.mark.parametrize(("n_references", "alpha"), [(1.0, 0), (1.0, 0.1), (57, 0), (20, 0)])
def test_it_equals_the_plain_version(n_references, alpha):
    model = MLMClassifier(n_references, alpha=alpha, scale=None).fit(X, LABELS)
    power, margins = plain_margins(X, model.reference_indices_, alpha)
    assert model.power_ == power
    assert_allclose(model.decision_function(QUERIES), margins, atol=1e-6)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(QUERIES), margins > 0)


def test_references_that_lie_close_together():
    crowded, chosen = X.copy(), np.arange(10, 40)
    crowded[11] = X[10] + 1e-7
    model = MLMClassifier(selector=chosen, scale=None).fit(crowded, LABELS)
    assert_allclose(
        model.decision_function(QUERIES), plain_margins(crowded, chosen, 0)[1], atol=1e-4
    )


@pytest.mark.parametrize(("n_references", "alpha"), [("auto", 0), ("auto", 0.1), (20, 0)])
def test_whole_weights_are_copies(n_references, alpha):
    counts = np.random.default_rng(0).integers(4, size=len(X))
    model = MLMClassifier(n_references, "maximin", alpha=alpha)
    copied = clone(model).fit(X.repeat(counts, axis=0), LABELS.repeat(counts, axis=0))
    margins = model.fit(X, LABELS, counts).decision_function(QUERIES)
    assert_allclose(margins, copied.decision_function(QUERIES), atol=1e-6)


@pytest.mark.parametrize(
    "form",
    [csr_array, pd.DataFrame, np.ndarray.tolist, np.bool_, lambda y: pd.DataFrame(y, dtype="Int8")],
)
def test_the_forms_of_a_label_matrix(form):
    expected = MLMClassifier().fit(X, LABELS[:, :2]).decision_function(QUERIES)
    model = MLMClassifier().fit(X, form(LABELS[:, :2]))
    assert_array_equal(model.decision_function(QUERIES), expected)
    assert_array_equal(model.predict(QUERIES), expected > 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("alpha", [0, 1e-6])
@pytest.mark.parametrize(
    "labels",
    [[[1, 0]], [[0, 0]], [[1, 1]], [[1, 0], [0, 1]], [[1, 1, 0], [1, 0, 0]], [[0, 0]] * 5],
)
def test_a_few_rows_get_their_own_labels_back(labels, alpha):
    rows = X[: len(labels)]
    assert_array_equal(MLMClassifier(alpha=alpha).fit(rows, labels).predict(rows), labels)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_references", [1.0, 100])
def test_gaps_a_label_that_is_never_on_and_a_sample_of_the_rows(n_references, monkeypatch):
    monkeypatch.setattr(multi_label, "TUNING_ROWS", 200)
    A, B, _ = plain.regression(N=600, L=4)
    A[np.random.default_rng(0).random(A.shape) < 0.1] = np.nan
    labels = np.c_[np.median(B, axis=0) < B, np.zeros(600, bool)]
    predicted = MLMClassifier(n_references).fit(A[:400], labels[:400]).predict(A[400:])
    assert not predicted[:, -1].any()
    assert f1_score(labels[400:], predicted, average="micro") > 0.8


def test_the_model_grows_with_the_label_sets_and_not_with_the_rows_squared():
    A, B, _ = plain.regression(N=1000)
    assert len(pickle.dumps(MLMClassifier().fit(A, B > 0))) < 8 * 1000 * 25


def test_scores_far_below_the_cut_keep_their_order():
    readout = MLMClassifier().fit(X, LABELS)._readout
    readout = replace(readout, label_sets=np.eye(4), votes=np.ones(4), power=256.0, cut=0.5)
    assert list(readout._margins(np.array([[3, 1, 2, 4.0]]))[0].argsort()) == [3, 0, 2, 1]


def test_the_loss_and_the_cut():
    rng = np.random.default_rng(0)
    labels, tied, weights = rng.random((50, 3)) < 0.5, rng.integers(3, size=(50, 3)), rng.random(50)
    expected = label_ranking_loss(labels, tied, sample_weight=weights)
    assert ranking_loss(labels, tied, weights) == pytest.approx(expected)
    scores = rng.standard_normal((50, 3))
    for share in 0, 0.1, 1:
        assert (scores > find_cut(scores, share)).mean() == share


@pytest.mark.parametrize(
    ("labels", "settings", "cause"),
    [
        (2 * LABELS, {}, "only 0 and 1, but has 2"),
        (np.where(LABELS, np.nan, 0), {}, "but has nan"),
        (LABELS.astype(str), {}, "only 0 and 1"),
        (pd.DataFrame(LABELS, dtype="Int8").replace(1, pd.NA), {}, "missing labels|but has nan"),
        (LABELS, {"class_weight": "balanced"}, "class_weight is for one class"),
    ],
)
def test_bad_labels_are_named(labels, settings, cause):
    with pytest.raises(ValueError, match=cause):
        MLMClassifier(**settings).fit(X, labels)


def test_a_refit_on_classes_forgets_the_matrix():
    model = MLMClassifier().fit(X, LABELS).fit(X, LABELS[:, 0])
    assert model.predict(QUERIES).shape == (15,) and not hasattr(model, "power_")


@pytest.mark.parametrize("width", [2, 5])
def test_scorers_take_the_margins(width):
    assert (
        cross_val_score(MLMClassifier(), X, LABELS[:, :width], scoring="roc_auc", cv=2).min() > 0.5
    )


def test_emotions(data_dir):
    train, test = (
        load_dataset(data_dir / "multilabel" / f"emotions-{part}.arff", n_targets=6)
        for part in ("train", "test")
    )
    margins = MLMClassifier().fit(train.X, train.Y).decision_function(test.X)
    assert label_ranking_loss(test.Y, margins) < 0.16
    assert f1_score(test.Y, margins > 0, average="micro") > 0.68
