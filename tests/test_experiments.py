"""The commands, and the runner behind the studies."""

import json
import os
import signal
import subprocess
import sys
import time
from importlib.util import find_spec

import numpy as np
import pandas as pd
import plain
import pytest
from conftest import ROOT
from numpy.testing import assert_allclose

from experiments import accuracy, convergence, missing, profiling, timing
from experiments.accuracy.estimators import ESTIMATORS
from experiments.benchmark import __main__ as benchmark
from experiments.benchmark import baselines, processes
from experiments.common.protocol import Split, make_protocol, study_parser
from mlm_numba import MLMRegressor, compare, multilaterate
from mlm_numba.datasets import load_dataset

SMALL = ["--references", "0.3,1", "--solver", "lm", "--jobs", "1"]
ABSENT = set() if find_spec("catboost") else {"CatBoost"}
NUMBERS = ["split", "K", "solver", "initializer", "iterations", "global_minimum", "rmse"]
PLUGIN = """
import os, time
import numpy as np
from numba import njit
from mlm_numba import register_initializer, register_solver
from mlm_numba.steps import shifted_step

@register_solver("gauss_newton")
@njit
def gauss_newton(point, s, a=0.1):
    shifted_step(point, a, s)
    return a, True

@register_initializer("centre")
def centre(references, distances, rng):
    {}
    return np.tile(references.mean(axis=0), (len(distances), 1))
"""
OBJECTIVE = """
from mlm_numba import register_objective

@register_objective("mine")
def mine(d, delta, typical):
    residual = d - delta
    return {}
"""
SQUARES = "residual**2, 2 * residual, 2.0"


@pytest.fixture(autouse=True)
def draw_only_where_tested(request, monkeypatch):
    """Figures take longer than these small studies."""
    if not any(word in request.node.name for word in ("library_gives", "share_one_table")):
        monkeypatch.setattr("experiments.convergence.command.draw_all", lambda *_: None)


@pytest.fixture
def table(tmp_path):
    """Options for a small file whose names would trouble a spreadsheet or a plot."""
    X, Y, _ = plain.regression(N=60, M=3, L=2)
    path = tmp_path / r"=$\bad{$.csv"
    pd.DataFrame(np.c_[X, Y], columns=["a", "b", "c", "=1+1", "$/x$"]).to_csv(path, index=False)
    return ["--dataset", str(path), "--n-targets", "2"]


@pytest.fixture
def plugin(tmp_path):
    def write(extra="pass"):
        (tmp_path / "plugin.py").write_text(PLUGIN.format(extra))
        return ["--plugin", str(tmp_path / "plugin.py")]

    return write


@pytest.fixture
def objective(tmp_path):
    def write(returned=SQUARES):
        (tmp_path / "objective.py").write_text(OBJECTIVE.format(returned))
        return ["--plugin", str(tmp_path / "objective.py")]

    return write


def die_once_in_a_worker(marker):
    first = f"os.getpid() != {os.getpid()} and not os.path.exists({str(marker)!r})"
    return f"if {first}: open({str(marker)!r}, 'w'); os.kill(os.getpid(), 9)"


def run(command, out, *options):
    command.main(["--out", str(out), *options])
    return pd.read_csv(out / f"{command.__name__.split('.')[1]}.csv")


def test_convergence_reports_what_the_library_gives(table, tmp_path, capsys):
    results = run(convergence, tmp_path, *table, *SMALL, "--splits", "2")
    assert "60 rows, 3 inputs, 2 targets" in capsys.readouterr().out
    assert {path.name for path in tmp_path.glob("*.png")} == {
        "convergence.png",
        "convergence_curves.png",
        "convergence_profiles.png",
        "convergence_sweep.png",
    }
    assert set(results["targets"]) == {"'=1+1, $/x$"} and results["dataset"][0].startswith("'=")
    assert (results["us_per_point"].notna() == (results["split"] == 0)).all()

    assert set(results["objective"]) == {"squared"} and results["best_known"].isna().all()
    assert set(results["solver"]) == {"lm", "exact"}
    assert list(results)[8:14] == [*NUMBERS[2:5], "converged", *NUMBERS[5:]]
    assert " ".join(results).endswith("objective best_known evaluations accurate tol median_gap")

    data = load_dataset(table[1], n_targets=2)
    split = make_protocol(study_parser("", "").read([]), [data]).split(data, 1)
    result = MLMRegressor(12).fit(split.X, split.Y).solve(split.X_test, "lm")
    row = results.query("split == 1 and K == 12 and initializer == 't_mean'")
    assert row["iterations"].item() == pytest.approx(result.n_iter.mean())
    assert row["rmse"].item() == pytest.approx(np.sqrt(((result.y - split.Y_test) ** 2).mean()))


