"""The tuner's pieces against finite differences, NumPy, SciPy and plain formulas."""

import numpy as np
import plain
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.stats import skew, spearmanr

from mlm_numba.blending import blend
from mlm_numba.blending.blend import best_shares
from mlm_numba.distances.coordinates import Coordinates, Located
from mlm_numba.distances.esd import ESD
from mlm_numba.distances.learnt import Learnt
from mlm_numba.powers import raise_to, to_logarithms, to_powers
from mlm_numba.tuning.block import Block
from mlm_numba.tuning.points import Points
from mlm_numba.tuning.search import Family, Trial, search
from mlm_numba.tuning.skew import Logarithm
from mlm_numba.tuning.terms import Differences, Shared, Whole

N, M = 30, 5  # a block's points and coordinates
CASES = [
    "plain", "three targets", "weights", "groups", "input gaps", "target gaps",
    "three targets, weights, groups, input gaps",
]  # fmt: skip


def block(case, squares=True, seed=0):
    rng = np.random.default_rng(seed)
    Z, Y, _ = plain.regression(seed, N, M, L=3 if "target" in case else 1)
    if "target gaps" in case:
        Y[rng.random(Y.shape) < 0.1] = np.nan
    variances = 0.05 * (rng.random(Z.shape) < 0.2) if "input gaps" in case else None
    weights = rng.uniform(0.2, 3, N) if "weights" in case else np.ones(N)
    groups = rng.integers(8, size=N) if "groups" in case else None
    points = Points(np.arange(N), Y, weights, groups)
    return Block(Differences(Located(Z, variances), squares), points)


def some_theta(n_weights, beta):
    return np.r_[np.random.default_rng(0).normal(0, 0.7, n_weights), 0.4, beta, -3]


