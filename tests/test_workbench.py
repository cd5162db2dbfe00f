"""Warm starts, multi-start, a step's memory and columns, work, and what a comparison reports."""

import pickle
import sys

import numpy as np
import pandas as pd
import plain
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.linear_model import LinearRegression
from test_objectives import cost, untidy_problem
from test_storage import FILES

from mlm_numba import (
    EMImputer,
    EMLMRegressor,
    MLMRegressor,
    MLMRegressorCV,
    check_part,
    compare,
    multilaterate,
    register_initializer,
    register_solver,
)
from mlm_numba.steps import backtrack, cost_change, note, shifted_step

T, DELTAS = plain.noisy_problem(1, K=8, L=3, n=40, noise=1)
X, Y, QUERIES = plain.regression()
Y = Y * [1, 100, 1e4] + 5
MODEL = MLMRegressor(random_state=0).fit(X, Y)


def path(result, point=0):
    table = result.trace.to_frame()
    return table[table["point"] == point].filter(regex=r"^y\d").to_numpy()


# Starts


@pytest.mark.parametrize("objective", ["squared", "range"])
def test_given_starts_are_in_the_users_units_and_the_lowest_is_taken(objective):
    start = Y[:15]
    result = MODEL.solve(QUERIES, start=start, max_iter=0, objective=objective)
    assert_allclose(result.y, start)
    assert result.label.startswith("damped_newton from start")
    best = MODEL.solve(QUERIES, "best_known", objective=objective).y
    both = np.stack([start, best], axis=1)
    assert_allclose(MODEL.solve(QUERIES, start=both, max_iter=0, objective=objective).y, best)
    single = MLMRegressor(initializer="lls").fit(X, Y[:, 1])
    assert_allclose(single.solve(QUERIES, start=start[:, 1], max_iter=0).y, start[:, 1])


def test_starts_follow_their_rows_across_blocks_and_gaps():
    deltas = np.tile(DELTAS, (500, 1))
    deltas[::7, 0], start = np.nan, np.random.default_rng(0).random((len(deltas), 3))
    assert_allclose(multilaterate(T, deltas, start=start, max_iter=0).y, start)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"start": np.zeros((40, 2))}, r"start has shape \(40, 2\), but must be \(40, 3\)"),
        ({"start": np.full((40, 3), np.nan)}, "start must be finite, but row 0"),
        ({"initializer": "extreme"}, "'extreme' needs an estimator"),
        ({"gtol": -1}, "gtol must be"),
    ],
)
def test_errors_name_their_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        multilaterate(T, DELTAS, **settings)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("n_references", [1.0, 40, 6])
def test_extreme_starts_from_the_extreme_mlms_prediction(n_references, gaps):
    targets = np.where(gaps & (np.eye(80, 3) > 0), np.nan, Y)
    model, extreme = (kind(n_references).fit(X, targets) for kind in (MLMRegressor, EMLMRegressor))
    delta, expected = model.predict_distances(QUERIES), extreme.predict(QUERIES)
    assert_allclose(model.solve(QUERIES, "lm", "extreme", max_iter=0).y, expected)
    assert_allclose(
        model.solve_distances(delta, "lm", "extreme", max_iter=0, inputs=QUERIES).y, expected
    )
    with pytest.raises(ValueError, match="inputs=X"):
        model.solve_distances(delta, "lm", "extreme")


class Linear:
    n_fits = 0

    def __init__(self, intercept=True):
        self.model = LinearRegression(fit_intercept=intercept)

    def fit(self, X, Y):
        Linear.n_fits += 1
        self.model.fit(X, Y)

    def __call__(self, references, distances, rng, inputs):
        return self.model.predict(inputs)


@pytest.mark.parametrize("spec", ["linear", Linear, Linear()])
def test_an_initializer_that_learns_is_fitted_once(spec):
    register_initializer("linear")(Linear)
    model, Linear.n_fits = MLMRegressor(initializer=spec, max_iter=0).fit(X, Y), 0
    expected = LinearRegression().fit(X, Y).predict(QUERIES)
    for each in model, model, pickle.loads(pickle.dumps(model)):
        assert_allclose(each.solve(QUERIES).y, expected)
    assert Linear.n_fits == 2
    assert "passes" in check_part("linear(intercept=False)")


def test_a_model_without_training_rows_says_so():
    record = FILES["format-1"]["built-in"]["ridge"]
    model = pickle.loads(record["model"])
    assert model.solve(record["queries"], initializer="extreme").converged.all()
    with pytest.raises(ValueError, match="fit the model again"):
        model.solve(record["queries"], initializer=Linear)


