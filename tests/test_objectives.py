"""Every objective, with weights and gaps, against plain sums, finite differences and SciPy."""

import pickle
import sys

import numpy as np
import plain
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime, minimize
from scipy.spatial.distance import cdist
from test_faults import peak_bytes
from test_storage import FILES

from mlm_numba import (
    MLMRegressor,
    check_part,
    compare,
    multilaterate,
    register_initializer,
    register_objective,
    registered,
)
from mlm_numba.registry import INITIALIZERS, SOLVERS
from mlm_numba.steps import backtrack, cost_change, curvature, dot, shifted_step

NAN = np.nan
STEPS = [part.name for part in SOLVERS if part.is_step]
STARTS = [part.name for part in INITIALIZERS if not part.needs_an_estimator]


def robust_terms(d, delta):
    m = abs(delta).mean()
    e = (d - delta) / (0.1 * np.sqrt(m * (abs(delta) + 0.2 * m)))
    return (np.sqrt(1 + e**2) - 1) * np.where(delta > d, 0.5, 1)


TERMS = {
    "squared": lambda d, delta: (d**2 - delta**2) ** 2,
    "range": lambda d, delta: (d - delta) ** 2,
    "huber(scale=0.2)": lambda d, delta: np.where(
        abs(d - delta) <= 0.2, (d - delta) ** 2, 0.4 * abs(d - delta) - 0.04
    ),
    "robust": robust_terms,
}


def cost(y, objective, T, delta, w):
    kept = ~np.isnan(delta) & (w > 0)
    return w[kept] @ TERMS[objective](np.linalg.norm(y - T[kept], axis=1), delta[kept])


def untidy_problem(seed, K=9, L=2, n=6, noise=0.2):
    """References, distances with gaps, and weights with zeros."""
    rng = np.random.default_rng(seed)
    T, deltas = plain.noisy_problem(seed, K=K, L=L, n=n, noise=noise)
    weights = rng.uniform(0.2, 3, deltas.shape)
    deltas, weights[::2, 1] = abs(deltas), 0
    deltas[np.arange(n), rng.integers(K, size=n)] = NAN
    return 7 + T, deltas, weights


def scipy_minimum(objective, T, delta, w, rng, n_starts=8):
    starts = T.mean(axis=0) + 2 * rng.standard_normal((n_starts, T.shape[1]))
    return min(minimize(cost, y, (objective, T, delta, w)).fun for y in starts)


def test_every_built_in_objective_is_tested_and_passes_its_check():
    assert {name.partition("(")[0] for name in TERMS} == set(registered("objective"))
    assert all("passes" in check_part(name, "objective") for name in TERMS)


@pytest.mark.parametrize("n_targets", [1, 2, 5])
@pytest.mark.parametrize("objective", TERMS)
def test_newtons_step_has_the_gradient_and_hessian_of_finite_differences(objective, n_targets):
    T, deltas, weights = untidy_problem(0, L=n_targets)
    settings = {"objective": objective, "weights": weights, "max_iter": 1, "trace": True}
    table = multilaterate(T, deltas, "newton", "t_mean(k=3)", **settings).trace.to_frame()
    for point, rows in table.groupby("point"):
        given, path = (objective, T, deltas[point], weights[point]), rows.filter(regex=r"^y\d")

        def gradient(y, given=given):
            return (
                approx_fprime(y, cost, 1e-5, *given) + approx_fprime(y, cost, -1e-5, *given)
            ) / 2

        y = path.to_numpy()[0]
        assert rows["cost"].iloc[0] == pytest.approx(cost(y, *given))
        assert rows["grad_norm"].iloc[0] == pytest.approx(np.linalg.norm(gradient(y)), rel=1e-5)
        hessian = np.atleast_2d(approx_fprime(y, gradient, 1e-5))
        if abs(np.linalg.det(hessian)) > 1e-2:  # Huber's is flat along a line
            step = path.to_numpy()[1] - y
            assert_allclose(hessian @ step, -gradient(y), atol=2e-3 * abs(hessian @ step).max())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("objective", TERMS)