def assert_gradient(family, theta, blocks):
    differences = [
        (Trial(family, theta + h, blocks).value - Trial(family, theta - h, blocks).value) / 2e-5
        for h in 1e-5 * np.eye(len(theta))
    ]
    gradient = Trial(family, theta, blocks).linearised.gradient
    assert_allclose(gradient, differences, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("squares", [True, False], ids=["squares", "absolute"])
@pytest.mark.parametrize("case", CASES)
def test_the_gradient_equals_finite_differences(case, squares):
    blocks = [block(case, squares, seed) for seed in (0, 1)]
    for beta in 0.6, -0.8:
        assert_gradient(Family.smooth(np.linspace(0.5, 2, M)), some_theta(M, beta), blocks)


@pytest.mark.parametrize("case", ["plain", CASES[-1]])
def test_the_gradient_of_the_plain_member(case):
    terms, points = block(case)
    shared = Block(Shared(terms, np.array([0, 1, 1, 2, 0])), points)
    assert_gradient(Family.powers(np.ones(3), None), some_theta(3, 0.7), [shared])
    whole = Block(Whole(terms.total(np.ones(M))), points)
    assert_gradient(Family.powers(np.ones(1), None), some_theta(1, 0.3), [whole])


def plain_sums(A, B, weights, squares):
    """A gap adds its variance to Δ², and to |Δ| half of E|Δ| between two like Gaussians."""
    own = [0 * A.means if A.variances is None else A.variances]
    own.append(0 * B.means if B.variances is None else B.variances)
    deltas = abs(A.means[:, None] - B.means)
    if squares:
        return (deltas**2 + own[0][:, None] + own[1]) @ weights
    halves = [np.sqrt(2 * v) * np.sqrt(2 / np.pi) / 2 for v in own]
    return (deltas + halves[0][:, None] + halves[1]) @ weights


@pytest.mark.parametrize("squares", [True, False], ids=["squares", "absolute"])
@pytest.mark.parametrize("case", ["plain", CASES[-1]])
def test_the_tuners_residuals_equal_real_refits(case, squares):
    terms, points = one = block(case, squares)
    trial = Trial(Family.smooth(np.ones(M)), some_theta(M, -0.5), [one])
    S = plain_sums(terms.points, terms.points, trial.kernel.weights, squares)
    system = np.pad(((1 + S) ** -0.5 - 1) / -0.5, (0, 1), constant_values=1)
    np.fill_diagonal(system, np.r_[-trial.kernel.smoothing / points.weights, 0])
    groups = np.arange(N) if points.groups is None else points.groups
    for row in range(N):
        kept = np.r_[np.flatnonzero(groups != groups[row]), N]
        w = np.linalg.solve(system[np.ix_(kept, kept)], system[kept, row])[:-1]
        assert_allclose(trial.residuals[row], points.Y[row] - w @ points.Y[kept[:-1]], atol=1e-9)


@pytest.mark.parametrize("squares", [True, False], ids=["squares", "absolute"])
def test_the_search_gets_most_of_the_way_to_scipys_minimum(squares):
    family, blocks = Family.smooth(np.ones(M)), [block("plain", squares)]

    def value(theta):
        return Trial(family, theta, blocks).value

    least = minimize(value, family.start, bounds=np.transpose(family.bounds), tol=1e-5).fun
    found = search(family, family.start, blocks, 30)
    assert found.value - least < 0.5 * (value(family.start) - least) + 1


WIDE = np.r_[np.geomspace(1e-250, 1e250, 2001), np.linspace(0.5, 2, 2001)]


@pytest.mark.parametrize("offset", [0.0, 1.0])
def test_logarithms_equal_numpys(offset):
    assert_allclose(to_logarithms(WIDE.copy(), offset), np.log(offset + WIDE), 1e-14, 1e-16)


@pytest.mark.parametrize("beta", [-1, -1e-4, 1e-4, 0.3, 0.97])
def test_powers_equal_numpys_also_close_to_one(beta):
    logarithms = np.r_[np.log(WIDE), np.geomspace(1e-18, 1, 100)]
    assert_allclose(to_powers(logarithms.copy(), beta, 0.0, 1.0), np.exp(beta * logarithms), 1e-12)
    expected = np.expm1(beta * logarithms) / beta
    assert_allclose(to_powers(logarithms.copy(), beta, 1.0, 1 / beta), expected, 1e-12)


@pytest.mark.parametrize("exponent", [0.01, 0.5, 1.9])
def test_a_matrix_is_raised_in_place_and_keeps_its_zeros(exponent):
    D = cdist(*2 * [plain.regression(N=13)[0]])
    values = D.copy()
    raise_to(values, exponent)
    assert_allclose(values, D**exponent, 1e-13)


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_an_overflow_does_not_turn_into_a_number(bad):
    values = np.array([1.0, bad])
    raise_to(values, 0.5)
    assert_array_equal(np.isfinite(values), [True, False])


@pytest.mark.parametrize("squares", [True, False], ids=["squares", "absolute"])
@pytest.mark.parametrize("beta", [-2, 1e-4, 0.9])
@pytest.mark.parametrize("width", [1, 4, 7])  # absolute sums take four at a time
def test_the_learnt_distance_equals_its_formula(width, beta, squares):
    A, _, B = plain.regression(M=width)
    weights = np.geomspace(0.1, 5, width)
    coordinates = Coordinates.with_ranks(ESD().fit(A), A)  # even inputs need no ranks
    learnt = Learnt(coordinates, squares, weights, beta)
    S = abs((B[:, None] - A) / A.std(axis=0)) ** (1 + squares) @ weights
    found = learnt.pairwise(learnt.embed(B), learnt.embed(A))
    assert_allclose(found, ((1 + S) ** beta - 1) / beta, 1e-8, 1e-10)


@pytest.mark.parametrize("squares", [True, False], ids=["squares", "absolute"])
def test_the_learnt_distance_with_gaps_and_a_direction(squares):
    A, _, B = plain.regression()
    B[B < 0.2] = np.nan
    gaps, direction = ESD().fit(A), np.array([[0.5], [-1], [0], [2]])
    weights = np.geomspace(0.1, 5, 5)
    learnt = Learnt(Coordinates.with_ranks(gaps, A).along(direction), squares, weights, 0.5)
    mapping = np.c_[np.eye(4), direction] / A.std(axis=0)[:, None]
    means, variances = gaps.moments(B)
    queries = Located(means @ mapping, variances @ mapping**2)
    S = plain_sums(queries, Located(A @ mapping, None), weights, squares)
    assert_allclose(learnt.pairwise(learnt.embed(B), learnt.embed(A)), 2 * np.sqrt(1 + S) - 2)


def test_only_a_skewed_input_also_enters_as_its_rank():
    rng = np.random.default_rng(0)
    A = np.c_[rng.random(500), rng.lognormal(0, 2, 500), rng.random(500) < 0.1, np.ones(500)]
    coordinates = Coordinates.with_ranks(ESD().fit(A), A)
    Z = coordinates(A).means
    assert Z.shape == (500, 5)
    ranks = A[:, 1].argsort().argsort()
    assert_allclose(Z[:, 4], (ranks - ranks.mean()) / ranks.std(), atol=0.15)
    assert spearmanr(Z[:, 4], ranks).statistic == pytest.approx(1)
    beyond = coordinates(np.array([[0, -1e9, 0, 5], [0, 1e9, 0, -5]])).means
    assert_allclose(beyond[:, 3:], [[0, Z[:, 4].min()], [0, Z[:, 4].max()]])


@pytest.mark.parametrize("seed", range(4))
def test_the_best_shares_equal_scipys(seed, monkeypatch):
    monkeypatch.setattr(blend, "DOUBT", 0)
    rng = np.random.default_rng(seed)
    errors = rng.standard_normal((4, 50, 2)) + rng.uniform(0, 3, (4, 1, 1)) * rng.normal(
        size=(50, 2)
    )
    expected = minimize(
        lambda shares: (np.tensordot(shares, errors, 1) ** 2).mean(), np.full(4, 0.25),
        bounds=[(0, 1)] * 4, constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
        tol=1e-13,
    ).x  # fmt: skip
    for unit in 1e-200, 1, 1e200:
        assert_allclose(best_shares(unit * errors), expected, atol=1e-5)


def test_shares_for_awkward_errors():
    errors = np.random.default_rng(0).standard_normal((3, 40, 1))
    gappy = np.pad(errors, ((0, 0), (0, 5), (0, 0)), constant_values=np.nan)
    assert_allclose(best_shares(gappy), best_shares(errors))
    assert_allclose(best_shares(errors[[0, 0]]), 0.5)
    assert_allclose(best_shares(errors * [[[1]], [[0]], [[1]]]), [0, 1, 0], atol=1e-9)
    for nothing in 0, np.nan:
        assert_allclose(best_shares(errors * nothing), 1 / 3)


def test_the_logarithm_evens_out_either_skew_and_is_undone():
    Y = np.random.default_rng(0).lognormal(0, 0.7, (300, 2)) * [1, -1e6] + [-50, 3]
    Y[::9, 0] = np.nan
    logarithm = Logarithm.fit(Y)
    T = logarithm.apply(Y)
    assert_allclose(logarithm.undo(T), Y, 1e-10)
    assert (abs(skew(T, nan_policy="omit")) < 0.4 * abs(skew(Y, nan_policy="omit"))).all()
    assert_allclose(np.nanstd(T, axis=0), np.nanstd(Y, axis=0))
    assert np.isfinite(logarithm.undo(np.array([[1e300, 1e300], [-1e300, -1e300]]))).all()


def test_even_or_constant_targets_get_no_logarithm():
    assert Logarithm.fit(np.random.default_rng(0).standard_normal((300, 2))) is None
    assert Logarithm.fit(np.ones((300, 1))) is None


def test_an_unbiased_logarithm_gives_the_targets_mean():
    rng = np.random.default_rng(0)
    Y, weights = rng.lognormal(0, 1, (300, 1)), rng.random(300)
    logarithm = Logarithm.fit(Y)
    shrunk = (logarithm.apply(Y) + logarithm.apply(Y).mean()) / 2  # as predictions are
    assert weights @ logarithm.undo(shrunk) < 0.95 * weights @ Y
    assert_allclose(weights @ logarithm.unbiased(shrunk, Y, weights).undo(shrunk), weights @ Y)
