"""EM, the expected squared distance, and gaps in inputs and targets."""

import pickle

import numpy as np
import plain
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas import DataFrame
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from mlm_numba import (
    EMImputer,
    EMLMRegressor,
    MLMRegressor,
    MLMRegressorCV,
    expected_squared_distances,
    registered,
)
from mlm_numba.datasets import load_dataset
from mlm_numba.missing.mixture import Mixture, conditional_moments, expect

NAN = np.nan
X, Y, QUERIES = plain.regression()


def punch(A, rate=0.3, seed=0):
    return np.where(np.random.default_rng(seed).random(A.shape) < rate, NAN, A)


def random_gaussian(width, seed):
    rng = np.random.default_rng(seed)
    root = rng.standard_normal((width, width))
    return rng.standard_normal(width), root @ root.T + 0.1 * np.eye(width)


def conditional(row, mean, covariance):
    """The textbook formula, through the covariance of the observed entries."""
    gap, seen = np.isnan(row), ~np.isnan(row)
    slopes = covariance[:, seen] @ np.linalg.inv(covariance[seen][:, seen])
    spread = (covariance - slopes @ covariance[seen]) * np.outer(gap, gap)
    law = seen.any() and multivariate_normal(mean[seen], covariance[seen][:, seen])
    return mean + slopes @ (row - mean)[seen], spread, law.pdf(row[seen]) if law else 1.0


def test_rows_with_no_common_entries():
    gaussian = {"mean": [0, 0], "covariance": [[1, 0.5], [0.5, 1]]}
    esd = expected_squared_distances([[2, NAN], [NAN, NAN]], [[NAN, 2], [1, 2]], **gaussian)
    assert_allclose(esd.diagonal(), [3.5, 7])


def test_esd_against_monte_carlo():
    rng, (mean, covariance) = np.random.default_rng(0), random_gaussian(4, 0)
    rows = punch(rng.multivariate_normal(mean, covariance, 6), 0.5)
    draws = [
        rng.multivariate_normal(*conditional(row, mean, covariance)[:2], 100_000) for row in rows
    ]
    expected = [[((a - b) ** 2).sum(axis=1).mean() for b in draws] for a in draws]
    assert_allclose(
        expected_squared_distances(rows, mean=mean, covariance=covariance), expected, 0.02
    )


@pytest.mark.parametrize("width", [3, 22])
def test_the_e_step_of_a_mixture_is_the_textbooks(width):
    weights, parts = np.array([0.3, 0.7]), [random_gaussian(width, seed) for seed in (1, 2)]
    mixture = Mixture.from_covariances(weights, *map(np.array, zip(*parts, strict=True)))
    rows = punch(np.random.default_rng(0).multivariate_normal(*parts[0], 200), 0.5)
    rows[0] = NAN
    found, (means, variances) = expect(mixture, rows, True), conditional_moments(mixture, rows)
    scatter = 0
    for i, row in enumerate(rows):
        m, spreads, density = map(
            np.array, zip(*(conditional(row, *p) for p in parts), strict=True)
        )
        shares = weights * density / (weights @ density)
        assert found.log_likelihoods[i] == pytest.approx(np.log(weights @ density), abs=1e-8)
        assert_allclose(means[i], shares @ m, atol=1e-8)
        within = spreads.diagonal(axis1=1, axis2=2)
        assert_allclose(variances[i], shares @ (within + (m - shares @ m) ** 2), atol=1e-8)
        scatter += shares[:, None, None] * spreads
    assert_allclose(found.scatter, scatter, atol=1e-7)


