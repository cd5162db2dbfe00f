"""MLMRegressorCV against the plain smoothing system and real refits."""

import pickle

import numpy as np
import pandas as pd
import plain
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from sklearn.model_selection import GroupKFold, LeaveOneOut, cross_val_predict, cross_validate

from mlm_numba import MLMClassifierCV, MLMRegressor, MLMRegressorCV, compare

X, Y, QUERIES = plain.regression(N=40)
INPUT_WEIGHTS = np.array([1, 2, 0.5, 1])
FIXED = {"smoothing": 0.05, "input_weights": INPUT_WEIGHTS, "exponent": 1.5, "scale": None}
REPEATED = np.vstack([X[:35], X[:5]])  # with other targets
WEIGHTS = np.random.default_rng(1).uniform(0.1, 3, 40)
GROUPS = np.random.default_rng(2).integers(9, size=40)
FEW_GAPS, MANY_GAPS = Y.copy(), Y.copy()
FEW_GAPS[[12, 21], 0] = FEW_GAPS[33, 1] = MANY_GAPS[::2, 1] = np.nan
CASES = {
    "plain": {},
    "weights": {"sample_weight": WEIGHTS},
    "repeats": {"X": REPEATED},
    "weighted repeats": {"X": REPEATED, "sample_weight": WEIGHTS},
    "groups": {"groups": GROUPS},
    "few gaps": {"y": FEW_GAPS},
    "many gaps": {"y": MANY_GAPS},
    "weights, groups and few gaps": {"y": FEW_GAPS, "sample_weight": WEIGHTS, "groups": GROUPS},
    "weights, groups and many gaps": {"y": MANY_GAPS, "sample_weight": WEIGHTS, "groups": GROUPS},
}


def smoothed_weights(D, d, smoothing):
    """`smoothing` is for all rows, or for each."""
    n = len(D)
    system = np.block([[D - smoothing * np.eye(n), np.ones((n, 1))], [np.ones(n), 0]])
    return np.linalg.solve(system, np.vstack([d.T, np.ones(len(d))]))[:-1].T


def fixed_weights(A, queries, weights=1.0, exponent=1.5):
    D, d = (cdist(B * INPUT_WEIGHTS, A * INPUT_WEIGHTS) ** exponent for B in (A, queries))
    return smoothed_weights(D, d, 0.05 / weights)


def bordered(A, B, weights, queries):
    """Each target from the rows that have it."""
    return np.column_stack(
        [
            fixed_weights(A[seen], queries, weights[seen]) @ y[seen]
            for y, seen in zip(B.T, ~np.isnan(B.T), strict=True)
        ]
    )


def fitted(case):
    data = {"X": X, "y": Y} | CASES[case]
    weights = data.get("sample_weight", np.ones(40))
    return MLMRegressorCV(**FIXED).fit(**data), data["X"], data["y"], weights


def rmse(model, A, B):
    return np.sqrt(((model.predict(A) - B) ** 2).mean(axis=0))


@pytest.mark.parametrize("case", CASES)
def test_predictions_equal_the_bordered_system(case):
    model, A, B, weights = fitted(case)
    assert_allclose(model.predict(QUERIES), bordered(A, B, weights, QUERIES), atol=1e-8)


@pytest.mark.parametrize("exponent", [0.5, 1, 1.75])
def test_both_readouts_use_the_same_weights(exponent):
    w = fixed_weights(REPEATED, QUERIES, exponent=exponent)
    model = MLMRegressorCV(**FIXED | {"exponent": exponent}).fit(REPEATED, Y)
    assert_allclose(model.predict(QUERIES), w @ Y, atol=1e-9)
    cubic = plain.per_target(w, Y, np.arange(40))
    assert_allclose(model.solve(QUERIES, "cubic").y, cubic, atol=1e-9)
    assert_allclose(model.predict_distances(QUERIES), w @ cdist(Y, Y), atol=1e-9)


