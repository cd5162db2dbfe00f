"""Users' own solvers, initialisers, distances and selectors."""

import pickle

import numpy as np
import plain
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist

from mlm_numba import (
    InputError,
    MLMRegressor,
    MLMRegressorCV,
    check_part,
    compare,
    multilaterate,
    register_distance,
    register_initializer,
    register_selector,
    register_solver,
    registered,
)
from mlm_numba.reduced import Minimum
from mlm_numba.steps import backtrack

T, DELTAS = plain.noisy_problem(0, noise=0.05)
X, Y, QUERIES = plain.regression()


def centre(references, distances, rng, shift=0.0):
    return np.tile(references.mean(axis=0) + shift, (len(distances), 1))


def descent(point, s, rate=0.5):
    for i in range(len(s)):
        s[i] = -rate * point.gradient[i]
    return 0, backtrack(point, s)


def unsquared(references, distances, start):
    def fit(y, delta):
        return least_squares(lambda y: np.linalg.norm(y - references, axis=1) - delta, y).x

    return [fit(*pair) for pair in zip(start, distances, strict=True)]


@pytest.mark.parametrize("kind", ["solver", "initializer", "distance", "selector"])
def test_the_built_ins_keep_their_own_contracts(kind):
    assert all("passes" in check_part(name, kind) for name in registered(kind) if name != "nearest")


@pytest.mark.parametrize("wrap", [lambda f: f, njit])
def test_a_step_gets_the_stopping_rule_statuses_and_traces(wrap):
    register_solver("descent")(wrap(descent))
    result = multilaterate(
        T, DELTAS, "descent(rate=0.2)", "lls", tol=1e-9, max_iter=5000, trace=True
    )
    assert result.converged.all() and result.solver == "descent(rate=0.2)"
    assert_allclose(result.y, multilaterate(T, DELTAS).y, atol=1e-5)
    assert len(result.trace.to_frame()) == result.n_iter.sum() + len(DELTAS)
    assert set(multilaterate(T, DELTAS, "descent(rate=1e-9)").status) == {"not_stationary"}


def test_a_step_keeps_memory_per_point():
    def counting(point, s):
        point.memory[-1] += 1
        s[:] = 1
        return point.memory[-1], False

    table = multilaterate(T, DELTAS, counting, max_iter=20, trace=True).trace.to_frame()
    assert_array_equal(table["damping"].fillna(0), table["iteration"])


def test_a_solver_with_another_objective_gets_the_raw_problem():
    result = multilaterate(T, DELTAS, unsquared, "lls")
    assert_allclose(result.y, unsquared(T, DELTAS, multilaterate(T, DELTAS, "lls").y))
    assert_allclose(
        result.cost, [plain.cost(y, T, d) for y, d in zip(result.y, DELTAS, strict=True)]
    )


def test_a_compiled_initializer_with_several_starts():
    @register_initializer("draws")
    @njit
    def draws(references, distances, rng):
        starts = np.empty((len(distances), len(references) + 1, references.shape[1]))
        starts[:, 1:], starts[:, 0] = references, 100 + rng.random()
        return starts

    expected = [min(T, key=lambda y: plain.cost(y, T, delta)) for delta in DELTAS]
    assert_allclose(multilaterate(T, DELTAS, "lm", "draws", max_iter=0).y, expected)


def test_registering_again_replaces_but_built_ins_are_protected():
    for value in 1.0, 2.0:
        register_initializer("mine")(lambda r, d, rng, v=value: np.full((len(d), 3), v))
        assert_allclose(multilaterate(T, DELTAS, "lm", "mine", max_iter=0).y, value)
    for name in "t_mean", "auto":
        with pytest.raises(ValueError, match="built-in"):
            register_initializer(name)(centre)
    with pytest.raises(ValueError, match="Give a name"):
        register_initializer(centre)


def test_a_distance_that_learns_and_a_selector():
    @register_distance("standard")
    class Standard:
        def __init__(self, metric="euclidean"):
            self.metric = metric

        def fit(self, X):
            self.spread = X.std(axis=0)

        def embed(self, X):
            return X / self.spread

        def pairwise(self, A, B):
            return cdist(A, B, self.metric)

    register_selector("highest")(lambda X, n_references, rng: np.argsort(X[:, 0])[-n_references:])
    settings = 30, "highest", "standard(metric='cityblock')"
    model = pickle.loads(pickle.dumps(MLMRegressor(*settings).fit(X, Y)))
    spread, chosen = X.std(axis=0), np.argsort(X[:, 0])[-30:]
    expected = plain.predict(X / spread, Y, QUERIES / spread, chosen, metric="cityblock")
    assert_allclose(model.predict(QUERIES), expected, atol=1e-7)
    assert MLMRegressorCV(*settings).fit(X, Y).score(X, Y) > 0.5


def out_of_bounds(point, s):
    s[99] = 1
    return 0.0, True


def swapped_arguments(point, s):
    return 0.0, backtrack(s, point)


def all_nan(point, s):
    s[:] = np.nan
    return 0.0, True


