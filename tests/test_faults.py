"""Awkward arrays, sizes and limits: a right, finite answer or a clear error."""

import pickle
import tracemalloc

import numpy as np
import plain
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mlm_numba import EMLMRegressor, MLMClassifier, MLMClassifierCV, MLMRegressor, MLMRegressorCV
from mlm_numba.regression import references, rows
from mlm_numba.runtime import memory

X, Y, QUERIES = plain.regression()
REGRESSORS = [MLMRegressor, MLMRegressorCV, EMLMRegressor]


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("scale", ["minmax", None])
@pytest.mark.parametrize("form", ["float32", "uint8", "int64", "object", "fortran", "strided"])
def test_any_layout_gives_the_same_answer_and_is_left_alone(form, scale, kind):
    clean = [(100 * abs(a)).round() for a in (X, Y, QUERIES)]
    changes = {"fortran": np.asfortranarray, "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2]}
    given = [changes.get(form, lambda a: a.astype(form))(a) for a in clean]
    for array in given:
        array.flags.writeable = False
    model = kind(20, scale=scale)
    assert_allclose(
        model.fit(*given[:2]).predict(given[2]), model.fit(*clean[:2]).predict(clean[2])
    )


@pytest.mark.parametrize("kind", REGRESSORS)
def test_one_or_two_rows_and_equal_rows(kind):
    assert_allclose(kind().fit(X[:1], Y[:1]).predict(QUERIES), np.tile(Y[0], (15, 1)))
    assert_allclose(kind().fit([[0], [2]], [1, 5]).predict([[0], [1], [2]]), [1, 3, 5], atol=1e-6)
    assert_allclose(kind().fit(np.ones((3, 2)), [1, 2, 3]).predict([[1, 1], [0, 9]]), 2)
    assert_allclose(kind().fit(X, np.full(80, 4.0)).predict(QUERIES), 4)


@pytest.mark.parametrize("n_references", [1.0, 90])
@pytest.mark.parametrize("gap", [1e-16, 1e-14, 1e-12, 1e-10, 1e-8, 1e-6])
def test_nearly_equal_rows_act_as_equal_rows(gap, n_references):
    twins = np.vstack([X, X[:20]])
    nudged = twins + gap * np.random.default_rng(0).standard_normal(twins.shape)
    model, targets = MLMRegressor(n_references), np.vstack([Y, Y[:20]])
    assert_allclose(model.fit(nudged, targets).predict(X), Y, atol=1e-3)
    assert_allclose(model.predict(QUERIES), MLMRegressor().fit(X, Y).predict(QUERIES), atol=0.1)


@pytest.mark.parametrize("scale", ["minmax", None])
@pytest.mark.parametrize("n_references", [1.0, 40, 6])
@pytest.mark.parametrize("size", [1e-100, 1e100])
@pytest.mark.parametrize("kind", REGRESSORS)
def test_magnitudes(kind, size, n_references, scale):
    gappy = np.where(X < 0.1, np.nan, X)
    model = kind(n_references, scale=scale)
    expected = model.fit(gappy, Y).predict(QUERIES)
    for x_unit, y_unit in (size, size), (size, 1 / size):
        predicted = model.fit(gappy * x_unit, Y * y_unit).predict(QUERIES * x_unit)
        assert_allclose(predicted / y_unit, expected, atol=1e-6)


def test_what_floating_point_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="X varies by 1e.200.*minmax"):
        MLMRegressor(scale=None).fit(X * 1e200, Y)
    with pytest.raises(ValueError, match="Row 1 of X is so far"):
        MLMRegressor(scale="minmax").fit(X, Y).predict([X[0], X[1] * 1e200])
    with pytest.raises(ValueError, match="X holds dates"):
        MLMRegressor().fit(np.c_[np.arange(3).astype("datetime64[D]")], [1, 2, 3])
    for data in (X * np.inf, Y), (X, Y * np.inf), ([[None], [np.inf]], [1, 2]):
        with pytest.raises(ValueError, match="infinity"):
            MLMRegressor().fit(*data)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(120))