def test_solver_initializer_and_distance_in_one_table(table, tmp_path, capsys):
    options = (
        "--distance euclidean,esd --missing-rate 0,0.2 --splits 1 --initializer t_mean(k=2),lls"
    )
    results = run(convergence, tmp_path, *table, *SMALL, *options.split())
    rmse = (
        results.query("initializer == 't_mean(k=2)'")
        .groupby(["distance", "missing_rate"])["rmse"]
        .mean()
    )
    assert list(rmse.index) == [("esd", 0), ("esd", 0.2), ("euclidean", 0)]
    assert rmse["esd", 0] == rmse["euclidean", 0] < rmse["esd", 0.2]
    assert "euclidean cannot take gaps, so it runs only at" in capsys.readouterr().out


def test_objectives_share_one_table(table, plugin, tmp_path):
    options = "--splits 1 --references 12 --jobs 1 --initializer random --solver exact "
    options += "gauss_newton(a=1) --objective squared,huber(scale=0.1)"
    results = run(convergence, tmp_path, *table, *plugin(), *options.split())
    assert results.groupby("objective")["solver"].agg(set).to_dict() == {
        "squared": {"exact", "gauss_newton(a=1)"},
        "huber(scale=0.1)": {"best_known", "gauss_newton(a=1)"},
    }
    on_j = results["objective"] == "squared"
    assert (results["global_minimum"].notna() == on_j).all()
    assert (results["best_known"].isna() == on_j).all()
    assert pd.read_csv(tmp_path / "convergence_curves.csv")["objective"].nunique() == 2

    data = load_dataset(table[1], n_targets=2)
    split = make_protocol(study_parser("", "").read([]), [data]).split(data, 0)
    model = MLMRegressor(12, random_state=split.seed).fit(split.X, split.Y)
    asked = {"solvers": "gauss_newton(a=1)", "initializers": "random"}
    expected = compare(model, split.X_test, split.Y_test, objective="huber(scale=0.1)", **asked)
    columns = ["iterations", "best_known", "rmse"]
    assert_allclose(
        results[~on_j].query("initializer == 'random'")[columns], expected.table[columns]
    )


def test_own_objectives_join_in_and_a_broken_one_fails_alone(table, objective, tmp_path):
    options = [*table, *SMALL, "--splits", "1", "--initializer", "t_mean"]
    with pytest.raises(ValueError, match="objective 'mine' returned .* not three numbers"):
        run(convergence, tmp_path, *options, *objective("residual"))
    results = pd.read_csv(tmp_path / "convergence.csv")
    assert (results["error"].notna() == (results["objective"] == "mine")).all()
    assert set(results["objective"]) == {"squared", "mine"}


@pytest.mark.parametrize(
    ("command", "options", "column", "expected"),
    [
        (timing, SMALL[:2], "solver", {"cubic", "newton", timing.SEPARATE}),
        (accuracy, SMALL, "solver", {"cubic", "lm", "exact", *ESTIMATORS["real"]} - ABSENT),
        (missing, ["--missing-rate", "0,0.3", "--jobs", "1"], "strategy", set(missing.STRATEGIES)),
    ],
)
def test_the_other_studies(command, options, column, expected, table, tmp_path):
    results = run(command, tmp_path, *table, "--splits", "1", *options)
    assert set(results[column]) == expected
    assert (results["fit_seconds" if command is timing else "rmse"] > 0).all()
    assert len(list(tmp_path.glob("*.png"))) == 1


def test_errors_are_the_usual_ones():
    split = Split(None, np.array([[0.0, 5], [2, 5]]), None, np.array([[3.0, 5], [np.nan, 5]]), 0)
    assert split.errors(np.array([[2.0, 5], [9, 6]])) == pytest.approx(
        {"rmse": (2 / 3) ** 0.5, "arrmse": 0.5}
    )


