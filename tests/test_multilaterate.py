"""The interface of the second stage: choices, traces, results and errors."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import plain
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mlm_numba import multilaterate
from mlm_numba.runtime import memory

T, DELTAS = plain.noisy_problem(0, noise=0.6)


@pytest.mark.parametrize(
    ("settings", "ran"),
    [
        ({}, ("exact", None)),
        ({"trace": True}, ("damped_newton", "t_mean")),
        ({"initializer": ["lls", "random"]}, ("damped_newton", "lls+random")),
        ({"solver": "lm"}, ("lm", "t_mean")),
    ],
)
def test_a_result_names_what_ran(settings, ran):
    result = multilaterate(T, DELTAS, **settings)
    assert (result.solver, result.initializer) == ran


def test_a_closed_form_warns_of_an_unused_start():
    with pytest.warns(UserWarning, match="'exact' takes no start"):
        assert multilaterate(T, DELTAS, "exact", "t_mean").initializer is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((T[0], DELTAS), r"references must be 2-D"),
        ((T, DELTAS[0]), r"distances must be 2-D"),
        ((T[:0], DELTAS[:, :0]), "empty"),
        ((T[1:], DELTAS), "12 columns, but there are 11"),
        ((T * np.inf, DELTAS), "references must be finite"),
        ((T, DELTAS * np.inf), "row 0 holds infinity"),
        ((T, DELTAS * 1j), "complex"),
        ((T, [["a"] * 12]), "table of numbers"),
        ((T, DELTAS, "newtn"), "Did you mean 'newton'"),
        ((T, DELTAS, 3), "not a name"),
        ((T, DELTAS, "cubic"), "one target, not 3"),
        ((T, DELTAS, "lm", "T-mean"), "Did you mean 't_mean'"),
        ((T, DELTAS, "lm", []), "empty"),
        ((T, DELTAS, "lm", "t_mean(K=3)"), "no option 'K'. Its options: k"),
        ((T, DELTAS, "lm", "t_mean(3"), "Cannot read the options"),
        ((T, DELTAS, "lm", "t_mean(k=0)"), "k must be an integer"),
        ((T, DELTAS, "lm", None, -1), "tol must be"),
        ((T, DELTAS, "lm", None, 1e-4, 2.5), "max_iter must be"),
        ((T, DELTAS, "exact", None, 1e-4, 400, True), "damped_newton, dogleg, lm, newton"),
        ((T, DELTAS, "lm", None, 1e-4, 400, [20]), "point numbers below 20"),
    ],
)
def test_errors_name_their_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        multilaterate(*arguments)


def test_no_queries():
    assert multilaterate(T, DELTAS[:0], "newton").y.shape == (0, 3)


@pytest.mark.parametrize("solver", ["newton", "lm"])
def test_a_trace_holds_the_true_values(solver):
    result = multilaterate(T, DELTAS, solver, "delta_pm2", trace=True)
    assert_array_equal(result.y, multilaterate(T, DELTAS, solver, "delta_pm2").y)
    table, least = result.trace.to_frame(), multilaterate(T, DELTAS).cost
    for point, rows in table.groupby("point"):
        path, delta = rows[["y0", "y1", "y2"]].to_numpy(), DELTAS[point]
        assert list(rows["iteration"]) == list(range(result.n_iter[point] + 1))
        assert_allclose(path[-1], result.y[point])
        assert_allclose(rows["cost"], [plain.cost(y, T, delta) for y in path])
        assert_allclose(rows["gap"], rows["cost"] - least[point], atol=1e-9, rtol=1e-9)
        slopes = [np.linalg.norm(plain.gradient(y, T, delta)) for y in path]
        assert_allclose(rows["grad_norm"], slopes, atol=1e-9)
        moved = (rows["step_norm"] * rows["accepted"])[1:]
        assert_allclose(moved, np.linalg.norm(np.diff(path, axis=0), axis=1), atol=1e-12)
    assert table["accepted"].all() == (solver == "newton")


def test_chosen_points_are_traced_across_blocks_and_pickles():
    deltas, chosen = np.tile(DELTAS, (1000, 1)), [3, 19_999, 9_001]
    whole = multilaterate(T, deltas, "lm", trace=True).trace.to_frame()
    expected = whole[whole["point"].isin(chosen)].reset_index(drop=True)
    for trace in chosen, np.isin(np.arange(len(deltas)), chosen):
        result = pickle.loads(pickle.dumps(multilaterate(T, deltas, "lm", trace=trace)))
        pd.testing.assert_frame_equal(result.trace.to_frame(), expected)


def test_a_traces_memory_follows_the_iterations_made():
    multilaterate(T, DELTAS, "lm", trace=True)
    tracemalloc.start()
    multilaterate(T, DELTAS, "lm", trace=True, max_iter=10**9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**18


def test_a_trace_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**26)
    with pytest.raises(MemoryError, match=r"trace needs 0\.\d GiB.*Trace fewer"):
        multilaterate(T, np.broadcast_to(DELTAS[0], (300_000, 12)), trace=True)


def test_stopping_early_is_not_a_missed_minimum():
    T, deltas = plain.noisy_problem(1, K=30, L=6, n=500, noise=1.5)
    exact, early = multilaterate(T, deltas), multilaterate(T, deltas, "lm", "delta_pm2")
    polished = multilaterate(T, deltas, "lm", "delta_pm2", tol=1e-12, max_iter=10**5)
    in_the_right_basin = abs(polished.y - exact.y).max(axis=1) < 1e-5
    assert 0.5 < in_the_right_basin.mean() < 1
    assert_array_equal(early.reached(exact), in_the_right_basin)


def test_a_result_reads_as_a_summary():
    result = multilaterate(T, DELTAS, "newton", max_iter=6)
    text, counts = repr(result), result.to_frame()["status"].value_counts()
    assert "newton from t_mean: 20 points" in text
    assert len(counts) > 1
    assert all(f"{name:<15}{count} " in text for name, count in counts.items())