@pytest.mark.parametrize("n_components", [1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_the_objective_never_falls(seed, n_components, monkeypatch):
    for name in "GAUSSIAN_TOL", "MIXTURE_TOL":
        monkeypatch.setattr(f"mlm_numba.missing.em.{name}", -np.inf)  # so that a fall is no stop
    monkeypatch.setattr("mlm_numba.missing.em.BOLD", 1.0)
    rows = np.random.default_rng(seed).exponential(size=(60, 4)) @ random_gaussian(4, seed)[1]
    objectives = EMImputer(n_components).fit(punch(rows, 0.4)).objectives_
    assert len(objectives) == 100
    assert np.diff(objectives).min() > -1e-9
    monkeypatch.undo()
    assert np.diff(EMImputer(n_components).fit(punch(rows, 0.4)).objectives_).min() > -1e-9


def test_em_finds_the_gaussian_when_gaps_depend_on_what_is_seen():
    mean, covariance = random_gaussian(3, 3)
    rows = np.random.default_rng(0).multivariate_normal(mean, covariance, 8000)
    rows[rows[:, 0] > mean[0] + 0.5 * covariance[0, 0] ** 0.5, 1] = NAN
    gappy = rows[np.isnan(rows[:, 1])][:50]
    expected = [conditional(row, mean, covariance)[0] for row in gappy]
    assert_allclose(EMImputer().fit(rows).transform(gappy), expected, atol=0.1)


def test_the_criterion_finds_clusters_and_only_those():
    rng = np.random.default_rng(0)
    cloud = rng.standard_normal((600, 3))
    clusters = cloud + 9 * np.array([[0, 0, 0], [1, 1, 0], [2, 0, 1]])[rng.integers(3, size=600)]
    assert [EMImputer("auto").fit(punch(a, 0.2)).n_components_ for a in (cloud, clusters)] == [1, 3]


@pytest.mark.parametrize("n_references", [1.0, 50, 8])
def test_the_model_is_least_squares_on_the_esd_with_a_zero_diagonal(n_references):
    train, queries = punch(X), np.vstack([punch(QUERIES, seed=1), punch(X)[:5]])
    model = MLMRegressor(n_references, distance="esd", scale=None).fit(train, Y)
    chosen = model.reference_indices_
    Dx, d = (
        np.sqrt(expected_squared_distances(train)),
        np.sqrt(expected_squared_distances(train, queries)),
    )
    expected = plain.per_target(plain.weights(Dx[:, chosen], d[chosen].T), Y, chosen)
    assert_allclose(model.predict(queries), expected, atol=1e-7)


def test_esd_is_euclidean_without_gaps():
    assert_allclose(expected_squared_distances(X, QUERIES), cdist(X, QUERIES, "sqeuclidean"))
    each = [MLMRegressor(distance=name).fit(X, Y).predict(QUERIES) for name in ("esd", "euclidean")]
    assert_array_equal(*each)


def test_gaps_at_predict_only():
    rng = np.random.default_rng(0)
    twins = rng.random((300, 1)) + 0.01 * rng.standard_normal((300, 2))
    model = MLMRegressor().fit(twins, twins[:, 0])
    stored = pickle.dumps(model)
    assert_allclose(model.predict([[NAN, 0.2], [0.8, NAN]]), [0.2, 0.8], atol=0.02)
    assert pickle.dumps(model) == stored


def test_euclidean_refuses_gaps_and_names_the_remedy():
    model = MLMRegressor(distance="euclidean").fit(X, Y)
    for call in lambda: model.predict(punch(QUERIES)), lambda: model.fit(punch(X), Y):
        with pytest.raises(ValueError, match="NaN.*distance='esd'"):
            call()


@pytest.mark.parametrize("selector", registered("selector"))
@pytest.mark.parametrize("solver", registered("solver"))
def test_esd_combines_with_every_part(solver, selector):
    A, B, _ = plain.regression(N=400)
    A = punch(np.c_[A, A], 0.2)
    model = MLMRegressor(100, selector, random_state=0).fit(A[:300], B[:300])
    assert ((model.solve(A[300:], solver).y - B[300:]) ** 2).mean() < 0.4 * B.var(axis=0).mean()


def test_an_empty_column_is_named_and_ignored():
    with pytest.warns(UserWarning, match="no values in column 'b'"):
        model = MLMRegressor().fit(DataFrame({"a": [0, 1, 3], "b": NAN}), [0, 2, 5])
    assert model.predict(DataFrame({"a": [1, 2], "b": 9})) == pytest.approx([2, 3.5])


@pytest.mark.parametrize("kind", ["empty row", "constant", "collinear", "wide", "one value"])
def test_awkward_tables_beat_the_mean(kind):
    rng = np.random.default_rng(0)
    hidden = rng.random((90, 2))
    A = hidden @ rng.standard_normal((2, 150 if kind == "wide" else 5))
    A += 0 if kind == "collinear" else 0.05 * rng.standard_normal(A.shape)
    A[:, 0] = 4 if kind == "constant" else A[:, 0]
    A = punch(A)
    A[[0, -1]] = NAN if kind == "empty row" else A[[0, -1]]
    A[2:60, 1] = NAN if kind == "one value" else A[2:60, 1]
    assert MLMRegressor().fit(A[:60], hidden[:60]).score(A[60:], hidden[60:]) > 0.5


@pytest.mark.parametrize("n_references", [1.0, 0.5])
@pytest.mark.parametrize("kind", [MLMRegressor, EMLMRegressor])
def test_each_target_uses_every_row_that_has_it(kind, n_references):
    gappy = np.c_[punch(Y[:, :2]), Y[:, 2]]
    predicted = kind(n_references).fit(X, gappy).predict(QUERIES)
    for y, column in zip(gappy.T, predicted.T, strict=True):
        seen = ~np.isnan(y)
        assert_allclose(column, kind(n_references).fit(X[seen], y[seen]).predict(QUERIES))


def test_joint_solvers_fill_target_gaps_with_conditional_means():
    gappy = np.c_[punch(Y[:, :2]), Y[:, 2]]
    model = MLMRegressor(solver="exact", scale=None)
    expected = model.fit(X, EMImputer().fit_transform(gappy)).predict(QUERIES)
    assert_allclose(model.fit(X, gappy).predict(QUERIES), expected, atol=1e-9)


def test_rows_without_a_target_are_counted_and_left_out():
    y = np.where(np.arange(80) % 10, Y[:, 0], NAN)
    with pytest.warns(UserWarning, match="8 rows have no target"):
        model = MLMRegressor(selector=np.arange(15)).fit(X, y)
    assert list(model.reference_indices_) == [i for i in range(15) if i % 10]
    with pytest.raises(ValueError, match="Target 'b' has no values"):
        model.fit(X, DataFrame({"a": y, "b": NAN}))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [MLMRegressor, MLMRegressorCV])
@pytest.mark.parametrize(
    ("name", "targets", "least"),
    [
        ("osales", None, 0.2),
        ("forms/autompg.arff", None, 0.8),
        ("forms/airquality.csv", ["Ozone"], 0.4),
    ],
)
def test_natural_gaps(data_dir, name, targets, least, kind):
    data = load_dataset(
        data_dir / name if "." in name else name, data_dir=data_dir, targets=targets
    )
    test = np.arange(len(data.X)) % 3 == 0
    assert np.isnan(data.X).any()
    assert kind().fit(data.X[~test], data.Y[~test]).score(data.X[test], data.Y[test]) > least


def test_a_rarely_filled_column_is_ignored():
    rare = np.r_[0.5, 0.501, np.full(78, NAN)]
    with pytest.warns(UserWarning, match="too few values in column 4"):
        model = MLMRegressor().fit(np.c_[X, rare], Y)
    expected = MLMRegressor().fit(X, Y).predict(QUERIES)
    assert_allclose(model.predict(np.c_[QUERIES, QUERIES[:, 0]]), expected)


@pytest.mark.parametrize("form", [np.ma.masked_invalid, lambda a: DataFrame(a).astype("Float64")])
def test_masked_and_nullable_gaps(form):
    gappy = punch(X), np.c_[punch(Y[:, :2]), Y[:, 2]]
    given = [form(a) for a in gappy]
    for masked in filter(np.ma.isMaskedArray, given):
        masked.data[masked.mask] = -999
    assert MLMRegressor().fit(*given).score(*given) == MLMRegressor().fit(*gappy).score(*gappy)
