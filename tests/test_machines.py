"""Other people's machines: their BLAS, memory limits, back ends, encodings and disks."""

import errno
import os
import pkgutil
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from io import BytesIO, TextIOWrapper
from types import SimpleNamespace

import numpy as np
import pandas as pd
import plain
import pytest
from conftest import ROOT
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import LibController

import experiments
from experiments import convergence
from experiments.common.output import save_grid, write_csv, write_text
from mlm_numba import MLMRegressor
from mlm_numba.regression import fewer_references
from mlm_numba.runtime import blas, blas_limits, cgroups, memory
from mlm_numba.runtime.tasks import map_tasks
from mlm_numba.runtime.threads import blas_threads, map_blocks

GIB = 2**30


@pytest.mark.parametrize("size", [1, 7, 8, 23, 50])
def test_tiles_give_the_plain_products(size, monkeypatch):
    monkeypatch.setattr(blas, "TILE", 7)
    monkeypatch.setattr(blas, "PANEL", 5)
    a = np.random.default_rng(0).standard_normal((size, 60)).T
    matrix = np.eye(size)
    blas.add_gram(matrix, a)
    expected = np.eye(size) + a.T @ a
    assert_allclose(matrix, np.tril(expected), atol=1e-12)
    assert blas.cholesky(matrix)
    assert_allclose(matrix, np.linalg.cholesky(expected), atol=1e-12)


def test_no_symmetric_routine_gets_an_order_that_crashes_openblas(monkeypatch):
    orders = {}

    def record(library, name, *arguments):
        order = next(argument for argument in arguments if isinstance(argument, int))
        orders[name] = max(orders.get(name, 0), order)

    monkeypatch.setattr(blas, "_call", record)
    matrix = np.broadcast_to(0.0, (50_000, 50_000))  # takes no memory
    for work in lambda: blas.add_gram(matrix, np.zeros((1, 50_000))), lambda: blas.cholesky(matrix):
        orders.clear()
        work()
        assert max(orders["dsyrk"], orders.get("dpotrf", 0)) <= 8_000


class FakeBlas:
    """Eight threads, counted for the process as by OpenBLAS, or for each thread as by MKL."""

    user_api, internal_api, info = "blas", "fake", LibController.info
    num_threads = LibController.num_threads

    def __init__(self, state):
        self.state = state

    def get_num_threads(self):
        return getattr(self.state, "count", 8)

    def set_num_threads(self, count):
        self.state.count = count


@pytest.fixture(params=[SimpleNamespace, threading.local], ids=["shared", "per thread"])
def count(request, monkeypatch):
    """Reads the thread count of a stand-in for BLAS."""
    fake = FakeBlas(request.param())
    found = SimpleNamespace(select=lambda user_api: SimpleNamespace(lib_controllers=[fake]))
    monkeypatch.setattr(blas_limits, "ThreadpoolController", lambda: found)
    monkeypatch.setattr(blas_limits, "_libraries", cache(blas_limits._libraries.__wrapped__))
    return fake.get_num_threads


def test_each_thread_of_a_pool_has_one_blas_thread(count):
    def work(part):
        with blas_limits.limited(4):
            inside = count()
        return inside, count()

    assert map_blocks(work, range(6), 3) == [(1, 1)] * 6
    assert count() == 8


def test_overlapping_limits_hold_and_are_lifted_in_both_threads(count):
    with ThreadPoolExecutor(1) as other, ExitStack() as theirs:
        with blas_threads(1):
            other.submit(theirs.enter_context, blas_threads(1)).result()
            assert count() == 1
        assert other.submit(count).result() == 1
        other.submit(theirs.close).result()
        assert (count(), other.submit(count).result()) == (8, 8)


def v2(limit, used=0, cache=0):
    stat = f"anon 1\nfile {used * GIB}\nactive_file {cache * GIB}\ninactive_file {cache * GIB}\n"
    most = limit * GIB if limit else "max"
    return {"memory.max": most, "memory.current": used * GIB, "memory.stat": stat}


def v1(limit, used=0, cache=0, inherited=2**33):
    stat = f"inactive_file 0\ntotal_inactive_file {cache * GIB}\n"
    return {
        "memory.limit_in_bytes": (limit or 2**33) * GIB,
        "memory.usage_in_bytes": used * GIB,
        "memory.stat": f"{stat}hierarchical_memory_limit {inherited * GIB}\n",
    }