def test_a_trace_shows_the_error_by_iteration():
    truth = MODEL.predict(QUERIES)
    trace = MODEL.solve(QUERIES, "lm", "extreme", trace=True).trace
    for steps, found in trace.rmse(truth).items():
        y = MODEL.solve(QUERIES, "lm", "extreme", max_iter=steps).y
        assert found == pytest.approx(np.sqrt(((y - truth) ** 2).mean()))
    with pytest.raises(ValueError, match="there are 15 queries and 3 targets"):
        trace.to_frame(truth[1:])


@pytest.mark.parametrize("objective", ["squared", "robust"])
@pytest.mark.parametrize("gaps", [False, True])
def test_multistart_keeps_the_best_end_and_sums_the_work(objective, gaps):
    deltas = np.where(gaps & (np.eye(40, 8) > 0), np.nan, DELTAS)
    names, settings = ["t_mean", "lls", "t_mean(k=1)"], {"objective": objective}
    result = multilaterate(T, deltas, "lm", names, multistart=True, trace=[3], **settings)
    alone = [multilaterate(T, deltas, "lm", name, **settings) for name in names]
    for end, each in zip(result.ends, alone, strict=True):
        assert_allclose(end.cost, each.cost, rtol=1e-5)
    assert_array_equal(result.cost, np.min([end.cost for end in result.ends], axis=0))
    assert_array_equal(result.n_iter, sum(end.n_iter for end in result.ends))
    assert_array_equal(result.n_evals, sum(end.n_evals for end in result.ends))
    assert result.n_iter.sum() == pytest.approx(sum(each.n_iter.sum() for each in alone), rel=0.05)
    assert_allclose(path(result, 3)[-1], result.y[3])


def test_multistart_from_every_reference_that_was_heard_and_in_an_estimator():
    def each_reference(references, distances, rng):
        return np.tile(references, (len(distances), 1, 1))

    deltas = np.tile(np.where(np.eye(40, 8) > 0, np.nan, DELTAS), (300, 1))
    result = multilaterate(T, deltas, "lm", each_reference, multistart=True)
    assert len(result.ends) == 8 and result.converged.all()
    assert_array_equal(np.isnan(result.ends[-1].cost), np.isnan(deltas).any(axis=1))
    ends = MODEL.solve(
        QUERIES, start=np.stack([Y[:15], Y[15:30]], 1), multistart=True, max_iter=0
    ).ends
    assert_allclose([end.y for end in ends], [Y[:15], Y[15:30]])


# Steps


def test_bfgs_takes_the_textbooks_steps():
    deltas = cdist([[0.5, -0.3, 0.2]], T)
    ys = path(multilaterate(T, deltas, "bfgs", start=[[0.9, 0.1, 0.5]], trace=True))
    gradients = np.array([plain.gradient(y, T, deltas[0]) for y in ys])
    steps, changes = np.diff(ys, axis=0), np.diff(gradients, axis=0)
    H = np.eye(3) * (steps[0] @ changes[0]) / (changes[0] @ changes[0])
    for p, y, g, following in zip(steps, changes, gradients[1:], steps[1:], strict=False):
        left = np.eye(3) - np.outer(p, y) / (p @ y)
        H = left @ H @ left.T + np.outer(p, p) / (p @ y)
        halvings = np.log2(-H @ g / following)
        assert_allclose(halvings, round(halvings[0]), atol=1e-5)
    assert len(steps) > 4


def test_dogleg_stays_in_its_radius_and_is_newton_inside_it():
    result = multilaterate(T, DELTAS, "dogleg", "random", trace=True, random_state=0)
    table, unit = result.trace.to_frame().dropna(), result.trace.problem.frame.unit
    share = table["step_norm"] / unit / table["damping"]
    assert share.max() == pytest.approx(1) and (share < 0.5).any()
    assert_array_equal(table["accepted"], table["gain"] > 0)
    before, last = path(result)[-2:]
    newton = np.linalg.solve(
        plain.hessian(before, T, DELTAS[0]), plain.gradient(before, T, DELTAS[0])
    )
    assert_allclose(last, before - newton)


@njit
def unchecked_fill(memory, count):
    for i in range(count):
        memory[i] = 1.0