@pytest.mark.parametrize(
    ("kind", "part", "fault"),
    [
        ("initializer", lambda r, d, rng: r[0], r"shape \(3,\) where n = 15 and L = 3"),
        ("initializer", lambda r, d, rng: np.nan * centre(r, d, rng), "NaN"),
        ("initializer", lambda r, d, rng: "start", "not an array"),
        ("initializer", lambda r, d: r, "TypeError"),
        ("initializer", lambda r, d, rng: d.sort(), "read-only"),
        ("initializer", njit(lambda r, d, rng: r.nothing), "does not compile.*nothing"),
        ("solver", lambda point, s: point.nothing, "does not compile.*nothing"),
        ("solver", lambda point, s: None, "returns none"),
        ("solver", lambda point, s: (True, 0.5), "not a number and then True or False"),
        ("solver", swapped_arguments, r"line \d+:.*return 0.0, backtrack\(s, point\)"),
        ("initializer", lambda r, d, rng: None, "returned None"),
        ("solver", lambda point: (0.0, True), "does not compile"),
        ("solver", out_of_bounds, "IndexError"),
        ("solver", all_nan, "NaN or infinity at every point"),
        ("solver", lambda references, distances: distances, "shape"),
        ("solver", lambda refs, distances: refs[:15], "called 'refs' and not 'references'"),
        ("solver", lambda refs, distances, start: start, "called 'refs' and not 'references'"),
        ("distance", lambda A, B: cdist(B, A), "shape"),
        ("distance", lambda A, B: -cdist(A, B), "negative"),
        ("selector", lambda X, n, rng: np.zeros(n, int), "repeated"),
        ("selector", lambda X, n, rng: [1, 2], "2 rows, not 20"),
    ],
)
def test_a_broken_part_is_named_with_its_contract(kind, part, fault):
    globals()[f"register_{kind}"]("mine")(part)
    with pytest.raises(ValueError, match=f"(?s)The {kind} 'mine' .*{fault}.*An? {kind} is"):
        MLMRegressor(20, **{kind: "mine"}).fit(X, Y).predict(QUERIES)


def test_a_part_can_refuse_its_input_in_its_own_words():
    def fussy(references, distances, rng):
        raise InputError("Too few references.")

    with pytest.raises(ValueError, match="^Too few references.$"):
        multilaterate(T, DELTAS, "lm", fussy)


def test_a_solver_for_one_target_runs_on_each():
    @register_solver("linear", per_target=True)
    def linear(references, distances, problem):
        return problem.frame.from_reduced(problem.b / 2)

    result = MLMRegressor(solver="linear").fit(X, Y).solve(QUERIES)
    alone = [MLMRegressor().fit(X, y).solve(QUERIES, "lls") for y in Y.T]
    for name in "y", "cost":
        assert_allclose(getattr(result, name).T, [getattr(each, name) for each in alone])
    assert_array_equal(result.status.T, [each.status for each in alone])
    register_solver("short", per_target=True)(
        lambda references, d, problem: Minimum(problem.b[1:], 0)
    )
    with pytest.raises(ValueError, match="'short' returned shape"):
        MLMRegressor(solver="short").fit(X, Y).predict(QUERIES)


def test_check_part_tells_a_wrong_part_from_a_right_one():
    assert "passes" in check_part(unsquared, "solver")
    with pytest.raises(ValueError, match="(?s)FAILED K = 12.*FAILED it writes"):
        check_part(lambda point, s: (0.0, False), "solver")
    with pytest.raises(ValueError, match="is not symmetric"):
        check_part(lambda A, B: cdist(A, B) * (1 + A[:, :1]), "distance")
    with pytest.raises(ValueError, match="several kinds"):
        check_part("random")


def test_own_parts_join_a_comparison():
    register_initializer("centre")(centre)
    register_solver("unsquared")(unsquared)
    ranking = compare(T, DELTAS[:3], solvers=["lm", "nearest"])
    assert list(ranking.table.index)[-1] == ("nearest", "-")
    result = ranking["lm from centre"]
    assert ranking.table.loc[("lm", "centre"), "iterations"] == result.n_iter.mean()
    model = MLMRegressor().fit(X, Y)
    table = compare(model, X[:5], Y[:5] + 1, solvers="lm", initializers="lls").table
    assert table["rmse"].item() == pytest.approx(1)


def test_parts_from_a_script_work_in_a_parallel_grid_search(python):
    script = """
import numpy as np
from numba import njit
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from mlm_numba import *
from mlm_numba.steps import shifted_step

@register_solver("gauss_newton")
@njit
def gauss_newton(point, s):
    shifted_step(point, 1e-3, s)
    return 1e-3, True

register_distance("taxi")(lambda A, B: abs(A[:, None] - B).sum(axis=2))
register_selector("first")(lambda X, n, rng: np.arange(n))
X = np.random.default_rng(0).random((60, 2))
names = dict(solver="gauss_newton", initializer="constant", distance="taxi", selector="first")
grid = {f"mlmregressor__{kind}": [name] for kind, name in names.items()}
for value in 0.5, 9.0:  # the workers are reused, and must see the second definition
    register_initializer("constant")(lambda r, d, rng, v=value: np.full((len(d), 2), v))
    model = make_pipeline(MLMRegressor(20, max_iter=1))
    searches = [GridSearchCV(model, grid, n_jobs=n, error_score="raise") for n in (1, 2)]
    print(*(search.fit(X, X).best_score_ for search in searches))
"""
    scores = np.loadtxt(python("-W", "ignore", "-c", script).stdout.splitlines())
    assert_allclose(scores[:, 0], scores[:, 1])
    assert scores[0, 0] > scores[1, 0] + 1