@pytest.mark.parametrize("n_references", [4, 30])
def test_fewer_references_keep_the_roughness_penalty(n_references):
    model = MLMRegressorCV(n_references, smoothing=0.05, input_weights=None, exponent=1, scale=None)
    chosen = model.fit(X, Y).reference_indices_
    R, sum_to_zero = X[chosen], np.diff(np.eye(n_references))
    F, f = (np.c_[cdist(A, R) @ sum_to_zero, np.ones(len(A))] for A in (X, QUERIES))
    roughness = np.pad(-sum_to_zero.T @ cdist(R, R) @ sum_to_zero, (0, 1))
    w = f @ np.linalg.solve(F.T @ F + 0.05 * roughness, F.T)
    assert_allclose(model.predict(QUERIES), w @ Y, atol=1e-8)
    assert_allclose(model.solve(QUERIES, "cubic").y, plain.per_target(w, Y, chosen), atol=1e-8)


@pytest.mark.parametrize("solver", ["auto", "cubic", "exact", "lm"])
def test_leave_one_out_predictions_equal_real_refits(solver):
    model = MLMRegressorCV(solver=solver, **FIXED)
    refits = cross_val_predict(model, X[:16], Y[:16], cv=LeaveOneOut())
    assert_allclose(model.fit(X[:16], Y[:16]).predict_loo(), refits, atol=1e-8)


@pytest.mark.parametrize("case", CASES)
def test_leave_one_out_predictions_equal_the_bordered_system(case):
    model, A, B, weights = fitted(case)
    together = CASES[case].get("groups", A[:, 0])
    expected = np.empty(B.shape)
    for out in np.unique(together)[:, None] == together:
        expected[out] = bordered(A[~out], B[~out], weights[~out], A[out])
    assert_allclose(model.predict_loo(), np.where(np.isnan(B), np.nan, expected), atol=1e-8)


def test_the_blends_leave_one_out_error_is_near_its_error_on_new_rows():
    A, y = make_friedman1(1300, 6, noise=1, random_state=0)
    model = MLMRegressorCV().fit(A[:300], y[:300])
    held_out = np.sqrt(((model.predict_loo() - y[:300]) ** 2).mean())
    assert held_out == pytest.approx(rmse(model, A[300:], y[300:]), rel=0.2)


def test_leave_one_out_keeps_the_users_rows():
    gappy = Y.copy()
    gappy[3], gappy[5, 0] = np.nan, np.nan
    with pytest.warns(UserWarning, match="1 row has no target"):
        model = MLMRegressorCV().fit(X, gappy)
    assert_array_equal(np.isnan(model.predict_loo()), np.isnan(gappy))


def test_what_cannot_be_held_out_is_refused():
    with pytest.raises(ValueError, match="n_references=1.0"):
        MLMRegressorCV(10).fit(X, Y).predict_loo()
    with pytest.raises(ValueError, match="groups"):
        MLMRegressorCV(solver="cubic").fit(X, Y, groups=GROUPS).predict_loo()


def test_importances_are_the_models_gradients():
    model = MLMRegressorCV(smoothing=0.05, input_weights=None, exponent=1, scale=None).fit(X, Y)
    slopes = [
        np.linalg.norm(model.predict(X + h) - model.predict(X - h)) for h in 1e-5 * np.eye(4)
    ] * X.std(axis=0)
    assert_allclose(model.feature_importances_, slopes / slopes.sum(), rtol=1e-3)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_irrelevant_inputs_are_played_down(missing):
    A, y = make_friedman1(600, 12, noise=1, random_state=0)
    A[np.random.default_rng(0).random(A.shape) < missing] = np.nan
    tuned, published = (kind().fit(A[:250], y[:250]) for kind in (MLMRegressorCV, MLMRegressor))
    assert set(np.argsort(tuned.feature_importances_)[-5:]) == set(range(5))
    assert 1 - tuned.score(A[250:], y[250:]) < 0.85 * (1 - published.score(A[250:], y[250:]))


def test_nothing_is_learnt_from_noise():
    rng, errors = np.random.default_rng(0), []
    for _ in range(8):
        A, y = rng.random((550, 20)), rng.standard_normal(550)
        model = MLMRegressorCV().fit(A[:50], y[:50])
        errors.append(rmse(model, A[50:], y[50:]) / (y[50:] - y[:50].mean()).std())
    assert np.mean(errors) < 1.1  # of the error of a constant


