"""Threads, forks, Ctrl-C and the compile cache."""

import multiprocessing
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import plain
import pytest
from conftest import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_info

from mlm_numba import MLMRegressor

X, Y, QUERIES = plain.regression(N=400, n=3000)
QUERIES[::50, 0] = float("nan")
COUNT_COMPILES = """
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    import numpy as np
    from mlm_numba import *
    {}
print(*sorted({{e.data["dispatcher"].py_func.__name__ for _, e in compiled.buffer}}))
"""
SOLVE = "from mlm_numba import *; print(multilaterate([[0], [4]], [[1, 3]], {!r}).y.round(4)[0, 0])"


@pytest.fixture
def copy(tmp_path):
    """The library, uncompiled, in the folder where the `python` fixture runs."""
    for name in "mlm_numba", "solvers", "initializers":
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


@pytest.mark.parametrize("solver", ["cubic", "lm"])
def test_four_threads_get_the_serial_answers_and_blas_is_restored(solver):
    model = MLMRegressor(solver=solver, n_jobs=2).fit(X, Y)
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(model.predict, [QUERIES] * 8))
    assert threadpool_info() == before
    for y in answers:
        assert_array_equal(y, model.set_params(n_jobs=1).predict(QUERIES))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_predict_in_a_forked_pool():
    model = MLMRegressor(solver="lm", n_jobs=2).fit(X, Y)
    expected = model.predict(QUERIES)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for y in pool.map_async(model.predict, [QUERIES] * 2).get(timeout=120):
            assert_allclose(y, expected)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("phase", ["fit", "predict"])
def test_ctrl_c_stops_between_blocks(phase):
    calls = []

    def distance(A, B):
        calls.append(1)
        if len(calls) == stop_at:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.01)
        return cdist(A, B)

    stop_at, (A, B, _) = 0, plain.regression(N=200_000)
    model = MLMRegressor(100, "random", distance, n_jobs=2).fit(X, Y)
    before, stop_at = threadpool_info(), len(calls) + 6
    with pytest.raises(KeyboardInterrupt):
        model.fit(A, B) if phase == "fit" else model.predict(A)
    assert len(calls) < stop_at + 6
    assert threadpool_info() == before
    assert model.reference_indices_.max() < len(X)


def test_a_second_process_compiles_nothing(python):
    work = "X = np.eye(9); m = MLMRegressor().fit(X, X[:, :2]); m.predict(X); m.solve(X, 'newton')"
    work += "; locate(X[:, :2], X[0] + 1); m.solve(X, objective='huber(scale=0.5)')"
    python("-c", COUNT_COMPILES.format(work))
    assert python("-c", COUNT_COMPILES.format(work)).stdout.split() == []


def test_a_users_step_does_not_recompile_the_driver(python):
    work = "multilaterate(np.eye(2), np.eye(2), {})"
    python("-c", COUNT_COMPILES.format(work.format("'lm'")))
    compiled = python("-c", COUNT_COMPILES.format(work.format("lambda point, s: (0.0, True)")))
    assert compiled.stdout.split() == ["<lambda>"]


def test_a_cold_cache_is_shared_safely_and_edits_take_effect(python, copy):
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda s: python("-c", SOLVE.format(s)), ["newton", "lm", "newton"]))
    assert [run.stdout for run in runs] == ["1.0\n"] * 3
    cached = " ".join(file.name for file in copy.rglob("*.nbc"))
    assert "solvers.lm.lm" in cached and "exact" not in cached and "regression" not in cached
    helper = copy / "mlm_numba" / "steps.py"  # inlined in a cached caller elsewhere
    helper.write_text(helper.read_text().replace("    s[j] = (2", "    s[j] = 0 * (2"))
    assert python("-c", SOLVE.format("newton")).stdout == "2.0\n"


PROBE = """
from mlm_numba.runtime.jit import kernel

@kernel
def second(values):
    return values[1]
"""
CALL_PROBE = """
import os, numba.core.caching, numba.core.ccallback, numpy as np
{}
from mlm_numba.probe import second
try:
    print(second(np.arange(2)[:1]), "loaded" if second.stats.cache_hits else "compiled")
except IndexError:
    print("checked")
"""