def test_random_awkward_tables(seed):
    rng = np.random.default_rng(seed)
    n, width, n_targets = rng.choice([1, 2, 3, 7, 40]), rng.choice([1, 2, 9]), rng.choice([1, 4])
    A, B = rng.standard_normal((n + 5, width)), rng.standard_normal((n, n_targets))
    A, B = (a.round() if rng.random() < 0.4 else a for a in (A, B))
    if rng.random() < 0.4:
        A = A[rng.integers(3, size=n + 5)] + rng.choice([0, 1e-15, 1e-11]) * A
    A, B = (a * 10.0 ** rng.choice([-100, 0, 0, 100]) for a in (A, B))
    A[rng.random(A.shape) < rng.choice([0, 0.5])] = np.nan
    B[1:][rng.random(B[1:].shape) < rng.choice([0, 0.3])] = np.nan
    kind = rng.choice([*REGRESSORS, MLMClassifier, MLMClassifierCV])
    model = kind(
        float(rng.choice([0.1, 0.6, 1])),
        str(rng.choice(["maximin", "random", "kmeans"])),
        scale=rng.choice(["minmax", None]),
        random_state=0,
    )
    if kind in (MLMClassifier, MLMClassifierCV):
        scores = model.fit(A[:n], np.isnan(B[:, 0]) + (B[:, 0] > 0) * 2).decision_function(A)
        assert np.isfinite(scores).all()
        return
    model.fit(A[:n], B)
    solvers = [] if kind is EMLMRegressor else ["exact", "damped_newton", "lls"]
    for y in [model.predict(A), *(model.solve(A, solver).y for solver in solvers)]:
        assert (abs(y[:n]) <= 30 * np.nanmax(abs(B))).all()
        assert np.isfinite(y).all()
    complete = not np.isnan(A).any() and not np.isnan(B).any()
    if complete and model.n_references == 1 and kind is not MLMRegressorCV:
        scaled = A[:n] / abs(A).max()
        if len(np.unique(scaled.round(6), axis=0)) == n:
            assert_allclose(model.predict(A[:n]), B, atol=1e-6 * abs(B).max())


@pytest.mark.parametrize("solver", ["cubic", "lm"])
def test_many_queries_take_the_memory_of_a_block(solver):
    A, B, queries = plain.regression(N=500, M=20, L=2, n=60_000)
    model, answers = MLMRegressor(solver=solver, n_jobs=2).fit(A, B), []
    slices = [model.solve(queries[top : top + 777]).y for top in range(0, 3000, 777)]
    assert peak_bytes(lambda: answers.append(model.solve(queries).y)) < 20 * 2**20
    assert_allclose(answers[0][: 4 * 777], np.vstack(slices), atol=1e-6)


@pytest.mark.parametrize("solver", ["cubic", "exact"])
def test_the_full_model_peaks_below_1_3_n_squared(solver):
    A, B, queries = plain.regression(N=3000, n=1000)
    A[1] = A[0]
    model = MLMRegressor(solver=solver, n_jobs=2)
    model.fit(A[:300], B[:300]).predict(queries)
    assert peak_bytes(lambda: model.fit(A, B).predict(queries)) < 1.3 * 8 * 3000**2


def test_a_memory_mapped_table_is_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "HELD_CELLS", 0)
    A, B, queries = plain.regression(N=200_000, M=60, L=1)
    np.save(tmp_path / "A.npy", A.astype(np.float32))
    mapped, model = np.load(tmp_path / "A.npy", mmap_mode="r"), MLMRegressor(30, n_jobs=2)
    small = len(pickle.dumps(model.fit(mapped[:5000], B[:5000])))
    assert peak_bytes(lambda: model.fit(mapped, B)) < A.nbytes / 2
    assert len(pickle.dumps(model)) < 1.01 * small
    expected = plain.predict(
        *(a.astype(np.float32).astype(float) for a in (A, B, queries)), model.reference_indices_
    )
    assert_allclose(
        model.set_params(scale=None, selector=model.reference_indices_)
        .fit(mapped, B)
        .predict(queries),
        expected,
        atol=1e-5,
    )


@pytest.mark.parametrize("kind", [*REGRESSORS, MLMClassifier])
def test_a_fit_that_cannot_fit_is_refused_before_memory_is_taken(kind):
    A = np.arange(1e6)[:, None]

    def refused():
        with pytest.raises(MemoryError, match=r"needs [\d,.]+ GiB.*n_references"):
            kind(1.0).fit(A, A[:, 0] % 2)

    assert peak_bytes(refused) < 10 * A.nbytes


def test_auto_takes_all_rows_up_to_a_cap_and_within_memory(monkeypatch):
    monkeypatch.setattr(references, "AUTO_ALL_ROWS", 79)
    monkeypatch.setattr(references, "AUTO_REFERENCES", 30)
    assert_array_equal(MLMRegressor().fit(X[:79], Y[:79]).reference_indices_, range(79))
    assert len(MLMRegressor().fit(X, Y).reference_indices_) == 30
    monkeypatch.setattr(memory, "ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available_bytes", lambda: 50_000)
    with pytest.warns(UserWarning, match="Memory is short"):
        assert 1 < len(MLMRegressor().fit(X, Y).reference_indices_) < 30


@pytest.mark.parametrize("n_references", [1.0, 5])
def test_progress_is_shown_when_asked(n_references, capsys):
    MLMRegressor(n_references).fit(X, Y)
    assert not capsys.readouterr().err
    MLMRegressor(n_references, verbose=True).fit(X, Y)
    assert "100%" in capsys.readouterr().err