def test_the_yardstick_is_never_worse_than_multi_start_scipy(objective, seed):
    T, deltas, weights = untidy_problem(seed, K=7, L=1 + seed, n=4, noise=0.5)
    solver, rng = "exact" if objective == "squared" else "best_known", np.random.default_rng(0)
    result = multilaterate(T, deltas, solver, objective=objective, weights=weights)
    assert result.converged.all()
    for y, least, *row in zip(result.y, result.cost, deltas, weights, strict=True):
        assert least == pytest.approx(cost(y, objective, T, *row))
        assert least <= scipy_minimum(objective, T, *row, rng) + 1e-7


@pytest.mark.parametrize("solver", STEPS)
@pytest.mark.parametrize("objective", TERMS)
def test_every_step_on_every_objective_calls_only_a_minimum_converged(objective, solver):
    T, deltas, weights = untidy_problem(1, L=3, n=12, noise=0.1)
    result = multilaterate(T, deltas, solver, "lls", 1e-8, objective=objective, weights=weights)
    assert result.converged.mean() > (0.4 if solver == "newton" else 0.9)
    for q in np.flatnonzero(result.converged):
        polished = minimize(cost, result.y[q] + 1e-3, (objective, T, deltas[q], weights[q]))
        assert result.cost[q] == pytest.approx(polished.fun, abs=1e-5)


@njit
def gauss_newton(point, s, damping=1e-6):
    shifted_step(point, damping, s)
    return damping, backtrack(point, s)


@njit
def trust_region(point, s):
    radius, extra = point.memory[0] if point.iteration else 1.0, 0.0
    while not shifted_step(point, point.mu + extra, s) or dot(s, s) > radius**2:
        extra = max(2 * extra, 1e-3)
    gain = cost_change(point, s) / (dot(point.gradient, s) + curvature(point, s) / 2)
    point.memory[0] = np.sqrt(dot(s, s)) / 2 if gain < 0.25 else 2 * radius
    return radius, gain > 0


@pytest.mark.parametrize("step", [gauss_newton, trust_region])
def test_a_users_step_for_j_runs_on_every_objective(step):
    T, deltas, _ = untidy_problem(2, noise=0.03)
    for objective in TERMS:
        result = multilaterate(T, deltas, step, "lls", 1e-7, objective=objective)
        assert result.reached(multilaterate(T, deltas, "best_known", objective=objective)).all()


@pytest.mark.skipif(FILES["format-1"]["python"] != sys.version_info[:2], reason="other bytecode")
def test_a_step_stored_before_there_were_objectives_runs_on_them():
    record = FILES["format-1"]["users"]["step"]
    model, queries = pickle.loads(record["model"]), record["queries"]
    result = model.solve(queries, initializer="weighted_j", objective="range")
    assert result.solver.startswith("gauss_newton")
    assert result.reached(model.solve(queries, "best_known", objective="range")).all()


@pytest.mark.parametrize("solver", ["exact", "cubic", "lls", "newton", "damped_newton"])
def test_whole_weights_are_repeated_references_and_gaps_are_missing_ones(solver):
    T, deltas = plain.noisy_problem(3, K=6, L=1 if solver == "cubic" else 3, n=5)
    counts, start = np.array([2, 0, 1, 3, 1, 1]), "lls" if solver in STEPS else None
    expected = multilaterate(T.repeat(counts, 0), deltas.repeat(counts, 1), solver, start, 1e-10)
    hidden = np.broadcast_to(counts == 0, deltas.shape)
    for given, weights in [
        (deltas, counts),
        (np.where(hidden, 1e300, deltas), np.tile(counts, (5, 1))),
        (np.where(hidden, NAN, deltas), np.where(hidden, NAN, counts)),
        (np.ma.array(deltas + 100 * hidden, mask=hidden), counts + (counts == 0)),
    ]:
        result = multilaterate(T, given, solver, start, 1e-10, weights=weights)
        assert_allclose(result.y, expected.y, atol=1e-7)
        assert_allclose(result.cost, expected.cost)