@pytest.fixture
def probe(python, copy):
    """Run a kernel of the library that reads past its array, and say what came of it."""
    (copy / "mlm_numba" / "probe.py").write_text(PROBE)
    (copy / "mlm_numba" / "__init__.py").write_text("")  # so that each process starts quickly
    return lambda first="", **env: python("-c", CALL_PROBE.format(first), **env).stdout.strip()


def test_a_debugging_run_and_a_normal_one_never_share_code(probe):
    assert probe(NUMBA_BOUNDSCHECK="1") == "checked"
    assert probe("import mlm_numba.probe; os.environ['NUMBA_BOUNDSCHECK'] = '1'") == "checked"
    assert probe(NUMBA_OPT="0") == "1 compiled"
    assert probe() == "1 compiled"
    assert probe(NUMBA_BOUNDSCHECK="1") == "checked"
    assert probe(NUMBA_NUM_THREADS="1") == "1 loaded"  # as in joblib's workers


def test_a_damaged_cache_file_is_replaced(probe, copy):
    probe()
    (file,) = copy.rglob("*.nbc")
    whole = file.read_bytes()
    for damaged in b"", whole[:1000] + bytes(8 * [255]) + whole[1008:]:
        file.write_bytes(damaged)
        assert probe() == "1 compiled"
    assert probe() == "1 loaded"


@pytest.mark.parametrize("change", ["del {}.FunctionCache", "del {}.Cache._index_key"])
def test_a_numba_with_other_private_classes_compiles_uncached(change, probe, copy):
    assert probe(change.format("numba.core.caching")) == "1 compiled"
    assert not list(copy.rglob("*.nb[ci]"))


def test_with_nowhere_to_cache(python, copy):
    # Files in the folders' places stop even a user for whom permissions do not count.
    for folder in {file.parent for file in copy.rglob("*.py")}:
        (folder / "__pycache__").touch()
    nowhere = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(copy / "solvers" / "lm.py")
    )
    assert python("-c", SOLVE.format("exact"), **nowhere).stdout == "1.0\n"
    assert not list(copy.rglob("*.nbc"))


def test_the_solver_core_passes_with_the_jit_off(python):
    files = [ROOT / "tests" / f"test_{name}.py" for name in ("solvers", "initializers")]
    assert " passed" in python("-m", "pytest", "-q", *files, NUMBA_DISABLE_JIT="1").stdout


BROKEN_PARTS = """
from mlm_numba.registry import register_initializer, register_solver
from mlm_numba.runtime.jit import inner_kernel

@register_solver("overrun")
@inner_kernel
def overrun(point, s):
    s[99] = 1
    return 0.0, True

register_initializer("short")(lambda references, distances, rng: references[:1])
"""
TRY_PARTS = """
import sys, numpy as np
from mlm_numba import *
for file in sys.argv[1:]:
    load_plugin(file)
for pairing in ("overrun", "lls"), ("overrun", "short"):
    try:
        multilaterate(np.eye(2), np.eye(2), *pairing)
    except ValueError as error:
        print(error)
"""


def test_a_part_is_checked_alike_in_a_plug_in_and_among_the_built_ins(python, copy):
    (copy / "solvers" / "mine.py").write_text(BROKEN_PARTS)
    as_plug_in = python("-c", TRY_PARTS, "solvers/mine.py").stdout
    with (copy / "solvers" / "__init__.py").open("a") as file:
        file.write("from mlm_numba.solvers import mine")
    assert python("-c", TRY_PARTS).stdout == as_plug_in
    assert "'overrun' raised IndexError" in as_plug_in and "'short' returned shape" in as_plug_in


def test_default_predictions_come_from_cubic(python, copy):
    source = copy / "solvers" / "cubic.py"
    source.write_text(source.read_text("utf-8").replace("Minimum(z[", "Minimum(0 * z["), "utf-8")
    code = "from mlm_numba import *; print(MLMRegressor().fit([[0], [1]], [2, 4]).predict([[0]]))"
    assert python("-c", code, NUMBA_DISABLE_JIT="1").stdout == "[3.]\n"
