"""The solvers against dense formulas, SciPy and known answers. These also run with the JIT off."""

import numpy as np
import plain
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.stats import special_ortho_group

from mlm_numba import multilaterate, registered, steps
from mlm_numba.reduced import make_frame, reduce
from mlm_numba.registry import INITIALIZERS, SOLVERS

# From the registry, so that a new solver gets every test that is not about one by name.
ITERATIVE = [part.name for part in SOLVERS if part.is_step]
JOINT = [part.name for part in SOLVERS if not part.per_target]
REDUCED = [name for name in JOINT if "dense" not in SOLVERS.parts[name].asks_for]
OFFSET = np.array([512345.678, 6712345.678])
CASES = {  # references, squared distances, a test of the answer, J, ambiguous
    "mirror basin": ([[0, 0], [8, 0], [4, 1]], [52, 52, 25], lambda y: y - [4, 6], 0, False),
    "coplanar": (
        [[0, 0, 0], [4, 0, 0], [0, 4, 0], [4, 4, 0]],
        [9, 17, 9, 17],
        lambda y: [y[0] - 1, y[1] - 2, abs(y[2]) - 2],
        0,
        True,
    ),
    "start on a maximum": ([[-1], [1]], [9, 9], lambda y: abs(y) - 6**0.5, 56, True),
    "continuum": ([[1, 0], [-1, 0], [0, 1], [0, -1]], [11] * 4, lambda y: y @ y - 9, 76, True),
    "map": (OFFSET + [[0, 0], [3, 0], [0, 4]], [2, 5, 10], lambda y: y - OFFSET - 1, 0, False),
    "one reference": ([[1, 2]], [4], lambda y: np.linalg.norm(y - [1, 2]) - 2, 0, True),
    "on the one reference": ([[1, 2], [1, 2]], [0, 0], lambda y: y - [1, 2], 0, False),
}
pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in:RuntimeWarning")  # JIT off


def start_at(y):
    return lambda references, distances, rng: np.tile(y, (len(distances), 1))


def iterates(result, point):
    table = result.trace.to_frame()
    return table[table["point"] == point].filter(regex=r"^y\d").to_numpy()


@pytest.mark.parametrize("solver", ["exact", "damped_newton"])
@pytest.mark.parametrize("case", CASES)
def test_known_answers(case, solver):
    T, squares, error, cost, ambiguous = CASES[case]
    result = multilaterate(T, np.sqrt([squares]), solver, tol=1e-8)
    assert_allclose(error(result.y[0]), 0, atol=1e-6)
    assert result.cost[0] == pytest.approx(cost, abs=1e-9)
    assert (result.converged[0], result.ambiguous[0]) == (True, ambiguous)


@pytest.mark.parametrize("initializer", [p.name for p in INITIALIZERS if not p.needs_an_estimator])
@pytest.mark.parametrize("solver", ITERATIVE)
@pytest.mark.parametrize("case", CASES)
def test_local_solvers_call_only_a_minimum_converged(case, solver, initializer):
    T, delta = np.array(CASES[case][0], float), np.sqrt(CASES[case][1])
    result = multilaterate(T, [delta], solver, initializer, tol=1e-9, random_state=0)
    y = result.y[0]
    flat = np.linalg.norm(plain.gradient(y, T, delta)) < 1e-3
    curves_up = np.linalg.eigvalsh(plain.hessian(y, T, delta))[0] > -1e-3
    assert result.converged[0] == (flat and curves_up)
    assert result.cost[0] == pytest.approx(plain.cost(y, T, delta), abs=1e-6)


def test_lm_stops_in_the_mirror_basin():
    T, squares = CASES["mirror basin"][:2]
    result = multilaterate(T, np.sqrt([squares]), "lm", start_at(T[0]))
    assert_allclose(result.y[0], [4, -5.254], atol=1e-3)
    assert result.converged[0]


@pytest.mark.parametrize("solver", ["newton", "lm"])
def test_staying_on_a_maximum_is_not_convergence(solver):
    result = multilaterate([[-1], [1]], [[3, 3]], solver)
    assert (result.y[0, 0], result.status[0]) == (0, "saddle")


def test_other_statuses():
    T, delta = plain.noisy_problem(0)
    assert set(multilaterate(T, delta, "lm", max_iter=1).status) == {"max_iter"}
    assert set(multilaterate(T, delta, "nearest").status) == {"not_stationary"}
    # J'' vanishes at this start, and J' does not.
    assert multilaterate([[-1], [1], [-1], [1]], [[1, 1, 1, 3]], "newton").status[0] == "singular"