def test_inverse_square_weights():
    T, deltas, _ = untidy_problem(4)
    by_name, by_hand = (multilaterate(T, deltas, weights=w) for w in ("inverse_square", deltas**-2))
    assert_allclose(by_name.y, by_hand.y)
    at_a_reference = multilaterate(T, cdist(T[:1], T), weights="inverse_square")
    assert_allclose(at_a_reference.y, T[:1])


def softmin(references, distances, rng):
    weights = np.exp(-distances)
    return weights @ references / weights.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("name", [*STARTS, "softmin", "t_mean(k=99)"])
@pytest.mark.parametrize("size", [9, 150])
def test_every_initializer_copes_with_gaps(name, size):
    register_initializer("softmin")(softmin)
    T, deltas, _ = untidy_problem(5, K=size)
    deltas[0, 4:] = NAN
    starts = multilaterate(T, deltas, "lm", name, max_iter=0, random_state=0).y
    for start, delta in zip(starts, deltas, strict=True):
        heard = ~np.isnan(delta)
        alone = multilaterate(T[heard], [delta[heard]], "lm", name, max_iter=0).y[0]
        assert_allclose(start, T[cdist([start], T).argmin()] if name == "random" else alone)


def test_a_solver_of_blocks_sees_only_the_distances_that_were_heard():
    def mean_of_references(references, distances):
        assert not np.isnan(distances).any()
        return np.tile(references.mean(axis=0), (len(distances), 1))

    T, deltas, _ = untidy_problem(6)
    result = multilaterate(T, deltas, mean_of_references, objective="range")
    assert_allclose(result.y, [T[~np.isnan(delta)].mean(axis=0) for delta in deltas])
    assert set(result.status) == {"not_stationary"}


@pytest.mark.parametrize("objective", TERMS)
def test_too_few_distances_are_flagged_and_cost_only_their_row(objective):
    T = np.array([[0, 0], [10, 0], [10, 10], [0, 10], [5, 0.0]])
    deltas = np.tile(cdist([[3, 4]], T), (5, 1))
    deltas[1, 2:], deltas[2, 1:], deltas[3], deltas[4, 2:4] = NAN, NAN, NAN, NAN
    with pytest.warns(RuntimeWarning, match="1 of 5 answers are NaN, the first in row 3"):
        result = multilaterate(T, deltas, objective=objective)
    assert_array_equal(result.ambiguous, [0, 1, 1, 0, 1])
    assert_allclose(abs(result.y[[0, 1, 4]]), [[3, 4]] * 3)
    assert np.isnan(result.y[3]).all() and result.status[3] == "non_finite"


@pytest.mark.parametrize("objective", ["range", "robust"])
def test_a_start_on_a_reference_or_a_mirror_plane_and_a_minimum_in_a_cusp(objective):
    line = np.array([[0, 0], [4, 0], [9, 0.0]])
    for start in "t_mean(k=1)", "t_mean":
        result = multilaterate(line, cdist([[3, 2]], line), "auto", start, objective=objective)
        assert_allclose(abs(result.y), [[3, 2]], atol=1e-5)
    alone = multilaterate([[1, 2]], [[3]], initializer="random", objective=objective)
    assert cdist(alone.y, [[1, 2]]) == pytest.approx(3, abs=1e-3)
    cusp = multilaterate([[0, 0], [4, 0], [0, 3]], [[-1, 4.1, 2.9]], objective=objective)
    assert cusp.converged[0] and abs(cusp.y).max() < 1e-2


def test_a_users_objective():
    @register_objective("cauchy")
    def cauchy(d, delta, typical, scale=1.0):
        r, spread = d - delta, scale**2 + (d - delta) ** 2
        return np.log(spread / scale**2), 2 * r / spread, 2 * (scale**2 - r * r) / spread**2

    assert "passes" in check_part("cauchy(scale=2)")
    T, deltas = plain.noisy_problem(0, noise=0.1, n=3)
    result = multilaterate(T, deltas, objective="cauchy(scale=2)", tol=1e-9, trace=True)
    for y, delta in zip(result.y, deltas, strict=True):
        found = minimize(lambda y, d=delta: np.log1p((cdist([y], T) - d) ** 2 / 4).sum(), y + 0.01)
        assert_allclose(y, found.x, atol=1e-4)
    table = pickle.loads(pickle.dumps(result)).trace.to_frame().groupby("point").last()
    assert_allclose(table[["cost", "gap"]], np.c_[result.cost, np.zeros(3)], atol=1e-12)