@pytest.mark.parametrize("form", ["index", "reshape", "helper"])
def test_overrunning_the_memory_names_the_part_and_the_remedy(form):
    def by_index(point, s):
        point.memory[len(s) ** 2 - 1] = 1
        return 0.0, True

    def by_reshape(point, s):
        point.memory[: len(s) ** 2].reshape(len(s), len(s))[0, 0] = 1
        return 0.0, True

    def by_helper(point, s):
        unchecked_fill(point.memory, len(s) ** 2)
        return 0.0, True

    step, problem = locals()[f"by_{form}"], plain.noisy_problem(0, L=8)
    register_solver("big")(step)
    with pytest.raises(ValueError, match=r"(?s)'big'.*holds 40 numbers.*memory=lambda L"):
        multilaterate(*problem, "big")
    register_solver("big", memory=lambda L: L * L)(step)
    result = multilaterate(*problem, "big", trace=True)
    assert pickle.loads(pickle.dumps(result)).trace.solver.memory(8) == 64


@pytest.mark.parametrize("objective", ["squared", "range"])
def test_evaluations_are_counted_and_a_step_has_columns_of_its_own(objective):
    @register_solver("counting", columns=["trials"])
    def counting(point, s):
        shifted_step(point, 1e-3, s)
        s *= 4
        trials = 1
        while cost_change(point, s) > 0:
            s /= 2
            trials += 1
        note(point, 0, trials)
        return 0.0, True

    result = multilaterate(T, abs(DELTAS), "counting", objective=objective, trace=True)
    by_point = result.trace.to_frame().groupby("point")
    assert_array_equal(result.n_evals, 1 + by_point["trials"].sum())
    assert_array_equal(result.n_evals, by_point["n_evals"].last())
    assert (result.n_evals > result.n_iter + 1).any()
    for name in "newton", "lm":
        result = multilaterate(T, abs(DELTAS), name, objective=objective)
        assert_array_equal(result.n_evals, result.n_iter + 1)
    with pytest.raises(ValueError, match="names that a trace lacks"):
        register_solver("clash", columns=["cost"])


@pytest.mark.parametrize("objective", ["squared", "range"])
def test_gtol_stops_at_the_first_small_gradient_with_an_honest_status(objective):
    settings = {"objective": objective, "initializer": "random", "random_state": 0}
    for gtol, statuses in (1e-4, {"converged"}), (1e9, {"not_stationary"}):
        result = multilaterate(
            9 * T, 9 * abs(DELTAS), "dogleg", tol=0, gtol=gtol, trace=True, **settings
        )
        small = result.trace.to_frame().eval("grad_norm <= @gtol")
        assert small.sum() == 40 and (result.trace.to_frame()[small]["distance_to_end"] == 0).all()
        assert statuses <= set(result.status) and ("converged" in result.status) == (gtol < 1)
    assert multilaterate([[-1], [1]], [[3, 3]], gtol=1e-6).status[0] == "saddle"


def test_the_distance_to_the_end_shows_newtons_quadratic_convergence():
    result = multilaterate(T, cdist([[1, 0, 1]], T), "newton", start=[[1.3, 0.2, 1.2]], trace=True)
    errors = result.trace.to_frame()["distance_to_end"].to_numpy()
    assert_allclose(errors, np.linalg.norm(path(result) - result.y, axis=1), atol=1e-12)
    assert np.log(errors[-2] / errors[-3]) / np.log(errors[-3] / errors[-4]) == pytest.approx(
        2, 0.2
    )


def test_the_hessians_eigenvalues():
    deltas = DELTAS.copy()
    result, stale = multilaterate(T, deltas), multilaterate(T, deltas)
    hessians = [plain.hessian(y, T, delta) for y, delta in zip(result.y, DELTAS, strict=True)]
    assert_allclose(result.hessian_eigenvalues, np.linalg.eigvalsh(hessians))
    assert_array_equal(
        pickle.loads(pickle.dumps(result)).hessian_eigenvalues, result.hessian_eigenvalues
    )
    deltas += 1
    with pytest.raises(ValueError, match="changed since"):
        _ = stale.hessian_eigenvalues

    references, gappy, weights = untidy_problem(0)
    result = multilaterate(references, gappy, objective="range", weights=weights)
    given = "range", references, gappy[0], weights[0]
    hessian = approx_fprime(result.y[0], lambda y: approx_fprime(y, cost, 1e-5, *given), 1e-5)
    assert_allclose(result.hessian_eigenvalues[0], np.linalg.eigvalsh(hessian), rtol=1e-3)


def test_an_estimators_hessians_jointly_and_per_target():
    delta = MODEL.predict_distances(QUERIES)
    expected = multilaterate(MODEL.references_, delta).hessian_eigenvalues
    assert_allclose(MODEL.solve(QUERIES, "exact").hessian_eigenvalues, expected)
    alone = [MLMRegressor().fit(X, y).solve(QUERIES, "exact").hessian_eigenvalues for y in Y.T]
    assert_allclose(MODEL.solve(QUERIES).hessian_eigenvalues, np.hstack(alone))