V1, V2 = "cgroup cgroup rw,cpu,memory", "cgroup2 cgroup2 rw"
TREES = {  # the process's groups, the type of mount, its root, the folders, and the GiB left
    "v2 container": ("0::/", V2, "/", {".": v2(8, 3)}, 5),
    "v2 job": ("0::/job/step", V2, "/", {"job": v2(8, 3), "job/step": v2(None, 1)}, 5),
    "v2 tighter step": ("0::/job/step", V2, "/", {"job": v2(8, 3), "job/step": v2(2, 1)}, 1),
    "v2 full parent": ("0::/a/b", V2, "/", {"a": v2(9, 8), "a/b": v2(4, 1)}, 1),
    "v2 cache": ("0::/job", V2, "/", {"job": v2(8, 7, cache=2)}, 5),
    "v2 over the limit": ("0::/job", V2, "/", {"job": v2(8, 9)}, 0),
    "v2 another's limit": ("0::/a", V2, "/", {"a": v2(None, 1), "b": v2(1)}, 64),
    "v2 no controller": ("0::/a/b", V2, "/", {"a": v2(8), "a/b": {}}, 8),
    "v1 job": ("4:cpu,memory:/a/b\n0::/", V1, "/", {"a": v1(8, 5, 2), "a/b": v1(None, 1)}, 5),
    "v1 container": ("4:memory:/docker/c\n3:pids:/", V1, "/docker/c", {".": v1(8, 3)}, 5),
    "v1 hidden parent": ("4:memory:/pod/c", V1, "/pod/c", {".": v1(None, 1, inherited=4)}, 3),
    "v1 limit alone": ("4:memory:/", V1, "/", {".": {"memory.limit_in_bytes": GIB}}, 1),
    "v1 unlimited": ("4:memory:/", V1, "/", {".": v1(None, 3)}, 64),
    "no groups": ("", V2, "/", {}, 64),
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """64 GiB free, and an empty folder in place of /proc/self."""
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    free = SimpleNamespace(available=64 * GIB)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: free)
    return tmp_path


@pytest.mark.parametrize("name", TREES)
def test_the_memory_guard_sees_control_groups(name, machine):
    groups, kind, root, folders, left = TREES[name]
    mount = machine / "control groups"
    for folder, files in folders.items():
        (mount / folder).mkdir(parents=True, exist_ok=True)
        for file, content in files.items():
            (mount / folder / file).write_text(f"{content}\n")
    escaped = mount.as_posix().replace(" ", r"\040")
    mounts = f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:2 {root} {escaped} rw shared:9 - {kind}\n"
    (machine / "mountinfo").write_text(mounts, "utf-8")
    (machine / "cgroup").write_text(groups)
    assert memory.available_bytes() == left * GIB
    with pytest.raises(memory.NotEnoughMemory, match=f"{left}.0 GiB is free"):
        memory.require((left + 1) * GIB / 8, "This", "")


def test_the_memory_guard_off_linux(machine):
    assert memory.available_bytes() == 64 * GIB


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_a_fit_in_slabs_is_the_same_under_every_back_end(backend, monkeypatch):
    monkeypatch.setattr(fewer_references, "SLAB_ROWS", 500)
    X, Y, queries = plain.regression(N=3000)
    model = MLMRegressor(10, n_jobs=1)
    expected = model.fit(X, Y).predict(queries)
    with parallel_config(backend=backend, n_jobs=2):
        assert_array_equal(model.fit(X, Y).predict(queries), expected)


@pytest.mark.parametrize(("n_jobs", "most"), [(1, 1), (2, 4)])
def test_outcomes_come_in_order_and_do_not_pile_up(n_jobs, most):
    made, seen = [], []

    def work(number):
        made.append(number)
        return number

    with parallel_config(backend="threading", n_jobs=n_jobs):
        for outcome in map_tasks(work, range(21)):
            assert len(made) - len(seen) <= most
            seen.append(outcome)
    assert seen == list(range(21))


COMMANDS = [each.name for each in pkgutil.iter_modules(experiments.__path__)]


@pytest.mark.parametrize("option", ["--help", "--list"])
@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "common"])
def test_help_and_list_in_a_code_page(name, option, monkeypatch):
    command = import_module(
        f"experiments.{name}" + ".__main__" * (name in ("benchmark", "ranging"))
    )
    monkeypatch.setattr(sys, "stdout", TextIOWrapper(out := BytesIO(), "cp1252"))
    with pytest.raises(SystemExit, match="0"):
        command.main([option])
    sys.stdout.flush()
    assert (b"--dataset" if option == "--help" else b"newton") in out.getvalue()