def test_noisier_targets_get_more_smoothing():
    rng = np.random.default_rng(0)
    A, noise = rng.random((200, 2)), rng.standard_normal(200)
    # γ is in the units of the weighted distances, so those must stay the same.
    model = MLMRegressorCV(input_weights=None, exponent=1)
    found = [model.fit(A, A[:, 0] ** 2 + s * noise).smoothing_ for s in (0, 0.1, 1)]
    assert found[0] < found[1] < found[2]


@pytest.mark.parametrize("noise", [0.1, 1])
def test_the_chosen_smoothing_is_as_good_as_the_best_on_a_grid(noise):
    rng = np.random.default_rng(0)
    A = rng.random((200, 2))
    y = A[:, 0] ** 2 + noise * rng.standard_normal(200)

    def error(smoothing):
        model = MLMRegressorCV(smoothing=smoothing, input_weights=None, exponent=1).fit(A, y)
        return np.linalg.norm(model.predict_loo() - y)

    assert error("auto") < 1.03 * min(map(error, np.geomspace(1e-3, 100, 11)))


def test_a_query_that_lacks_an_input_does_no_worse_than_in_the_untuned_model():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(3):
        A = rng.random((800, 3))
        y = np.sin(5 * A[:, 0]) + np.cos(4 * A[:, 1]) + 0.1 * rng.standard_normal(800)
        A[:300][rng.random((300, 3)) < 0.05] = A[300:, 1] = np.nan
        tuned, untuned = (
            rmse(kind().fit(A[:300], y[:300]), A[300:], y[300:])
            for kind in (MLMRegressorCV, MLMRegressor)
        )
        ratios.append(tuned / untuned)
    assert np.mean(ratios) < 1.05


def test_the_chosen_values_give_the_plain_member_again():
    A, y = make_friedman1(130, random_state=0)
    A[::7, 0] = np.nan
    first = MLMRegressorCV(solver="cubic").fit(A[:100], y[:100])
    chosen = {
        name: getattr(first, f"{name}_") for name in ("smoothing", "input_weights", "exponent")
    }
    assert (first.input_weights_ != 1).any()
    again = MLMRegressorCV(solver="cubic", **chosen).fit(A[:100], y[:100])
    assert_allclose(again.predict(A), first.predict(A), 1e-7)


@pytest.mark.parametrize("name", ["smoothing", "input_weights", "exponent"])
def test_one_value_is_kept_while_the_others_are_chosen(name):
    model = MLMRegressorCV(scale=None, **{name: FIXED[name]}).fit(X, Y[:, 0])
    assert_allclose(getattr(model, f"{name}_"), FIXED[name])
    D, d = (cdist(A * model.input_weights_, X * model.input_weights_) for A in (X, QUERIES))
    w = smoothed_weights(D**model.exponent_, d**model.exponent_, model.smoothing_)
    assert_allclose(model.predict(QUERIES), w @ Y[:, 0], atol=1e-7)