# Comparisons


def slow(point, s):
    for i in range(len(s)):
        s[i] = -0.02 * point.gradient[i]
    return 0.0, backtrack(point, s)


def test_a_slow_solver_in_the_right_basin_is_inaccurate_but_no_miss():
    problem = plain.noisy_problem(0, noise=0.05)
    row = compare(*problem, solvers=slow, initializers="lls", max_iter=2).table.iloc[0]
    assert row["global_minimum"] == 1 and row["accurate"] < 0.2
    mirror = [[0, 0], [8, 0], [4, 1]], np.sqrt([[52, 52, 25]])
    table = compare(*mirror, solvers="lm", initializers="lls", start=[[4, -5]]).table
    assert table["global_minimum"].to_dict() == {("lm", "lls"): 1, ("lm", "start"): 0}
    saddle = compare([[-1], [1]], [[3, 3]], solvers="newton", initializers="t_mean").table
    assert saddle["global_minimum"].item() == 0


def test_parts_of_one_name_are_all_kept_and_a_seed_is_taken():
    starts = [lambda r, d, rng, k=k: r[[k] * len(d)] for k in (0, 1)]
    ranking = compare(T, DELTAS, solvers=["lm", "lm"], initializers=starts, max_iter=0)
    assert list(ranking) == ["lm from <lambda>", "lm from <lambda> #2"]
    assert_allclose([result.y[0] for result in ranking.values()], T[:2])
    for given in (T, DELTAS), (MODEL, QUERIES):
        a, b, c = (
            compare(*given, solvers="lm", initializers="random", max_iter=0, random_state=seed)
            for seed in (1, 1, 2)
        )
        assert (a["lm from random"].y == b["lm from random"].y).all()
        assert (a["lm from random"].y != c["lm from random"].y).any()


def test_cubic_warm_starts_and_ranking_by_work_in_a_models_comparison():
    frame = pd.DataFrame(X).rename(columns=str).assign(kind=["a", "b"] * 40)
    model, queries = MLMRegressor().fit(frame[:60], Y[:60]), frame[60:]
    starts = ["extreme", Linear, "delta_pm2"]
    ranking = compare(
        model, queries, Y[60:], initializers=starts, trace=True, rank_by="evaluations"
    )
    table, error = ranking.table, np.sqrt(((model.predict(queries) - Y[60:]) ** 2).mean())
    assert table.loc[("cubic", "per target"), "rmse"] == pytest.approx(error)
    assert table.query("accurate == 1")["evaluations"].is_monotonic_increasing
    rmse = ranking["bfgs from Linear"].trace.rmse().iloc[-1]
    assert table.loc[("bfgs", "Linear"), "rmse"] == pytest.approx(rmse)
    with pytest.raises(ValueError, match="give the true y"):
        compare(model, queries, solvers="cubic")


def test_a_loaded_models_own_solver_is_compared():
    record = FILES["format-1"]["users"]["block solver"]
    if FILES["format-1"]["python"] != sys.version_info[:2]:
        pytest.skip("holds the bytecode of another version of Python")
    model = pickle.loads(record["model"])
    assert list(compare(model, record["queries"], solvers="blend", initializers="jitter")) == [
        "blend from jitter"
    ]


def test_a_slow_solver_of_blocks_passes_its_check_and_an_idle_one_fails():
    def stress(references, distances, start, rounds=30):
        for _ in range(rounds):
            offsets = start[:, None] - references
            pull = distances / np.linalg.norm(offsets, axis=2)
            start = (references + pull[..., None] * offsets).mean(axis=1)
        return start

    assert "passes" in check_part(stress, "solver")
    with pytest.raises(ValueError, match="FAILED"):
        check_part(lambda references, distances, start: start, "solver")


@pytest.mark.parametrize("kind", [MLMRegressor, MLMRegressorCV])
@pytest.mark.parametrize("impute", ["mean", "em"])
def test_euclidean_fills_gaps_as_an_imputer_would(impute, kind):
    A, queries = (
        np.where(np.random.default_rng(5).random(a.shape) < 0.2, np.nan, a) for a in (X, QUERIES)
    )
    fill = EMImputer("auto").fit(A).transform
    if impute == "mean":
        fill = lambda a: np.where(np.isnan(a), np.nanmean(A, axis=0), a)  # noqa: E731
    model = kind(distance=f"euclidean(impute={impute!r})", scale=None).fit(A, Y)
    expected = kind(distance="euclidean", scale=None).fit(fill(A), Y).predict(fill(queries))
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(queries), expected, rtol=1e-6)