def test_the_paper_preset(data_dir):
    data = load_dataset("atp7d", data_dir=data_dir)
    protocol = make_protocol(study_parser("", "").read(["--paper"]), [data])
    assert (protocol.splits, len(protocol.references), len(protocol.pairings(data))) == (10, 10, 6)
    assert protocol.split(data, 0).X.shape == (197, 50)


def test_a_nominal_input_goes_missing_whole(tmp_path):
    (tmp_path / "t.csv").write_text(
        "k,x,y\n" + "".join(f"{'abc'[i % 3]},{i % 7},{i % 5}\n" for i in range(90))
    )
    data = load_dataset(tmp_path / "t.csv")
    gaps = np.isnan(make_protocol(study_parser("", "").read([]), [data]).split(data, 0, 0.5).X)
    assert (gaps[:, :3] == gaps[:, :1]).all() and (gaps[:, 3] != gaps[:, 0]).any()


def test_other_settings_or_edited_code_are_refused(table, plugin, tmp_path):
    options = [*table, *SMALL, "--splits", "1"]
    run(convergence, tmp_path, *options, *plugin())
    before = (tmp_path / "convergence.csv").read_bytes()
    with pytest.raises(ValueError, match="differs in: seed"):
        run(convergence, tmp_path, *options, *plugin(), "--seed", "1")
    with pytest.raises(ValueError, match="differs in: plug-ins"):
        run(convergence, tmp_path, *options, *plugin("# edited"))
    record = tmp_path / "convergence.cells" / "settings.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"code": "older"}))
    with pytest.raises(ValueError, match="differs in: code"):
        run(convergence, tmp_path, *options, *plugin())
    assert (tmp_path / "convergence.csv").read_bytes() == before


def test_a_failure_is_recorded_and_the_rest_go_on(table, plugin, tmp_path):
    with pytest.raises(ValueError, match="2 rows of convergence.csv failed.*'centre' raised Zero"):
        run(convergence, tmp_path, *table, *SMALL, "--splits", "1", *plugin("if 1: 1 / 0"))
    results = pd.read_csv(tmp_path / "convergence.csv")
    assert (results["error"].notna() == (results["initializer"] == "centre")).all()
    assert (results["error"].notna() != results["rmse"].notna()).all()


def test_a_crashed_worker_costs_only_its_cell(table, plugin, tmp_path):
    once = tmp_path / "crashed"
    crash = die_once_in_a_worker(once)
    results = run(convergence, tmp_path, *table, *SMALL, "--jobs", "2", *plugin(crash))
    assert once.exists() and set(results["split"]) == {0, 1, 2} and results["error"].isna().all()


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_killed_run_resumes(table, plugin, tmp_path):
    options, out = (
        [*table, *SMALL, "--splits", "8", *plugin("time.sleep(0.05)")],
        tmp_path / "killed",
    )
    command = [sys.executable, "-m", "experiments.convergence", "--out", out, *options]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None and len(list(out.glob("*/*.json"))) < 3:
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    finished = {path: path.stat().st_mtime_ns for path in out.glob("*/*.json")}
    assert 3 <= len(finished) < 9
    resumed = run(convergence, out, *options)
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    pd.testing.assert_frame_equal(resumed[NUMBERS], run(convergence, tmp_path, *options)[NUMBERS])


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**settings) as cluster:
        yield cluster


def test_a_cluster_gives_the_serial_numbers_though_a_worker_is_killed(
    cluster, table, plugin, tmp_path
):
    once = tmp_path / "killed"
    kill = die_once_in_a_worker(once)
    options = [*table, *SMALL, "--solver", "gauss_newton", "--splits", "5", *plugin(kill)]
    serial = run(convergence, tmp_path / "serial", *options)
    assert not once.exists()
    spread = run(
        convergence, tmp_path / "spread", *options, "--scheduler", cluster.scheduler_address
    )
    assert once.exists()
    pd.testing.assert_frame_equal(serial[NUMBERS], spread[NUMBERS], check_exact=True)


