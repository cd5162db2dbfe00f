"""Prediction intervals against new rows whose noise is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.exceptions import NotFittedError

from mlm_numba import MLMRegressorCV


def signal(A):
    return np.sin(4 * A[:, 0]) + A[:, 1]


def rows(n, seed, noise=lambda A: 0.2, width=3):
    rng = np.random.default_rng(seed)
    A = rng.random((n, width))
    return A, signal(A) + noise(A) * rng.standard_normal(n)


def growing(A):
    return 0.03 + 0.5 * A[:, 2] ** 2


def covered(model, A, y, coverage=0.9):
    low, high = model.predict_interval(A, coverage)
    return ((low <= y) & (y <= high)).mean(axis=0)


def widths(model, A, coverage=0.9):
    low, high = model.predict_interval(A, coverage)
    return high - low


X, Y = rows(60, 0)
NEW_X, NEW_Y = rows(2000, 100)


@pytest.fixture(scope="module")
def even():
    return MLMRegressorCV().fit(*rows(400, 0))


@pytest.mark.parametrize(("coverage", "slack"), [(0.5, 0.08), (0.9, 0.05), (0.99, 0.02)])
def test_intervals_hold_their_share_and_are_as_wide_as_the_noise(even, coverage, slack):
    assert covered(even, NEW_X, NEW_Y, coverage) == pytest.approx(coverage, abs=slack)
    ideal = 2 * 0.2 * norm.ppf((1 + coverage) / 2)
    assert 0.85 < widths(even, NEW_X, coverage).mean() / ideal < 1.35


def test_small_tables_are_covered_though_tuning_saw_their_errors():
    new = rows(500, 100, width=8)
    found = [covered(MLMRegressorCV().fit(*rows(50, seed, width=8)), *new) for seed in range(8)]
    assert 0.85 < np.mean(found) < 0.96


def test_intervals_are_narrow_where_the_noise_is_small():
    model = MLMRegressorCV().fit(*rows(400, 0, growing))
    A, y = rows(3000, 100, growing)
    quiet, loud = A[:, 2] < 0.3, A[:, 2] > 0.7
    assert widths(model, A[loud]).mean() > 3 * widths(model, A[quiet]).mean()
    assert covered(model, A[quiet], y[quiet]) > 0.8 and covered(model, A[loud], y[loud]) > 0.8


def test_intervals_widen_far_from_the_data(even):
    found = [np.median(widths(even, NEW_X[:100] + [shift, 0, 0])) for shift in (0, 1, 3, 30)]
    assert (np.diff(found) > 0).all() and found[2] > 3 * found[0]
    outside = NEW_X[:300] + [1, 0, 0]
    assert covered(even, outside, signal(outside)) > 0.7


def test_intervals_widen_in_a_hole_in_the_data():
    A, y = rows(300, 0, lambda A: 0.02)
    kept = abs(A[:, 0] - 0.5) > 0.25
    model = MLMRegressorCV().fit(A[kept], y[kept])
    inside, among = (np.c_[np.full(100, at), NEW_X[:100, 1:]] for at in (0.5, 0.12))
    assert widths(model, inside).mean() > 1.5 * widths(model, among).mean()


def test_intervals_are_nested_around_the_prediction(even):
    A = np.vstack([NEW_X[:50], NEW_X[:50] + 2])
    coverages = 1e-4, 0.1, 0.5, 0.9, 0.99, 0.999, 1 - 1e-9  # the last ones exceed what was seen
    low, high = np.stack([even.predict_interval(A, each) for each in coverages], axis=1)
    assert np.isfinite([low, high]).all()
    assert (np.diff([*low[::-1], even.predict(A), *high], axis=0) > 0).all()
    assert_array_equal(even.predict_interval(A), (low[3], high[3]))


def test_a_rows_interval_does_not_depend_on_the_other_queries(even):
    together = np.array(even.predict_interval(NEW_X[:300]))
    assert_allclose(even.predict_interval(NEW_X[299:300]), together[:, 299:], atol=1e-8)


@pytest.mark.parametrize("y", [Y, Y[:, None], np.c_[Y, X[:, 2]]], ids=["1-D", "a column", "two"])
def test_ends_are_shaped_like_predictions(y):
    model = MLMRegressorCV().fit(X, y)
    for n in 1, 7:
        low, high = model.predict_interval(NEW_X[:n])
        assert low.shape == high.shape == model.predict(NEW_X[:n]).shape


@pytest.mark.parametrize("scale", ["auto", None])
def test_intervals_are_in_the_targets_units(scale):
    ends, other = (
        np.array(MLMRegressorCV(scale=scale).fit(X, y).predict_interval(NEW_X[:20]))
        for y in (Y, 1e4 * Y + 5)
    )
    assert_allclose((other - 5) / 1e4, ends, atol=1e-5)


def test_the_solver_does_not_move_the_intervals():
    model = MLMRegressorCV().fit(X, Y)
    expected = model.predict_interval(NEW_X[:20])
    assert_array_equal(MLMRegressorCV(solver="lm").fit(X, Y).predict_interval(NEW_X[:20]), expected)


def test_a_refit_forgets_the_old_intervals():
    model = MLMRegressorCV().fit(X, Y)
    before = widths(model, NEW_X[:20])
    assert_allclose(widths(model.fit(X, 10 * Y), NEW_X[:20]), 10 * before, rtol=1e-4)


@pytest.mark.parametrize(
    "settings", [{"n_references": 40}, {"exponent": 1}, {"distance": "euclidean"}], ids=str
)
def test_other_settings_are_covered(settings):
    assert 0.83 < covered(MLMRegressorCV(**settings).fit(*rows(200, 1)), NEW_X, NEW_Y) < 0.97


def test_with_groups_intervals_hold_for_new_groups():
    def visits(n_groups, seed):
        rng = np.random.default_rng(seed)
        A, y = (each.repeat(4, axis=0) for each in rows(n_groups, seed))
        return A + rng.normal(0, 1e-3, A.shape), y + rng.normal(0, 0.01, len(y))

    A, y = visits(60, 0)
    grouped = MLMRegressorCV().fit(A, y, groups=np.arange(240) // 4)
    assert 0.8 < covered(grouped, NEW_X, NEW_Y) < 0.98
    near = A[::4] + 0.02  # new groups, but not far from the old ones
    assert widths(grouped, near).mean() == pytest.approx(2 * 0.2 * 1.645, rel=0.4)


def test_repeats_do_not_narrow_the_intervals():
    A = rows(100, 0)[0].repeat(5, axis=0)
    y = signal(A) + 0.2 * np.random.default_rng(1).standard_normal(500)
    assert 0.82 < covered(MLMRegressorCV().fit(A, y), NEW_X, NEW_Y) < 0.97


def test_rows_of_little_weight_hardly_widen_the_intervals():
    trusted = np.arange(300) % 3 > 0
    A, y = rows(300, 0, lambda A: np.where(trusted, 0.2, 2))
    model = MLMRegressorCV().fit(A, y, np.where(trusted, 1, 1e-4))
    assert 0.83 < covered(model, NEW_X, NEW_Y) < 0.97


def test_whole_weights_are_copies_and_zero_is_none():
    counts = np.random.default_rng(0).integers(4, size=len(X))
    weighted = MLMRegressorCV().fit(X, np.where(counts, Y, 1e9), counts)
    copied = MLMRegressorCV().fit(X.repeat(counts, axis=0), Y.repeat(counts))
    assert_allclose(*(each.predict_interval(NEW_X[:20]) for each in (weighted, copied)), atol=1e-5)


@pytest.mark.parametrize("missing", [0.02, 0.5], ids=["few", "many"])
def test_each_target_with_gaps_has_its_own_width(missing):
    (A, y), rng = rows(250, 0), np.random.default_rng(1)
    B, new = (
        np.c_[v, 100 * a[:, 2] + rng.standard_normal(len(v))] for a, v in ((A, y), (NEW_X, NEW_Y))
    )
    B[rng.random(250) < missing, 1] = np.nan
    model = MLMRegressorCV().fit(A, B)
    assert_allclose(covered(model, NEW_X, new), 0.9, atol=0.07)
    assert (widths(model, NEW_X).mean(axis=0) < 1.5 * 2 * 1.645 * np.array([0.2, 1])).all()


@pytest.mark.parametrize("in_training", [True, False])
def test_a_query_that_lacks_an_important_input_gets_a_wider_interval(in_training):
    A, y = rows(250, 0, lambda A: 0.05)
    if in_training:
        A[::5, 0] = np.nan
    model, (new, new_y) = MLMRegressorCV().fit(A, y), rows(500, 100, lambda A: 0.05)
    gappy = new * [np.nan, 1, 1]
    assert widths(model, gappy).mean() > 2 * widths(model, new).mean()
    assert covered(model, gappy, new_y) > 0.75


def test_a_data_frame_with_text():
    def frame(A):
        return pd.DataFrame(
            {"a": A[:, 0], "b": A[:, 1], "kind": np.where(A[:, 2] > 0.5, "loud", "quiet")}
        )

    A, y = rows(200, 0, lambda A: np.where(A[:, 2] > 0.5, 0.5, 0.05))
    model, new = MLMRegressorCV().fit(frame(A), y), frame(NEW_X[:200])
    found = pd.Series(widths(model, new)).groupby(new["kind"]).mean()
    assert found["loud"] > 3 * found["quiet"]


@pytest.mark.filterwarnings("error")
def test_a_constant_target_has_an_interval_of_no_width():
    assert_allclose(MLMRegressorCV().fit(X, np.full(60, 7.0)).predict_interval(NEW_X[:5]), 7)


@pytest.mark.parametrize("coverage", [0, 1, 90, -0.1, np.nan, "0.9", None, [0.5, 0.9]], ids=repr)
def test_a_bad_coverage_is_named(even, coverage):
    with pytest.raises(ValueError, match="coverage must be"):
        even.predict_interval(X, coverage)


def test_other_mistakes_are_named(even):
    with pytest.raises(NotFittedError):
        MLMRegressorCV().predict_interval(X)
    with pytest.raises(ValueError, match="3 features"):
        even.predict_interval(X[:, :2])
    for A in X[:2], np.ones((20, 3)):
        with pytest.raises(ValueError, match="at least three different rows"):
            MLMRegressorCV().fit(A, Y[: len(A)]).predict_interval(X)


@pytest.mark.parametrize("far", [1e20, 1e150, 1e300])
def test_an_absurd_query_gets_finite_ends_or_an_error(far):
    model = MLMRegressorCV(scale="minmax").fit(X, Y)
    try:
        low, high = model.predict_interval([[far, 0, 0]])
    except ValueError as error:
        assert "so far from the training rows" in str(error)
    else:
        assert -np.inf < low < high < np.inf


def six_inputs(n, seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(n, 6))
    return A, np.sin(2 * A[:, 0]) + A[:, 1] * A[:, 2] / 2 + A[:, 3] + 0.3 * rng.normal(size=n)


def share_and_width(model, A, y):
    lower, upper = model.predict_interval(A)
    return ((lower <= y) & (y <= upper)).mean(), np.median(upper - lower)


@pytest.mark.parametrize("training_gaps", [0, 0.2])
def test_a_gap_widens_an_interval_by_what_its_input_could_change(training_gaps):
    (A, y), (queries, new) = six_inputs(400, 0), six_inputs(500, 1)
    A[np.random.default_rng(0).random(A.shape) < training_gaps] = np.nan
    model = MLMRegressorCV().fit(A, y)
    needed, idle = (np.where(np.arange(6) == column, np.nan, queries) for column in (3, 5))
    assert 0.8 < share_and_width(model, needed, new)[0] < 0.97
    assert share_and_width(model, idle, new)[1] < 1.3 * share_and_width(model, queries, new)[1]


def test_a_missing_category_gets_an_interval_around_its_levels():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(300), "town": rng.choice(list("abc"), 300)})
    y = table["x"] + table["town"].map({"a": 0, "b": 2, "c": 4}) + rng.normal(0, 0.1, 300)
    model = MLMRegressorCV().fit(table, y)
    (lower,), (upper,) = model.predict_interval(pd.DataFrame({"x": [0.5], "town": ["new"]}))
    assert -1.5 < lower < 0.5 and 4.5 < upper < 6.5


@pytest.mark.parametrize("weight", [1e3, 1e6])
def test_one_heavy_row_is_still_one_observation(weight):
    (A, y), new = six_inputs(400, 0), six_inputs(500, 1)
    usual, heavy = (MLMRegressorCV().fit(A, y, np.r_[w, np.ones(399)]) for w in (1, weight))
    assert share_and_width(heavy, *new)[1] < 1.5 * share_and_width(usual, *new)[1]
    assert heavy.score(*new) > usual.score(*new) - 0.02