@pytest.mark.parametrize("seed", range(6))
def test_newtons_iterates_are_the_dense_formulas(seed):
    T, deltas = plain.noisy_problem(seed, L=1 + seed, noise=0.5, n=8)
    result = multilaterate(T, deltas, "newton", trace=True)
    for point, delta in enumerate(deltas):
        path = iterates(result, point)
        for y, after in zip(path, path[1:], strict=False):
            step = np.linalg.solve(plain.hessian(y, T, delta), plain.gradient(y, T, delta))
            assert_allclose(after, y - step, rtol=1e-7, atol=1e-8)


def test_the_dense_formulas_are_the_derivatives():
    T, (delta, *_) = plain.noisy_problem(0)
    y = np.array([0.3, -0.2, 0.9])
    assert_allclose(plain.gradient(y, T, delta), approx_fprime(y, plain.cost, 1e-7, T, delta), 1e-4)
    slopes = approx_fprime(y, plain.gradient, 1e-7, T, delta)
    assert_allclose(plain.hessian(y, T, delta), slopes, 1e-4)


def test_the_pieces_for_steps_match_the_dense_formulas():
    T, deltas = plain.noisy_problem(0, n=1)
    frame, z, s = make_frame(T), np.array([0.3, -0.2, 0.9]), np.array([0.5, 0.1, -0.4])
    problem = reduce(frame, deltas)
    mu, y, after = z @ z + problem.c[0], frame.from_reduced(z), frame.from_reduced(z + s)
    point = steps.Point(
        z, (mu + 2 * frame.eigenvalues) * z - problem.b[0], mu, frame.eigenvalues, 0, s
    )
    change = plain.cost(after, T, deltas[0]) - plain.cost(y, T, deltas[0])
    assert 4 * frame.cost_unit * steps.cost_change(point, s) == pytest.approx(change)
    bend = (after - y) @ plain.hessian(y, T, deltas[0]) @ (after - y)
    assert 4 * frame.cost_unit * steps.curvature(point, s) == pytest.approx(bend)
    for shift in np.r_[np.linspace(-2.5, 1, 30), -2 * frame.eigenvalues]:
        matrix = np.diag(shift + 2 * frame.eigenvalues) + 2 * np.outer(z, z)
        assert steps.shifted_step(point, shift, s) == (np.linalg.eigvalsh(matrix)[0] > 0)
        assert_allclose(matrix @ s, -point.gradient, atol=1e-10)


def test_newton_where_the_diagonal_vanishes_at_the_answer():
    # Symmetric in y1, the thin direction, so μ + 2λ_1 = 0 at the mirror pair of minima.
    T, delta = np.array([[2.0, 0], [-2, 0], [0, 1], [0, -1]]), np.sqrt([11, 15, 12, 12])
    result = multilaterate(T, [delta], "newton", start_at([0.4, 2.5]), tol=1e-10)
    assert result.converged[0] and result.ambiguous[0]
    assert_allclose(plain.gradient(result.y[0], T, delta), 0, atol=1e-8)


def test_lm_takes_the_dense_damped_gauss_newton_step():
    T, deltas = plain.noisy_problem(1, n=1)
    result = multilaterate(T, deltas, "lm", "delta_pm2", trace=True)
    table, path = result.trace.to_frame(), iterates(result, 0)
    for i in np.flatnonzero(table["accepted"])[1:]:
        y, damping = path[i - 1], 4 * len(T) * T.var(axis=0).sum() * table["damping"][i]
        matrix = 8 * (y - T).T @ (y - T) + damping * np.eye(3)
        assert_allclose(path[i], y - np.linalg.solve(matrix, plain.gradient(y, T, deltas[0])))


@pytest.mark.parametrize("solver", ["damped_newton", "lm", "bfgs", "dogleg"])
def test_cost_never_rises(solver):
    T, deltas = plain.noisy_problem(2, noise=1, n=40)
    result = multilaterate(T, deltas, solver, "random", trace=True, random_state=0)
    assert result.converged.all()
    for point, delta in enumerate(deltas):
        costs = np.array([plain.cost(y, T, delta) for y in iterates(result, point)])
        assert (np.diff(costs) <= 1e-12 * costs[0]).all()