def test_a_streamed_fit_runs_on_a_cluster(cluster, tmp_path):
    from distributed import Client, get_task_stream
    from joblib import parallel_config

    X, Y, queries = plain.regression(N=200_000)
    np.save(tmp_path / "X.npy", np.where(X < 0.02, np.nan, X))
    X, model = np.load(tmp_path / "X.npy", mmap_mode="r"), MLMRegressor(30)
    with Client(cluster), parallel_config(backend="dask"), get_task_stream() as stream:
        spread = model.fit(X, Y).predict(queries)
    assert sum("_slab_sums" in str(task["key"]) for task in stream.data) == 4
    assert_allclose(spread, model.fit(X, Y).predict(queries), atol=1e-9)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--dataset nothing.csv", "nothing.csv"),
        ("--solver newtn", "Did you mean 'newton'"),
        ("--dataset wine --references 500", "more than"),
        ("--distance euclidean --missing-rate 0.3", "Use esd"),
        ("--splits 0", "at least 1"),
        ("--plugin broken.py", "broken.py, line 2: NameError"),
    ],
)
def test_a_mistake_is_one_line(options, cause, python, tmp_path):
    (tmp_path / "broken.py").write_text("\nnothing")
    done = python("-m", "experiments.convergence", *options.split(), check=False)
    assert done.returncode and cause in done.stderr and len(done.stderr.splitlines()) == 1


def test_a_mistaken_objective_is_refused_at_once(table):
    with pytest.raises(ValueError, match="Did you mean 'range'"):
        convergence.main([*table, "--objective", "rang"])
    with pytest.raises(ValueError, match="'exact' minimises only J, and not range or robust"):
        convergence.main([*table, "--objective", "range,robust", "--solver", "lm,exact"])


def test_list_shows_own_parts(plugin, objective, capsys):
    with pytest.raises(SystemExit):
        convergence.main(["--list", *plugin(), *objective()])
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "mine [yours]" in lines[lines.index("objectives") : lines.index("distances")]
    assert "centre [yours]" in lines and any(line.startswith("t_mean(k=5) The") for line in lines)


def test_profiling_reaches_the_lines_of_own_parts(table, plugin, tmp_path):
    pytest.importorskip("line_profiler")
    options = "--solver gauss_newton --initializer centre --missing-rate 0.2 --max-iter 3 --tol 0"
    times = run(profiling, tmp_path, *table, *plugin(), *options.split()).set_index("stage")
    assert (times["fit, ms"][["selection", "distances", "factorisation"]] > 0).all()
    assert (times["predict, ms"][["δ", "reduction", "start", "iterations"]] > 0).all()
    assert times["compile_seconds"].iloc[0] > times["predict, ms"]["iterations"] / 1e3
    real, interpreted = (tmp_path / "profiling.txt").read_text("utf-8").split("TIMES DO NOT")
    assert "Function: centre" in real and "Function: shifted_step" in interpreted
    step = next(line for line in interpreted.splitlines() if "shifted_step(point, a" in line)
    assert int(step.split()[1]) == 20 * 3


def test_profiling_reaches_the_lines_of_an_own_objective(table, objective, tmp_path):
    pytest.importorskip("line_profiler")
    times = run(profiling, tmp_path, *table, *objective(), "--objective", "mine", "--solver", "lm")
    assert set(times["objective"]) == {"mine"}
    interpreted = (tmp_path / "profiling.txt").read_text("utf-8").split("TIMES DO NOT")[1]
    term = next(line for line in interpreted.splitlines() if "residual = d - delta" in line)
    assert int(term.split()[1]) > 20 * 20  # queries × references


def test_the_benchmark_runs(tmp_path):
    results = run(benchmark, tmp_path, "--quick", "--only", ",".join(benchmark.SECTIONS))
    assert set(results["section"]) == set(benchmark.SECTIONS)
    assert (results["seconds"] > 0).all()


def test_a_new_process_does_not_report_its_parents_peak_memory():
    held = np.ones(2**26)  # 512 MiB
    assert processes.peak_resident() > held.nbytes / 2**20
    assert 1 < processes.in_new_process(processes.peak_resident) < 256


def test_the_benchmarks_baselines_do_the_same_work():
    X, Y, queries = plain.regression()
    X[1] = X[0]
    ours = MLMRegressor(scale=None).fit(X, Y[:, 0]).predict(queries)
    assert_allclose(baselines.single_target(X, Y[:, 0], queries), ours, atol=1e-6)
    assert baselines.maximin(X, 20) == list(
        MLMRegressor(20, "maximin", scale=None).fit(X, Y).reference_indices_
    )
    T, deltas = plain.noisy_problem(0, noise=0.05)
    starts = multilaterate(T, deltas, "lls").y
    assert_allclose(baselines.scipy_lm(T, deltas, starts), multilaterate(T, deltas).y, atol=1e-3)
