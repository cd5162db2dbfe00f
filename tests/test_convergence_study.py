"""What a paper takes from python -m experiments.convergence, and warm starts in every command."""

import numpy as np
import pandas as pd
import plain
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from experiments import accuracy, convergence, profiling, timing
from experiments.accuracy.figures import draw_sweep
from experiments.common.protocol import WITH_GAPS, make_protocol, study_parser
from experiments.convergence import figures
from experiments.ranging.__main__ import main as ranging
from experiments.ranging.__main__ import own_starts
from mlm_numba import MLMRegressor, compare, load_plugin
from mlm_numba.datasets import load_dataset
from mlm_numba.plots.style import colour

WARM = "warm_$start$_&_a_name_that_goes_on_and_on"
PLUGIN = f"""
import numpy as np
from mlm_numba import register_initializer, register_solver

@register_solver("=closed")
def closed(references, distances):
    return references[distances.argmin(axis=1)]

@register_initializer({WARM!r})
class Warm:
    def fit(self, X, Y):
        self.weights = np.linalg.lstsq(X, Y)[0]

    def __call__(self, references, distances, rng, inputs):
        return inputs @ self.weights
"""
FEW = ["--references", "12", "--solver", "lm", "--initializer", "t_mean,random", "--splits", "2"]


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Runs the command on one.csv, and returns a reader of its tables."""
    monkeypatch.chdir(tmp_path)
    X, Y, _ = plain.regression(N=120, M=3, L=2)
    for name, rows in ("one", slice(75)), ("two", slice(75, None)):
        pd.DataFrame(np.c_[X, Y][rows], columns=[*"abcuv"]).to_csv(f"{name}.csv", index=False)
    (tmp_path / "mine.py").write_text(PLUGIN)

    def run(*options, draw=False):
        with monkeypatch.context() as patch:
            if not draw:
                patch.setattr("experiments.convergence.command.draw_all", lambda *_: None)
            convergence.main(["--dataset", "one.csv", "--n-targets", "2", "--jobs", "1", *options])
        (folder,) = (tmp_path / "results").iterdir()
        return lambda suffix="": pd.read_csv(folder / f"convergence{suffix}.csv")

    return run


def fitted(number):
    data = load_dataset("one.csv", n_targets=2)
    split = make_protocol(study_parser("", "").read([]), [data]).split(data, number)
    return MLMRegressor(12, random_state=split.seed).fit(split.X, split.Y), split


def test_one_command_gives_a_papers_tables_and_figures(study, tmp_path, capsys):
    options = f"--plugin mine.py --solver lm,=closed,cubic --initializer extreme,{WARM} --splits 2 "
    options += "--dataset two.csv --references 12 --tol 1e-6,1e-1 --rank-by evaluations --latex"
    read = study(*options.split(), "--figures", "pdf,svg", "--per-point", draw=True)
    said = " ".join(capsys.readouterr().out.split())
    assert "Too few: with 2 data sets" in said and "overlap" not in said
    assert "Not tested on evaluations, which they lack: =closed" in said
    for name in "", "_curves", "_precision", "_profiles":
        found = {path.suffix for path in tmp_path.glob(f"results/*/convergence{name}.*")}
        assert found >= {".png", ".pdf", ".svg"}
    assert r"warm\_\$start\$\_\&" in next(tmp_path.glob("*/*/*_summary.tex")).read_text("utf-8")

    results, (model, split) = read(), fitted(1)
    own = results.query("dataset == 'one' and split == 1 and tol == 1e-6").set_index("initializer")
    expected = compare(
        model, split.X_test, split.Y_test, solvers=["lm", "cubic"], initializers=["extreme", WARM],
        tol=1e-6,
    ).table.droplevel(0).drop(columns="us_per_point")  # fmt: skip
    assert_allclose(own.loc[expected.index, expected.columns], expected)

    summary = read("_summary")
    blocks = summary[summary["solver"] != "lm"]
    assert set(blocks["solver"]) == {"'=closed", "cubic", "exact"}
    assert blocks[["rank", "iterations", "evaluations"]].isna().all(axis=None)
    chosen = "dataset == 'two' and initializer == 'extreme' and tol == 0.1"
    splits = results.query(chosen)["rmse"]
    found = summary.query(chosen)[["rmse", "rmse_se"]].iloc[0]
    assert_allclose(found, [splits.mean(), splits.std() / 2**0.5])

    steps, points = results.query("solver == 'lm'"), read("_points").query("solver == 'lm'")
    keys, columns = ["dataset", "split", "tol", "initializer"], ["evaluations", "accurate"]
    assert_allclose(points.groupby(keys)[columns].mean(), steps.groupby(keys)[columns].mean())
    loose, tight = steps.groupby("tol")["median_gap"].mean()[[0.1, 1e-6]]
    assert loose > tight
    # The data sets differ in size, and still weigh the same.
    solved = read("_profiles").query("tau > 1e9").set_index("initializer")["solved"]
    shares = steps.query("tol == 1e-6").groupby("initializer")["accurate"].mean()
    assert_allclose(solved[shares.index], shares)


def test_more_splits_and_other_output_reuse_the_cells(study, tmp_path, capsys):
    study(*FEW)
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("results/*/*/*.json")}
    output = "--latex --per-point --figures svg --rank-by evaluations --baseline"
    read = study(*FEW, "--splits", "3", *output.split(), "lm from random")
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    assert set(read("_points")["split"]) == {0, 1, 2}
    assert read("_tests")[["against", "over", "n"]].values.tolist()[0] == [
        "lm from random",
        "split",
        3,
    ]
    assert "The splits of one data set overlap" in capsys.readouterr().out
    timed = study(*FEW, "--rank-by", "time", draw=True)("_summary")
    assert timed[["us_per_point_se", "rank"]].notna().all(axis=None)


def test_multistart_and_gtol_reach_the_solver(study):
    options = "--references 12 --splits 1 --solver lm --initializer t_mean+random --gtol 0.01"
    row = study(*options.split(), "--multistart")().iloc[0]
    model, split = fitted(0)
    found = [
        model.solve(split.X_test, "lm", "t_mean+random", multistart=True, gtol=gtol).n_evals.mean()
        for gtol in (0.01, None)
    ]
    assert row["evaluations"] == pytest.approx(found[0]) and found[0] < found[1]


def test_gaps_compare_euclidean_with_esd(study, tmp_path):
    options = "--references 12 --splits 2 --solver exact --missing-rate 0,0.3"
    read = study(*options.split(), draw=True)
    rmse = read("_distances").pivot(index="missing_rate", columns="distance", values="rmse")
    assert set(rmse) == set(WITH_GAPS) == set(read("_ranks")["method"])
    assert np.ptp(rmse.loc[0]) < 1e-9 and rmse.loc[0.3].nunique() == 3
    assert len(list(tmp_path.glob("results/*/convergence_distances.png"))) == 1


def test_the_published_distance_stays_and_quotes_are_optional(study):
    data = [load_dataset("one.csv", n_targets=2)]

    def distances(*options):
        args = study_parser("", "").read(["--missing-rate", "0.3", *options])
        return make_protocol(args, data, distance=WITH_GAPS).distance

    assert distances("--paper") == ["esd"]
    assert distances("--distance", "euclidean(impute=mean),euclidean(impute='em')") == WITH_GAPS[1:]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--distance euclidean(impute=median)", "impute must be 'mean'"),
        ("--distance euclidean(impute=None) --missing-rate 0.1", "cannot take gaps"),
        ("--baseline lm", "not one of: .*lm from t_mean"),
        ("--tol 0.1,-1", "--tol"),
        ("--gtol -1", "--gtol"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(options, cause, study, tmp_path):
    with pytest.raises(ValueError, match=cause):
        study(*options.split())
    assert not (tmp_path / "results").exists()


def test_by_default_cubic_is_shown_per_target(study):
    rows = study("--references", "12", "--splits", "1", "--initializer", "lls")()
    model, split = fitted(0)
    found = rows.query("solver == 'cubic' and initializer == 'per target'")["rmse"].item()
    assert found == pytest.approx(split.errors(model.predict(split.X_test))["rmse"])


@pytest.mark.parametrize(
    ("command", "more"),
    [(accuracy, "--splits 1 --estimators none"), (timing, "--splits 1"), (profiling, "")],
)
def test_warm_starts_in_the_other_commands(command, more, study, tmp_path):
    options = "--dataset one.csv --n-targets 2 --references 12 --solver lm --plugin mine.py "
    options += f"--initializer extreme+{WARM} --multistart --gtol 1e-3 --out out {more}"
    command.main(options.split())
    (path,) = tmp_path.glob("out/*.csv")
    assert f"extreme+{WARM}" in set(pd.read_csv(path)["initializer"])
    with pytest.raises(ValueError, match="takes one --tol"):
        command.main([*options.split(), "--tol", "0.1,0.01"])


def test_ranging_has_no_model_to_start_from(study, capsys):
    load_plugin("mine.py")
    assert own_starts() == [] and f"{WARM} is left out" in capsys.readouterr().out
    with pytest.raises(ValueError, match="'extreme' cannot run here.*only ranges"):
        ranging(["--initializer", "extreme"])


def test_two_solvers_whose_names_fall_on_one_colour_are_drawn_apart(tmp_path, monkeypatch):
    names = "mine", next(f"mine{i}" for i in range(200) if colour(f"mine{i}") == colour("mine"))
    plugin = tmp_path / "twins.py"
    plugin.write_text(
        "from mlm_numba import register_solver\nfrom mlm_numba.solvers.lm import lm\n"
        + "".join(f"register_solver({name!r})(lm)\n" for name in names)
    )
    saved = {}
    monkeypatch.setattr(
        figures, "save_figure", lambda f, path, *_, **__: saved.update({path.stem: f})
    )
    options = [
        "--dataset",
        "wine",
        "--splits",
        "1",
        "--references",
        "0.2",
        "--initializer",
        "t_mean",
        "--jobs",
        "1",
    ]
    convergence.main(
        [*options, "--plugin", str(plugin), "--solver", *names, "--out", str(tmp_path)]
    )
    panels = [saved[f"convergence_{kind}"].axes[0] for kind in ("curves", "profiles")]
    rows = pd.DataFrame({"solver": names, "initializer": "t_mean", "share": 1.0, "rmse": 1.0})
    for draw in draw_sweep, timing._draw:
        panels.append(Figure().add_subplot())
        draw(rows, panels[-1], "rmse")
    assert [len({line.get_color() for line in ax.lines}) for ax in panels] == [2] * 4