@pytest.fixture
def study(tmp_path):
    """Options for a small study whose names are not in cp1252."""
    X, Y, _ = plain.regression(N=60, M=3, L=2)
    pd.DataFrame(np.c_[X, Y], columns=list("abcσμ")).to_csv(tmp_path / "small.csv", index=False)
    data = ["--dataset", str(tmp_path / "small.csv"), "--n-targets", "2", "--references", "0.3"]
    return [*data, "--solver", "lm", "--initializer", "lls", "--out", str(tmp_path / "out")]


def test_a_study_in_a_code_page_writes_utf_8(study, python, tmp_path):
    locale = {"PYTHONIOENCODING": "cp1252", "LC_ALL": "C", "PYTHONUTF8": "0"}
    script = "import sys; from experiments.convergence import main; main(sys.argv[1:])"
    # The fixture would decode the output as UTF-8, so redirect it as a shell does.
    redirect = "import os; os.dup2(os.open('log', os.O_WRONLY | os.O_CREAT), 1); os.dup2(1, 2); "
    python("-c", redirect + script, *study, "--splits", "1", **locale)
    assert "Tables and figures are in" in (tmp_path / "log").read_text("cp1252")
    assert "σ, μ" in (tmp_path / "out" / "convergence.csv").read_text("utf-8")


def test_a_line_profile_in_a_code_page(study, tmp_path, monkeypatch):
    pytest.importorskip("line_profiler")
    (tmp_path / "mine.py").write_text(
        "from mlm_numba import register_solver\n"
        "@register_solver('mine')\n"
        "def mine(point, s):\n"
        "    return 0.0, True  # λ × 2\n",
        "utf-8",
    )
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(sys, "stdout", TextIOWrapper(BytesIO(), "cp1252"))
    options = ["--plugin", str(tmp_path / "mine.py"), "--solver", "mine"]
    import_module("experiments.profiling").main([*study, *options])
    assert "# λ × 2" in (tmp_path / "out" / "profiling.txt").read_text("utf-8")


WRITERS = {
    "a.csv": lambda path: write_csv(pd.DataFrame({"a": [1]}), path),
    "a.txt": lambda path: write_text(path, "new"),
    "a.png": lambda path: save_grid(
        path, [("", pd.DataFrame())], [lambda rows, ax: ax.plot([1], label="a")]
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_failed_write_keeps_the_old_file(name, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / name).write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=f"No space left.*{name}"):
        WRITERS[name](tmp_path / name)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "old"}


def test_a_resume_names_damaged_files_and_runs_their_cells_again(study, tmp_path, capsys):
    damage = [b"", b'{"results": [{"rm', b"\xff\0", b"[]", b'{"results": 1}']
    options, out = [*study, "--splits", "5", "--jobs", "1"], tmp_path / "out"
    convergence.main(options)
    before = pd.read_csv(out / "convergence.csv")
    record = out / "convergence.cells" / "settings.json"
    cells = [file for file in record.parent.iterdir() if file != record]
    for file, content in zip(cells, damage, strict=True):
        file.write_bytes(content)
    convergence.main(options)
    said = capsys.readouterr().err
    assert all(f"{file} is damaged" in said for file in cells)
    assert_array_equal(pd.read_csv(out / "convergence.csv")["rmse"], before["rmse"])
    record.write_text("")
    with pytest.raises(ValueError, match="settings.json is damaged"):
        convergence.main(options)


@pytest.mark.skipif(os.name != "posix" or not shutil.which("make"), reason="needs make and sh")
@pytest.mark.parametrize("folder", ["bin", "Scripts"])
def test_make_finds_python_in_a_new_environment(folder, tmp_path):
    checkout = tmp_path / "My Documents"
    checkout.mkdir()
    for name in "Makefile", "setup.cfg":
        shutil.copy(ROOT / name, checkout)
    (checkout / "python").write_text('#!/bin/sh\necho "ran $*"\n')
    (checkout / "python").chmod(0o755)
    (checkout / "venv.sh").write_text(f"mkdir -p $3/{folder} && cp -p python $3/{folder}")
    command = ["make", "run", "PYTHON=sh venv.sh", "VENV=.venv", "ARGS="]
    said = subprocess.check_output(command, cwd=checkout, text=True)
    assert "ran -m pip install" in said and "ran -m experiments.convergence" in said