@pytest.mark.parametrize("kind", ["generic", "flat", "nearly flat", "few", "symmetric", "far"])
@pytest.mark.parametrize("seed", range(3))
def test_exact_is_never_worse_than_multi_start_scipy(kind, seed):
    rng = np.random.default_rng(seed)
    T, deltas = plain.noisy_problem(seed, K=2 if kind == "few" else 6, n=3, noise=1)
    T[:, 0] *= {"flat": 0, "nearly flat": 1e-7}.get(kind, 1)
    if kind == "symmetric":
        T, deltas = np.vstack([np.eye(3), -np.eye(3)]), np.tile(deltas[:, :3], 2)
    deltas *= 30 if kind == "far" else 1
    result = multilaterate(T, deltas)
    for y, cost, delta in zip(result.y, result.cost, deltas, strict=True):
        size = 1 + (delta**4).sum()
        assert cost == pytest.approx(plain.cost(y, T, delta), abs=1e-11 * size)
        assert cost <= plain.multi_start_minimum(T, delta, rng) + 1e-11 * size


@pytest.mark.parametrize("seed", range(4))
def test_cubic_is_the_chapters_equation(seed):
    T, deltas = plain.noisy_problem(seed, L=1, noise=seed)
    expected = [plain.cubic(T[:, 0], delta) for delta in deltas]
    for solver in "cubic", "exact":
        assert_allclose(multilaterate(T, deltas, solver).y[:, 0], expected, rtol=1e-9)


@pytest.mark.parametrize("nudge", [0, 1e-15, -1e-15, 1e-8])
def test_cubic_near_a_double_root(nudge):
    # z³ − 3z − 2 = (z + 1)² (z − 2)
    assert multilaterate([[-1], [1]], np.sqrt([[8 + nudge, 4]]), "cubic").y[0, 0] == pytest.approx(
        2
    )


def test_closed_forms():
    T, deltas = plain.noisy_problem(3, noise=1)
    assert (deltas < 0).any()
    assert_array_equal(multilaterate(T, deltas, "nearest").y, T[deltas.argmin(axis=1)])
    system = np.c_[2 * T, -np.ones(len(T))]
    linear = np.linalg.lstsq(system, ((T**2).sum(axis=1) - deltas**2).T)[0][:-1].T
    assert_allclose(multilaterate(T, deltas, "lls").y, linear)
    assert multilaterate(T, cdist(T[:4] + 1, T), "lls").converged.all()


@pytest.mark.parametrize("solver", REDUCED)
@pytest.mark.parametrize("unit", [1e-100, 37.0, 1e100])
def test_answers_move_with_the_references(solver, unit):
    T, deltas = plain.noisy_problem(4, noise=0.05, n=10)
    turn, shift = special_ortho_group.rvs(3, random_state=0), np.array([1e3, -5, 0])
    before = multilaterate(T, deltas, solver)
    after = multilaterate(unit * (T @ turn + shift), unit * deltas, solver)
    assert_allclose(after.y / unit, before.y @ turn + shift, atol=1e-7)
    assert_array_equal(after.n_iter, before.n_iter)


@pytest.mark.parametrize("solver", JOINT)
def test_one_bad_point_does_not_cost_the_batch(solver):
    T, deltas = plain.noisy_problem(5, n=5)
    clean = multilaterate(T, deltas, solver)
    deltas[1], deltas[3] = np.nan, 1e200
    with pytest.warns(RuntimeWarning, match="2 of 5 answers are NaN"):
        result = multilaterate(T, deltas, solver)
    assert_array_equal(result.status == "non_finite", [0, 1, 0, 1, 0])
    assert_allclose(result.y[::2], clean.y[::2])
    assert np.isnan(result.y[1::2]).all()


@pytest.mark.parametrize("solver", ITERATIVE)
@pytest.mark.parametrize("far", [1e2, 1e3, 1e4, 1e5])
def test_a_far_valleys_floor_is_not_taken_for_its_minimum(far, solver):
    T, truth = np.array([[1, 2], [1, -1], [-2, 0], [-1, 0], [-2, 2.0]]), far * np.array([-2, -3])
    result = multilaterate(T, cdist([truth], T), solver)
    assert not result.converged[0] or np.linalg.norm(result.y[0] - truth) < 0.05 * far
    assert multilaterate(T, cdist([truth], T), solver, "lls").converged[0]


@pytest.mark.parametrize("solver", registered("solver"))
def test_every_solver_reports_the_true_cost_and_none_beats_the_global_minimum(solver):
    T, deltas = plain.noisy_problem(6, L=3 if solver in JOINT else 1, n=6, noise=0.5)
    result, rng = multilaterate(T, deltas, solver), np.random.default_rng(0)
    for y, cost, delta in zip(result.y, result.cost, deltas, strict=True):
        assert cost == pytest.approx(plain.cost(y, T, delta))
        assert cost >= plain.multi_start_minimum(T, delta, rng, 5) * (1 - 1e-6)