@pytest.mark.parametrize("bad", [{"smoothing": 0}, {"exponent": 2}, {"input_weights": [1, 1]}])
def test_bad_settings(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        MLMRegressorCV(**bad).fit(X, Y)


@pytest.mark.parametrize("neighbour", ["noisy", "mostly missing"])
def test_no_target_suffers_for_another(neighbour):
    rng = np.random.default_rng(0)
    A = rng.random((600, 3))
    B = np.c_[np.sin(6 * A[:, 0]), A[:, 1], rng.integers(2, size=600)]
    seen = B[:200, : 2 + (neighbour == "noisy")].copy()
    seen[40:, 1] = seen[40:, 1] if neighbour == "noisy" else np.nan
    tuned, published = (kind().fit(A[:200], seen) for kind in (MLMRegressorCV, MLMRegressor))
    truth = B[200:, : seen.shape[1]]
    assert (rmse(tuned, A[200:], truth) < rmse(published, A[200:], truth)).all()
    assert (tuned.target_smoothing_[:2] < 0.01).all()


def test_a_rare_flag_survives_tuning_on_small_blocks():
    A = np.random.default_rng(0).random((700, 4))
    A[:, 3] = np.arange(700) < 3
    model = MLMRegressorCV().fit(A, np.sin(6 * A[:, 0]) + 5 * A[:, 3])
    A[:, 3] = 1
    assert rmse(model, A, np.sin(6 * A[:, 0]) + 5) < 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_smooth_function_is_learnt_as_well_as_by_a_gaussian_process():
    A, y = make_friedman1(1200, random_state=0)
    kernel = ConstantKernel() * Matern(np.ones(10), nu=2.5)
    process = GaussianProcessRegressor(kernel, alpha=1e-8, normalize_y=True)
    ours, theirs = (
        rmse(model.fit(A[:200], y[:200]), A[200:], y[200:]) for model in (MLMRegressorCV(), process)
    )
    assert ours < 1.5 * theirs


@pytest.mark.parametrize("grouped", [False, True])
def test_a_fit_depends_on_neither_seed_nor_threads_nor_the_order_of_rows(grouped):
    A, B, queries = plain.regression(N=280, M=3, L=1)
    y, groups = np.exp(2 * B[:, 0]), np.arange(280) // 4  # skewed, so every member takes part

    def predicted(rows=slice(None), **settings):
        model = MLMRegressorCV(**settings).fit(
            A[rows], y[rows], None, groups[rows] if grouped else None
        )
        return model.predict(queries)

    expected = predicted(n_jobs=1, random_state=0)
    assert_array_equal(predicted(n_jobs=2, random_state=1), expected)
    assert_allclose(predicted(np.random.default_rng(0).permutation(280)), expected, rtol=1e-6)


def test_units_do_not_matter():
    units = np.array([1e-6, 1, 1e6, 3])
    rescaled = MLMRegressorCV().fit(X * units + 5 * units, 1e8 * Y - 1e9)
    expected = MLMRegressorCV().fit(X, Y).predict(QUERIES)
    assert_allclose((rescaled.predict((QUERIES + 5) * units) + 1e9) / 1e8, expected, atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_two_rows():
    model = MLMRegressorCV().fit([[0], [1]], [2, 4])
    assert_allclose(model.predict([[0], [0.5], [1]]), [2, 3, 4], atol=1e-6)
    assert_allclose(model.predict_loo(), [4, 2])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("others", [0, 2])
def test_a_constant_target(others):
    model = MLMRegressorCV().fit(X, np.c_[np.full(40, 7.0), Y[:, :others]])
    assert_allclose(model.predict(QUERIES)[:, 0], 7)
    assert_allclose(model.predict_loo()[:, 0], 7)
    assert np.isfinite(model.feature_importances_).all()


@pytest.mark.filterwarnings("error")
def test_a_row_of_weight_zero_leaves_no_trace():
    A, B, groups = (
        np.vstack([np.full(4, 1e9), X]),
        np.vstack([np.full(3, -1e9), Y]),
        [None, *GROUPS],
    )
    model = MLMRegressorCV().fit(A, B, np.r_[0, WEIGHTS], groups)
    without = MLMRegressorCV().fit(X, Y, WEIGHTS, GROUPS)
    assert_allclose(model.predict(QUERIES), without.predict(QUERIES), atol=1e-8)
    expected = np.vstack([np.full(3, np.nan), without.predict_loo()])
    assert_allclose(model.predict_loo(), expected, atol=1e-8)


def test_whole_weights_are_copies():
    counts = np.random.default_rng(0).integers(4, size=40)
    copied = MLMRegressorCV().fit(X.repeat(counts, axis=0), Y.repeat(counts, axis=0))
    weighted = MLMRegressorCV().fit(X, Y, counts)
    assert_allclose(weighted.predict(QUERIES), copied.predict(QUERIES), atol=1e-6)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_unit_of_the_weights_does_not_matter(factor):
    each = [MLMRegressorCV().fit(X, Y, w).predict(QUERIES) for w in (WEIGHTS, factor * WEIGHTS)]
    assert_allclose(*each, atol=1e-6)


@pytest.mark.parametrize("kind", [MLMRegressorCV, MLMClassifierCV])
def test_weights_and_groups_are_routed(kind):
    y = Y[:, 0] if kind is MLMRegressorCV else Y[:, 0] > np.median(Y[:, 0])
    with sklearn.config_context(enable_metadata_routing=True):
        model = kind().set_fit_request(sample_weight=True, groups=True)
        found = cross_validate(
            model.set_score_request(sample_weight=True), X, y, cv=GroupKFold(2),
            params={"sample_weight": WEIGHTS, "groups": GROUPS},
            return_estimator=True, return_indices=True,
        )  # fmt: skip
    rows = found["indices"]["train"][0]
    routed, direct, ungrouped, unweighted = (
        getattr(each, "predict_proba", each.predict)(QUERIES)
        for each in (
            found["estimator"][0],
            kind().fit(X[rows], y[rows], WEIGHTS[rows], GROUPS[rows]),
            kind().fit(X[rows], y[rows], WEIGHTS[rows]),
            kind().fit(X[rows], y[rows], groups=GROUPS[rows]),
        )
    )
    assert_allclose(routed, direct)
    assert not np.allclose(routed, ungrouped) and not np.allclose(routed, unweighted)


@pytest.mark.parametrize(
    "groups",
    [
        [f"site {g}" for g in GROUPS],
        pd.Series(GROUPS, index=np.arange(40)[::-1], dtype="category"),
        pd.DataFrame({"day": pd.to_datetime(GROUPS, unit="D")}),
        GROUPS / 10 - 5,
    ],
    ids=["text", "categories", "a column of dates", "fractions"],
)
def test_groups_may_have_any_labels(groups):
    model = MLMRegressorCV(**FIXED).fit(X, Y, groups=groups)
    assert_allclose(model.predict_loo(), fitted("groups")[0].predict_loo(), atol=1e-9)


@pytest.mark.parametrize("kind", [MLMRegressorCV, MLMClassifierCV])
@pytest.mark.parametrize(
    ("groups", "weights", "cause"),
    [
        ([0, 1, 1], None, "each of the 4 rows"),
        (np.eye(4), None, r"shape \(4, 4\)"),
        ("site", None, "each of the 4 rows"),
        ([0, 1, np.nan, 1], None, "no label in row 2"),
        (["a", None, "b", "b"], None, "no label in row 1"),
        ([3, 3, 3, 3], None, "one group"),
        ([0, 0, 0, 1], [1, 1, 1, 0], "one group"),
    ],
)
def test_bad_groups_are_named(kind, groups, weights, cause):
    with pytest.raises(ValueError, match=cause):
        kind().fit(X[:4], [0, 1, 0, 1], weights, groups)


@pytest.mark.parametrize("n_rows", [2, 15], ids=["few gaps", "many gaps"])
def test_a_target_that_only_one_group_has_cannot_be_held_out(n_rows):
    groups, B = np.arange(40) >= n_rows, Y.copy()
    B[~groups, 1] = np.nan
    model = MLMRegressorCV().fit(X, B, groups=groups)
    assert model.score(X[groups], Y[groups]) > 0.3
    assert_array_equal(np.isnan(model.predict_loo()), np.tile([False, True, False], (40, 1)))


def test_with_groups_repeated_scans_give_an_honest_error(data_dir):
    train, test = (
        pd.read_csv(data_dir / "ranges" / f"database_office_{part}.csv")[::4]
        for part in ("train", "test")
    )
    inputs = [name for name in train if "RTT" in name or "RSS" in name]
    places, new_places = (scans[["X", "Y"]].to_numpy() for scans in (train, test))
    model = MLMRegressorCV().fit(train[inputs], places, groups=train.groupby(["X", "Y"]).ngroup())
    held_out = np.linalg.norm(model.predict_loo() - places, axis=1).mean()
    true = np.linalg.norm(model.predict(test[inputs]) - new_places, axis=1).mean()
    assert true / 2 < held_out < 2 * true
    assert 0.455 * true < 0.6  # metres


def test_the_stored_model_holds_no_square_matrix():
    A, B, queries = plain.regression(N=400, L=2)
    model = MLMRegressorCV().fit(A, B)
    size = len(pickle.dumps(model))
    assert size < 8 * 400**2 / 8  # an eighth of one
    solved = [model.solve(queries, solver).y for solver in ("exact", "cubic")]
    assert len(pickle.dumps(model)) < 1.1 * size
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose([loaded.solve(queries, solver).y for solver in ("exact", "cubic")], solved)


def test_joint_solvers_minimise_j_on_the_plain_member():
    model = MLMRegressorCV(scale=None, tol=1e-10).fit(X, Y)
    D, d = (cdist(A * model.input_weights_, X * model.input_weights_) for A in (X, QUERIES))
    w = smoothed_weights(D**model.exponent_, d**model.exponent_, model.smoothing_)
    exact, rng = model.solve(QUERIES, "exact").y, np.random.default_rng(0)
    for y, delta in zip(exact[:4], w @ cdist(Y, Y), strict=False):
        assert plain.cost(y, Y, delta) == pytest.approx(plain.multi_start_minimum(Y, delta, rng))
    assert_allclose(clone(model).set_params(solver="exact").fit(X, Y).predict(QUERIES), exact)
    comparison = compare(model, QUERIES, solvers=["lm", "damped_newton"], initializers="lls")
    assert_allclose(comparison.exact.y, exact, atol=1e-9)
    assert_allclose(comparison["lm from lls"].y, exact, atol=1e-4)
    assert_array_equal(model.solve(QUERIES).y, model.predict(QUERIES))


def smooth_and_noisy(seed):
    rng = np.random.default_rng(seed)
    A = rng.random((450, 5))
    return A, np.sin(4 * A[:, 0]) + A[:, 1], 0.3 * rng.normal(size=450)


@pytest.mark.parametrize("seed", range(6))
def test_a_clean_target_is_not_blurred_by_a_noisy_one(seed):
    A, clean, noise = smooth_and_noisy(seed)
    model = MLMRegressorCV().fit(A[:150], np.c_[clean, A[:, 2] ** 2 + noise][:150])
    assert abs(model.predict(A[150:])[:, 0] - clean[150:]).mean() < 0.005


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("metric", ["cityblock", "chebyshev"])
@pytest.mark.parametrize("setting", [{"n_references": 40}, {"smoothing": 0.05}], ids=str)
def test_a_users_distance_keeps_an_exponent_that_suits_it(setting, metric, seed):
    A, clean, noise = smooth_and_noisy(seed)
    model = MLMRegressorCV(distance=lambda P, Q: cdist(P, Q, metric), **setting)
    assert rmse(model.fit(A[:150], (clean + noise)[:150]), A[150:], clean[150:]) < 0.3


def test_repeats_in_different_groups_are_still_held_out_together():
    twice = MLMRegressorCV(**FIXED).fit(np.vstack([X, X]), np.vstack([Y, Y]), groups=np.arange(80))
    once = MLMRegressorCV(**FIXED).fit(X, Y, np.full(40, 2))
    assert_allclose(twice.predict_loo()[40:], once.predict_loo(), atol=1e-9)


def test_a_wild_target_is_named():
    with pytest.warns(UserWarning, match="y in row 5 lies far"):
        MLMRegressorCV().fit(X, np.where(np.arange(40) == 5, 9999, Y[:, 0]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_text_targets_and_weights_that_overflow_are_refused():
    with pytest.raises(ValueError, match="y holds text"):
        MLMRegressorCV().fit(X, np.array(["a", "b"] * 20))
    with pytest.raises(ValueError, match="overflow"):
        MLMRegressorCV(input_weights=[1e200, 1, 1, 1]).fit(X, Y)


def test_the_blend_claims_no_minimum():
    model = MLMRegressorCV().fit(X, Y[:, 0])
    assert "No solver ran" in repr(model.solve(QUERIES))
    with pytest.raises(ValueError, match="minimises nothing"):
        model.solve(QUERIES).reached(model.solve(QUERIES, "exact"))


def test_groups_that_share_their_inputs_are_held_out_from_each_other():
    A, subject = np.tile(X, (4, 1)), np.arange(4).repeat(40)
    y = np.tile(Y[:, 0], 4) + np.random.default_rng(0).normal(0, 0.1, 160)
    model = MLMRegressorCV(**FIXED).fit(A, y, groups=subject)
    without_the_first = MLMRegressorCV(**FIXED).fit(A[40:], y[40:]).predict(X)
    assert_allclose(model.predict_loo()[:40], without_the_first, atol=1e-8)
    copies = MLMRegressorCV(**FIXED).fit(A, np.tile(Y[:, 0], 4), groups=subject)
    assert np.isfinite(copies.predict_loo()).all()
