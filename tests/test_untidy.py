"""Tables as people have them, under default settings and in every estimator."""

import pickle

import numpy as np
import pandas as pd
import plain
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import ExtraTreesRegressor
from test_faults import peak_bytes

from mlm_numba import (
    EMImputer,
    EMLMRegressor,
    MLMClassifier,
    MLMClassifierCV,
    MLMRegressor,
    MLMRegressorCV,
)
from mlm_numba.datasets import load_dataset

NAN = np.nan
REGRESSORS = [MLMRegressor, MLMRegressorCV, EMLMRegressor]
ESTIMATORS = [*REGRESSORS, MLMClassifier, MLMClassifierCV]
X, Y, QUERIES = plain.regression(N=200)


def rmse(model, A, y):
    return np.sqrt(((model.predict(A) - y) ** 2).mean())


def outputs(kind, A, y, queries, **settings):
    """Predictions; or, from a classifier of the upper half of y, its scores."""
    if kind in (MLMClassifier, MLMClassifierCV):
        return kind(**settings).fit(A, y > np.median(y)).decision_function(queries)
    return kind(**settings).fit(A, y).predict(queries)


def split(A, y, seed=0):
    train, test = np.split(np.random.default_rng(seed).permutation(len(A)), [2 * len(A) // 3])
    return A[train], y[train], A[test], y[test]


@pytest.fixture(scope="module")
def concrete(data_dir):
    data = load_dataset("concrete", data_dir=data_dir)
    return data.X, data.Y[:, 0]


# Gaps that carry information


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(("share", "effect"), [(0.4, 5), (0.5, 0.01), (0.01, 5)])
def test_blank_means_no(kind, share, effect):
    rng = np.random.default_rng(0)
    x, flag = rng.random(700), rng.random(700) < share
    y, blank, zero = x + effect * flag, np.c_[x, np.where(flag, 1, NAN)], np.c_[x, flag]
    found = [outputs(kind, A[:600], y[:600], A[600:]) for A in (blank, zero)]
    if kind is MLMClassifierCV:  # the coding decides which rows are tuned on together
        assert_allclose(*expit(found), atol=0.05)
    else:
        assert_allclose(*found, atol=1e-6)


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("lost", ["high", "both ends"])
def test_a_sensor_that_fails_out_of_range(kind, lost):
    A = np.random.default_rng(0).random((900, 3))
    height = A[:, 0] if lost == "high" else 2 * abs(A[:, 0] - 0.5)
    y = 3 * height + A[:, 1]
    A[height > 0.7, 0] = NAN
    train, targets, *test = split(A, y)
    best_possible = 3 * 0.3 / 12**0.5 * 0.3**0.5
    assert rmse(kind().fit(train, targets), *test) < 1.4 * best_possible


@pytest.mark.parametrize("n", [20, 30])
def test_blank_means_no_in_a_small_table_with_other_gaps(n):
    rng = np.random.default_rng(0)
    A, flag = rng.random((300, 4)), rng.random(300) < 0.6
    y = A[:, 0] + 5 * flag
    A[:, 1:][rng.random((300, 3)) < 0.4] = NAN
    A = np.c_[A, np.where(flag, 1, NAN)]
    assert rmse(MLMRegressor().fit(A[:n], y[:n]), A[n:], y[n:]) < 0.6


def test_gaps_that_follow_a_u_shape_of_the_target():
    A = np.random.default_rng(0).random((400, 3))
    A[abs(A[:, 1] - 0.5) > 0.35, 0] = NAN
    assert list(EMLMRegressor().fit(A, A[:, 1])._readouts[0].first_stage.features.flagged) == [0]


@pytest.mark.parametrize("kind", REGRESSORS)
def test_access_points_that_are_not_heard(kind, data_dir):
    scans = pd.read_csv(data_dir / "ranges" / "database_building_test.csv")[::12]
    A = scans.filter(like="RTT").replace(100_000, NAN).to_numpy()
    positions = 0.6 * scans[["X", "Y"]].to_numpy()
    test = np.unique(positions, axis=0, return_inverse=True)[1] % 3 == 0
    errors = kind().fit(A[~test], positions[~test]).predict(A[test]) - positions[test]
    assert np.linalg.norm(errors, axis=1).mean() < 1.5


def test_series_of_measurements_serve_new_things_and_known_ones():
    rng = np.random.default_rng(0)
    things, errors = rng.random((150, 2)), {}
    of = np.repeat(np.arange(150), 8)
    # The last two inputs tell the things apart well, but say nothing about a new one.
    A = np.c_[things, rng.random((150, 2))][of] + rng.normal(0, [0.05, 0.05, 1e-3, 1e-3], (1200, 4))
    for name, test in {"new": of >= 100, "known": np.arange(1200) % 8 == 0}.items():
        errors[name] = rmse(
            MLMRegressorCV().fit(A[~test], things[of][~test]), A[test], things[of][test]
        )
    assert errors["new"] < 0.1  # 0.31 if rows are held out one by one
    assert errors["known"] < 0.05


@pytest.mark.parametrize("kind", REGRESSORS)
def test_censored_concrete(kind, concrete):
    A, y = concrete
    censored = np.where((np.quantile(A, 0.7, axis=0) < A) & (np.arange(8) % 2 == 0), NAN, A)
    splits = [split(censored, y, seed) for seed in range(5)]
    ours, trees = (
        np.mean([rmse(model.fit(a, b), c, d) for a, b, c, d in splits])
        for model in (kind(), ExtraTreesRegressor(random_state=0))
    )
    assert ours < 1.25 * trees


@pytest.mark.parametrize("seed", range(20))
def test_random_gaps_get_no_indicator(seed):
    rng = np.random.default_rng(seed)
    n, width = rng.choice([30, 300]), rng.choice([3, 40])
    A = np.c_[rng.standard_normal((n, width)), rng.random((n, width)) < 0.03, np.ones(n)]
    y = A[:, 0].copy()
    A[rng.random(A.shape) < rng.choice([0.02, 0.3])] = NAN
    A, y = (np.repeat(each, 1 + seed % 3, axis=0) for each in (A, y))  # copies are no evidence
    assert_array_equal(
        *(outputs(EMLMRegressor, A, y, A[:5] + 0.1, distance=name) for name in ("auto", "esd"))
    )


# Wild values


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_auto_is_minmax_within_a_span_of_tame_data(kind):
    A = np.c_[X, np.arange(200) == 7]  # a rare flag is not wild
    queries = np.c_[np.random.default_rng(0).uniform(-0.9, 1.9, (20, 4)), np.arange(20) % 2]
    assert_array_equal(*(outputs(kind, A, Y[:, 0], queries, scale=s) for s in ("auto", "minmax")))


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize(
    ("cells", "value", "most"),
    [
        ((5, -1), 99999, 1.02),
        (5, 1e9, 1.025),
        ((slice(30), 0), -9999, 1.05),
        ((5, 0), -1e308, 1.02),
    ],
)
def test_wild_values_in_concrete(kind, cells, value, most, concrete):
    A, y, *test = split(*concrete)
    clean = rmse(kind().fit(A, y), *test)
    A[cells] = value
    assert rmse(kind().fit(A, y), *test) < most * clean


def test_a_wild_cell_costs_the_classifier_and_the_imputer_nothing():
    rng = np.random.default_rng(0)
    A = rng.random((600, 1)) + 0.02 * rng.standard_normal((600, 2))
    wild, gappy = A.copy(), np.c_[A[:, 0], np.full(600, NAN)]
    wild[0, 0] = 99999
    assert_allclose(EMImputer().fit(wild).transform(gappy), A, atol=0.12)
    filled = EMImputer().fit(A).transform([[99999, NAN]])[0]
    assert filled[0] == 99999 and 0 < filled[1] < 1
    wild[:, 1] = rng.random(600)
    labels = A[:, 0] > 0.5
    assert MLMClassifier().fit(wild[:400], labels[:400]).score(wild[400:], labels[400:]) > 0.95


def test_a_wild_value_among_rare_flags_and_in_a_large_table():
    A = np.random.default_rng(0).random((30_000, 2))
    A[:, 1] = np.arange(30_000) % 200 == 0
    y = A[:, 0] + A[:, 1]
    A[[25_001, 25_003], [0, 1]] = 99999
    assert rmse(EMLMRegressor(200).fit(A, y), A[:1000], y[:1000]) < 0.01


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("value", [99999, -1e308])
def test_a_wild_query_stays_within_a_few_spans(kind, value):
    y = X[:, 0] + 2 * X[:, 1] - 1
    assert abs(kind().fit(X, y).predict([[value, 0.5, 0.5, 0.5]])) < 3 * np.ptp(y)


@pytest.mark.parametrize("n_values", [2, 5])
@pytest.mark.parametrize("codes", [[-9999], [-999, 9999, 99999]])
def test_codes_in_a_column_of_few_values(n_values, codes):
    A = np.c_[X[:, :2], np.arange(200) % n_values]
    y, coded = A[:, 0] + 2 * A[:, 2], A[:150].copy()
    coded[:9, 2] = np.resize(codes, 9)
    assert rmse(MLMRegressor().fit(coded, y[:150]), A[150:], y[150:]) < 0.25


def test_a_second_regime_is_not_wild():
    A = np.c_[X[:, 0], np.where(X[:, 1] < 0.2, 50 + 50 * X[:, 2], X[:, 2])]
    y = A[:, 0] + A[:, 1] / 20
    assert_array_equal(*(outputs(MLMRegressor, A, y, A + 0.1, scale=s) for s in ("auto", "minmax")))


# Repeated rows


@pytest.mark.parametrize("form", ["a tenth", "all", "thrice", "float32", "with gaps"])
def test_copied_rows(form):
    rng = np.random.default_rng(0)
    A = rng.random((1500, 4))
    y = np.sin(4 * A[:, 0]) + A[:, 1] + 0.3 * rng.standard_normal(1500)
    A[rng.random(A.shape) < 0.1 * (form == "with gaps")] = NAN
    copies = {"a tenth": np.r_[:50], "thrice": np.r_[:500, :500]}.get(form, np.r_[:500])
    again = A[copies].astype(np.float32) if form == "float32" else A[copies]
    targets = np.r_[y[:500], y[copies]]
    model, distinct = MLMRegressorCV().fit(np.r_[A[:500], again], targets), MLMRegressorCV()
    error = rmse(model, A[500:], y[500:])
    assert error == pytest.approx(rmse(distinct.fit(A[:500], y[:500]), A[500:], y[500:]), rel=0.02)
    assert np.sqrt(((model.predict_loo() - targets) ** 2).mean()) == pytest.approx(error, rel=0.1)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_rows_that_repeat_by_chance_are_not_smoothed_away(noise):
    rng = np.random.default_rng(0)
    A, effects = rng.integers(5, size=(600, 2)), rng.standard_normal((5, 5))
    y = effects[A[:, 0], A[:, 1]]
    model = MLMRegressorCV().fit(A, y + noise * rng.standard_normal(600))
    assert rmse(model, A, y) < 0.01 + noise / 3


def test_copies_among_rows_that_repeat_by_chance():
    rng = np.random.default_rng(0)
    A = rng.integers(5, size=(1300, 3))
    y, twice = A.sum(axis=1) / 5 + 0.5 * rng.standard_normal(1300), np.r_[:300, :300]
    each = [MLMRegressorCV().fit(A[rows], y[rows]) for rows in (twice, twice[:300])]
    assert_allclose(*(model.predict(A) for model in each), atol=1e-6)


# The references of a large table


def test_the_default_references_serve_a_dense_cluster_too():
    rng = np.random.default_rng(0)
    A, dense = rng.random((4000, 6)), rng.random(4000) < 0.6
    y = np.where(dense, np.sin(6 * A[:, 0]) + A[:, 1], A[:, 0])
    A[dense] = 0.5 + 0.02 * A[dense]
    auto, again, random, maximin = (
        rmse(
            EMLMRegressor(900, name, random_state=seed).fit(A[:3000], y[:3000]), A[3000:], y[3000:]
        )
        for name, seed in [("auto", None), ("auto", None), ("random", 0), ("maximin", 0)]
    )
    assert auto == again < 1.5 * random < maximin / 2


def test_the_default_references_skip_repeated_rows():
    chosen = EMLMRegressor(60).fit(np.tile(X[:70], (9, 1)), np.tile(Y[:70], (9, 1)))
    assert len(set(chosen.reference_indices_ % 70)) == 60


# Mixed DataFrames and sparse matrices


def mixed_table(n=300):
    rng = np.random.default_rng(0)
    x, town, shop, on = (
        rng.random(n),
        rng.integers(3, size=n),
        rng.integers(4, size=n),
        np.r_[:n] % 2,
    )
    columns = {
        "x": [None if i % 17 == 0 else value for i, value in enumerate(x)],
        "town": [None if i % 19 == 0 else ["Ely", "Ayr", "Rye"][t] for i, t in enumerate(town)],
        "shop": [10 * int(each) for each in shop],
        "open": [None if i % 23 == 0 else bool(each) for i, each in enumerate(on)],
    }
    towns = np.where(np.c_[np.r_[:n] % 19 == 0], NAN, town[:, None] == [1, 0, 2])
    numbers = np.array([columns["x"], columns["open"]], float)
    by_hand = np.c_[numbers[0], towns, shop[:, None] == np.arange(4), numbers[1]]
    return columns, by_hand, x + np.array([0, 3, 1])[town] + np.array([2, 0, 3, 1])[shop] + on


FRAMES = {
    "pandas": lambda columns: pd.DataFrame(columns).astype({"shop": "category"}),
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes().astype({"shop": "category"}),
    "objects": lambda columns: (
        pd.DataFrame(columns, dtype=object).fillna(pd.NA).astype({"shop": "category"})
    ),
    "polars": lambda columns: pl.DataFrame(columns).with_columns(
        pl.col("shop").cast(pl.String).cast(pl.Categorical)
    ),
}


@pytest.mark.parametrize("form", FRAMES)
@pytest.mark.parametrize("kind", [MLMRegressor, EMLMRegressor, MLMClassifier])
def test_a_mixed_frame_is_its_one_hot_encoding(kind, form):
    columns, by_hand, y = mixed_table()
    frame = FRAMES[form](columns)
    expected = outputs(kind, by_hand[:200], y[:200], by_hand[200:])
    assert_allclose(outputs(kind, frame[:200], y[:200], frame[200:]), expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("kind", REGRESSORS)
def test_queries_in_any_form_and_an_unseen_level(kind):
    columns, _, y = mixed_table()
    frame = FRAMES["pandas"](columns)
    model = pickle.loads(pickle.dumps(kind().fit(frame, y)))
    row = {"x": [0.5], "town": ["Ayr"], "shop": [20], "open": [True]}
    expected = model.predict(pd.DataFrame(row))
    assert expected == pytest.approx(7.5, abs=0.3)
    for same in pl.DataFrame(row), pd.DataFrame(row | {"shop": [20.0]}), [[0.5, "Ayr", 20, True]]:
        assert model.predict(same) == expected
    gap, unseen, blank = (
        model.predict(pd.DataFrame(row | {"town": [town]})) for town in (NAN, "Hull", " ")
    )
    assert gap == unseen == blank != expected


@pytest.mark.parametrize(
    "column",
    [pd.cut([0.5, 1.5, 2.5], [0, 1, 2, 3]), pd.Categorical([2**60, 2**60 + 1, 2**60 + 2])],
)
def test_a_gap_leaves_the_other_rows_levels_alone(column):
    frame = pd.DataFrame({"c": column})
    model = MLMRegressor().fit(frame, pd.Series([1.0, 5, 2], dtype=object))
    frame.iloc[2] = NAN
    assert model.predict(frame)[:2] == pytest.approx([1, 5])


def test_text_in_a_column_that_was_empty_and_na_in_the_targets():
    frame = pd.DataFrame({"x": [0, 1, 2, 3], "note": [None, None, None, "late"]})
    with pytest.warns(UserWarning, match="'note' of X has no values|1 row has no target"):
        model = MLMRegressor().fit(frame[:3], pd.Series([0.0, 1, pd.NA]))
    assert np.isfinite(model.predict(frame)).all()


def test_a_category_has_one_learnt_weight():
    columns, _, y = mixed_table()
    frame = FRAMES["pandas"](columns).assign(noise=list("abcde") * 60)
    model = MLMRegressorCV().fit(frame, y)
    assert model.feature_importances_.argmin() == model.input_weights_.argmin() == 4
    chosen = {n: getattr(model, f"{n}_") for n in ("smoothing", "input_weights", "exponent")}
    again = MLMRegressorCV(**chosen).fit(frame, y)
    assert_allclose(again.solve(frame, "cubic").y, model.solve(frame, "cubic").y)


@pytest.mark.parametrize("make", [pd.DataFrame, lambda data: pl.DataFrame(data, strict=False)])
@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.arange(40).astype("datetime64[D]"), "dates"),
        ([[1, 2]] * 40, "lists"),
        ([str(i / 7) for i in range(39)] + ["n/a"], "numbers, but also 'n/a'"),
        (np.r_[:39, np.inf], "infinity"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(values, cause, make):
    with pytest.raises(ValueError, match=f"Column 'odd' of X .*{cause}"):
        MLMRegressor().fit(make({"x": X[:40, 0], "odd": values}), Y[:40])


def test_words_where_the_fit_had_numbers_and_too_many_levels():
    model = EMLMRegressor().fit(pd.DataFrame({"x": [1, 2, 3]}), [1, 2, 3])
    assert model.predict(pd.DataFrame({"x": ["2"]})) == pytest.approx(2)
    with pytest.raises(ValueError, match="Column 'x' of X holds 'two'"):
        model.predict(pd.DataFrame({"x": ["two"]}))
    with pytest.raises(ValueError, match="'code' of X has 1,001 levels"):
        model.fit(pd.DataFrame({"code": [f"c{i % 1001}" for i in range(3000)]}), np.r_[:3000])
    with pytest.raises(ValueError, match="Column 'town' of X holds '"):
        EMImputer().fit(pd.DataFrame(mixed_table()[0]))


def test_an_identifier_is_ignored():
    frame = pd.DataFrame(X).assign(name=[f"row {i}" for i in range(200)]).rename(columns=str)
    with pytest.warns(UserWarning, match="'name' of X names nearly every row"):
        model = MLMRegressor().fit(frame[:150], Y[:150])
    assert_allclose(
        model.predict(frame[150:]), MLMRegressor().fit(X[:150], Y[:150]).predict(X[150:])
    )


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_sparse_matrices(kind):
    A, queries = (np.where(each < 0.5, 0, each) for each in (X, QUERIES))
    assert_array_equal(
        outputs(kind, sparse.csr_matrix(A), Y[:, 0], sparse.coo_array(queries)),
        outputs(kind, A, Y[:, 0], queries),
    )
    huge = sparse.eye_array(10**6, format="csr")

    def refused():
        with pytest.raises(MemoryError, match=r"sparse X of shape \(1000000, 1000000\) needs"):
            kind().fit(huge, np.zeros(10**6))

    assert peak_bytes(refused) < 2**24


# Cost that jumps


@pytest.mark.parametrize("kind", [MLMRegressor, EMLMRegressor])
@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.parametrize("n_references", [1.0, 100, 8])
@pytest.mark.parametrize("repeats", [False, True])
def test_a_few_target_gaps_give_the_fit_without_those_rows(kind, n_references, alpha, repeats):
    A, gappy = np.r_[X[:150], X[:50]] if repeats else X, np.c_[Y, Y[:, 0] ** 2]
    gappy[[3, 60, 153, 4], 0], gappy[[5, 70], 1:3] = NAN, NAN
    model = kind(n_references, alpha=alpha, scale=None).fit(A, gappy)
    for y, predicted in zip(gappy.T, model.predict(QUERIES).T, strict=True):
        seen = np.flatnonzero(~np.isnan(y))
        chosen = np.flatnonzero(np.isin(seen, model.reference_indices_))
        alone = kind(selector=chosen, alpha=alpha, scale=None).fit(A[seen], y[seen])
        assert_allclose(predicted, alone.predict(QUERIES), atol=1e-7)


@pytest.mark.parametrize("solver", ["cubic", "exact"])
def test_leave_one_out_with_repeats_and_gaps_equals_refits(solver):
    A, B = np.r_[X[:30], X[:4]], Y[:34].copy()
    B[[8, 9], 1] = NAN if solver == "cubic" else 0
    model = MLMRegressorCV(
        solver=solver, smoothing=0.05, input_weights=None, exponent=1, scale=None
    )
    found = model.fit(A, B).predict_loo()
    for row in 0, 8, 20, 32:
        others = (A[row] != A).any(axis=1)
        expected = model.fit(A[others], B[others]).predict(A[[row]])[0]
        assert_allclose(found[row], np.where(np.isnan(B[row]), NAN, expected), atol=1e-8)


def test_target_gaps_under_a_singular_distance():
    def squares(A, B):
        return ((A[:, None] - B) ** 2).sum(axis=2)

    gappy = Y.copy()
    gappy[3, 0] = NAN
    model = EMLMRegressor(distance=squares, scale=None)
    expected = model.fit(np.delete(X, 3, axis=0), np.delete(Y[:, 0], 3)).predict(QUERIES)
    assert_allclose(model.fit(X, gappy).predict(QUERIES)[:, 0], expected, atol=1e-6)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_few_target_gaps_take_little_memory_and_cost_no_accuracy(kind):
    A = np.random.default_rng(0).random((900, 4))
    B = np.sin(A @ np.random.default_rng(1).normal(0, 2, (4, 30)))
    gappy, models = np.where(np.eye(600, 30), NAN, B[:600]), (kind(), kind())
    kind().fit(A[:50], gappy[:50])
    with_gaps = peak_bytes(lambda: models[0].fit(A[:600], gappy))
    assert with_gaps < 2 * peak_bytes(lambda: models[1].fit(A[:600], B[:600]))
    assert rmse(models[0], A[600:], B[600:]) < 1.05 * rmse(models[1], A[600:], B[600:]) + 1e-4


def wide_table(n, width):
    rng = np.random.default_rng(0)
    hidden = rng.random((n, 4))
    return hidden @ rng.normal(size=(4, width)) + 0.3 * rng.normal(size=(n, width)), hidden[:, 0]


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("share", [0, 0.3])
def test_wide_tables_need_no_square_matrix(kind, share):
    A, y = wide_table(60, 4000)
    A[np.random.default_rng(1).random(A.shape) < share] = NAN
    A[-1, 0], found = NAN, []
    assert peak_bytes(lambda: found.append(outputs(kind, A[:40], y[:40], A[40:]))) < 8 * 4000**2 / 3
    assert np.corrcoef(found[0], y[40:])[0, 1] > 0.8


@pytest.mark.parametrize("n_gaps", [1, 100])
def test_a_complete_wide_table_has_the_same_gaussian_as_a_narrow_one(n_gaps, monkeypatch):
    A = wide_table(50, 250)[0]
    A[40:, :n_gaps] = NAN
    low_rank = EMImputer().fit(A[:40])
    monkeypatch.setattr("mlm_numba.missing.low_rank.NARROW", 1000)
    full = EMImputer().fit(A[:40])
    assert_allclose(low_rank.model_.moments(A), full.model_.moments(A), atol=1e-9)
    assert low_rank.objectives_[-1] == pytest.approx(full.objectives_[-1])
    assert pickle.loads(pickle.dumps(low_rank)).model_.mixture.directions.shape == (250, 40)


def test_a_wide_table_with_gaps_is_imputed_as_well_as_by_the_full_covariance(monkeypatch):
    A = wide_table(120, 250)[0]
    gappy = np.where(np.random.default_rng(1).random(A.shape) < 0.3, NAN, A)
    low_rank = ((EMImputer().fit_transform(gappy) - A) ** 2).mean()
    monkeypatch.setattr("mlm_numba.missing.low_rank.NARROW", 1000)
    assert low_rank < 1.03 * ((EMImputer().fit_transform(gappy) - A) ** 2).mean()


def test_a_level_in_another_letter_case_is_that_level():
    def predicted(towns, query):
        model = EMLMRegressor().fit(pd.DataFrame({"town": towns * 5}), [1, 2, 6] * 5)
        return model.predict(pd.DataFrame({"town": [query]}))[0]

    assert predicted(["Ely", "Rye", "Ayr"], " AYR") == pytest.approx(6)
    # Where the case tells two levels apart, another spelling is a gap.
    assert predicted(["Ely", "ely", "Ayr"], "ELY") == predicted(["Ely", "ely", "Ayr"], "Hull")