@pytest.mark.parametrize(
    ("objective", "fault"),
    [
        (lambda d, delta, typical: ((d - delta) ** 2, d - delta, 1.0), "FAILED the slope"),
        (lambda d, delta, typical: ((d - delta) ** 2, 2 * (d - delta), 1), "FAILED the curvature"),
        (lambda d, delta, typical: d - delta, "not three numbers"),
        (lambda d, delta: (0.0, 0.0, 0.0), "An objective is"),
    ],
)
def test_check_part_finds_a_wrong_objective(objective, fault):
    with pytest.raises(ValueError, match=fault):
        check_part(objective, "objective")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"weights": np.ones(5)}, r"shape \(5,\), but must be \(12,\).*\(20, 12\)"),
        ({"weights": np.ones((12, 20))}, r"shape \(12, 20\)"),
        ({"weights": np.r_[1, -1, [1] * 10]}, r"weights\[1\] is -1"),
        ({"weights": np.where(np.eye(20, 12, -3), np.inf, 1)}, r"weights\[3, 0\] is inf"),
        ({"weights": np.full((20, 12), NAN)}, "is nan"),
        ({"weights": "inverse"}, "'inverse_square'"),
        ({"objective": "huber(scale=-1)"}, "scale of huber must be positive"),
        ({"objective": "robst"}, "Did you mean 'robust'"),
        ({"objective": "range", "solver": "exact"}, "'exact' minimises only J.*'range'"),
        ({"objective": "robust", "solver": "cubic"}, "'cubic' minimises only J.*'robust'"),
    ],
)
def test_errors_name_their_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        multilaterate(*plain.noisy_problem(0), **settings)


def test_weights_per_query_take_the_memory_of_a_block():
    T, deltas = plain.noisy_problem(0, K=200, n=100)
    deltas, weights = (np.tile(a, (400, 1)).astype(np.float32) for a in (deltas, abs(deltas)))
    expected = multilaterate(T, deltas[:100], weights=weights[:100]).y
    found = []
    peak = peak_bytes(lambda: found.append(multilaterate(T, deltas, weights=weights, n_jobs=2)))
    assert peak < weights.nbytes / 2
    assert_allclose(found[0].y[-100:], expected)


def test_an_estimator_solves_any_objective_inside_its_targets_span():
    X, Y, queries = plain.regression()
    shares = np.exp(Y) / np.exp(Y).sum(axis=1, keepdims=True)
    model = MLMRegressor(scale=None).fit(X, shares)
    for settings in {"objective": "range"}, {"weights": "inverse_square"}:
        result = model.solve(queries, **settings)
        assert_allclose(result.y.sum(axis=1), 1)
        assert_allclose(
            result.y, model.solve_distances(model.predict_distances(queries), **settings).y
        )
        assert result.solver == ("exact" if "weights" in settings else "damped_newton")


def test_a_comparison_of_objectives_has_a_yardstick_for_each():
    T, deltas, _ = untidy_problem(7, n=30, noise=0.6)
    ranking = compare(T, deltas, solvers="lm", objectives=["squared", "range"], trace=True)
    table = ranking.table
    assert table.index.names == ["objective", "solver", "initializer"]
    assert_array_equal(table["global_minimum"].isna(), table["best_known"].notna())
    result, best = ranking["lm from random on range"], ranking.best["range"]
    assert table.loc[("range", "lm", "random"), "accurate"] == result.reached(best).mean() < 1
    assert_allclose(result.trace.to_frame().groupby("point")["gap"].last(), result.cost - best.cost)
    with pytest.raises(ValueError, match="not solve the same problems"):
        result.reached(ranking.best["squared"])
