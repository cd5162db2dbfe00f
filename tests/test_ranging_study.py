"""python -m experiments.ranging: its readers, its checks and its tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from experiments.ranging import baselines
from experiments.ranging.__main__ import main
from experiments.ranging.checks import check
from experiments.ranging.files import read_survey
from experiments.ranging.sets import load_set, simulate
from experiments.ranging.study import Study
from experiments.ranging.survey import distances, sample
from mlm_numba import locate, multilaterate, register_solver

NAMED = "name,x,y\nA,0,0\nB,8,0\nC,8,6\nD,0,6\n"
NUMBERED = "id,x,y\n2,0,0\n0,8,0\n3,8,6\n1,0,6\n"
BARE = "x,y\n0,0\n8,0\n8,6\n0,6\n"
WIDE = "A,B,C,D\n5,5.5,4.5,5.1\n1,,9,6\n"
RANGES = [[5, 5.5, 4.5, 5.1], [1, np.nan, 9, 6]]
QUICK = ["--objective", "robust", "--solver", "damped_newton", "--initializer", "weighted_j"]


def long_form(header, names="ABCD", more=""):
    cells = [(7, 3, 5.1), (9, 0, 1), (7, 0, 5), (7, 1, 5.5), (9, 3, 6), (7, 2, 4.5), (9, 2, 9)]
    return header + "".join(f"\n{scan},{names[k]},{value}{more}" for scan, k, value in cells)


@pytest.fixture
def read(tmp_path):
    def run(anchors, ranges, **options):
        (tmp_path / "anchors.csv").write_text(anchors, "utf-8")
        (tmp_path / "ranges.csv").write_text(ranges, "utf-8")
        return read_survey(tmp_path / "anchors.csv", tmp_path / "ranges.csv", **options)

    return run


@pytest.mark.parametrize(
    ("anchors", "ranges", "options"),
    [
        (NAMED, WIDE, {}),
        (NAMED, "d;time;b;A;c\n5,1;1;5,5;5;4,5\n6;2;;1;9\n", {}),
        (
            NAMED,
            "D (cm),B (m),A RTT(mm),dist_c_m,A RSS\n510,5.5,5000,4.5,-60\n600,,1e3,9,-70\n",
            {},
        ),
        (NAMED, ",d1,d2,d3,d4\n0,5,5.5,4.5,5.1\n1,1,,9,6\n", {}),
        (NUMBERED, "d0,d1,d2,d3\n5.5,5.1,5,4.5\n,6,1,9\n", {}),
        (BARE, "a,b,c,d\n5,5.5,4.5,5.1\n1,,9,6\n", {}),
        ("0 0\n8 0\n8 6\n0 6\n", "5 5.5 4.5 5.1\n1 nan 9 6\n", {}),
        ("A,0,0\nB,8,0\nC,8,6\nD,0,6\n", WIDE, {}),
        (NAMED, "A,B,C,D\n50,55,45,51\n10,-1,90,60\n", {"na_values": ["-1"], "range_unit": 0.1}),
        (NAMED, WIDE.replace(",,", ",lost,"), {"na_values": ["lost"]}),
        ("Y (dm),X (dm)\n0,0\n0,80\n60,80\n60,0\n", "50,55,45,51\n10,,90,60\n", {}),
        (NAMED, long_form("scan,anchor,range", "abcd"), {}),
        (NAMED, long_form("id,who,d"), {}),
        (NUMBERED, long_form("time,anchor_id,distance", "2031"), {"na_values": ["0"]}),
    ],
)
def test_the_forms_of_the_files(read, anchors, ranges, options):
    survey = read(anchors, ranges, **options)
    assert_allclose(survey.anchors, [[0, 0], [8, 0], [8, 6], [0, 6]])
    assert_allclose(survey.ranges, RANGES)
    assert survey.truth is None


@pytest.mark.parametrize(
    ("anchors", "ranges", "message"),
    [
        ("1,0,0\n2,8,0\n3,8,6\n4,0,6\n", WIDE, "anchors.csv: .*id,x,y or x,y,z"),
        ("name,lat,lon\nA,50.1,8.2\nB,50.2,8.1\n", WIDE, "not lengths"),
        ("name,u,v\nA,0,0\nB,8,0\n", WIDE, "name the coordinates"),
        (NAMED.replace("C", "a"), WIDE, "number 3 repeats the name 'a'"),
        (NAMED.replace("8,6", "8,"), WIDE, "number 3 has no 'y'"),
        (NAMED, WIDE.replace("C", "Cc"), "ranges.csv: .*anchors 'C'.*columns 'Cc'"),
        (NAMED, WIDE.replace("C", "a"), "both ranges to 'A'"),
        (NAMED, "A,B,C,D\n-,-,-,-\n5,5,5,5\n1,2,9,6\n2,3,8,5\n", "holds units"),
        (NAMED, "A (mm),B (m),C,D\n5000,5.5,4.5,5.1\n", "differ in unit"),
        (NAMED, "A,B,C,D,x\n5,5.5,4.5,5.1,4\n", "needs x and y"),
        (NAMED, "A,B,C,D,x,y,z\n5,5.5,4.5,5.1,4,3,1\n", "anchors have no z"),
        (BARE, "5,5.5,4.5,5.1,4,3\n1,2,9,6,1,0\n", "4 anchors but 6 columns"),
        (BARE, "d2,d1,d3,d4\n5,5.5,4.5,5.1\n", "another order"),
        (BARE, "".join(f"{i},5.5,4.5,5.1\n" for i in range(1, 5)), "counts the rows"),
        (NUMBERED, "3,0,2,1\n5,5.5,4.5,5.1\n", "the anchors' ids"),
        (BARE, long_form("scan,anchor,range"), "needs a column called name"),
        (NAMED, long_form("scan,anchor,range", "ABCE"), "'E', which the anchors' file lacks"),
        (NAMED, long_form("scan,anchor,range", "ABCA"), "scan '7' has two rows"),
        (NAMED, long_form("batch,anchor,range"), "column called scan"),
        (NAMED, long_form("scan,anchor,range,dist", more=",1"), "could be the range"),
        (NAMED, "time,anchor,range\n1.1,A,5\n1.2,B,5\n1.3,C,5\n", "fewer than two ranges"),
        (NAMED, "scan,anchor,range,x,y\n1,A,5,0,0\n1,B,5,8,0\n", "differ within scan '1'"),
    ],
)
def test_ambiguous_files_are_refused(read, anchors, ranges, message):
    with pytest.raises(ValueError, match=message):
        read(anchors, ranges)


def test_a_sentinel_does_not_blank_a_coordinate(read):
    rows = "A,B,C,D,true_x,true_y\n0,8,10,6,0,0\n5,5,5,-1,4,-1\n5,5,5,5,-1,-1\n"
    survey = read(NAMED, rows, na_values=["0", "-1"])
    assert_allclose(survey.truth, [[0, 0], [4, -1], [np.nan, np.nan]])
    assert list(survey.n_heard) == [3, 3, 4]
    assert len(survey.scorable()) == 2


def test_what_was_guessed_or_left_out_is_said(read):
    assert "in their order" in read(BARE, WIDE).summary()
    assert "no ranges to 'D'" in read(NAMED, "A,B,C\n5,5,5\n").summary()
    assert "Not used: 'rssi'" in read(NAMED, long_form("t,ap,range,rssi", more=",-9")).summary()


@pytest.mark.parametrize("name", ["gaussian", "obstacles"])
def test_wrong_units_and_sentinels_are_caught(name):
    survey = simulate(name, 0, 60)
    check(survey)
    for factor, advice in (1000, "0.001"), (0.001, "1000"), (1 / 0.3048, "0.3048"):
        with pytest.raises(ValueError, match=f"multiplied by {advice}:"):
            check(replace(survey, ranges=factor * survey.ranges))
    for sentinel in 0, -1, 100:
        with pytest.raises(ValueError, match=f"exactly {sentinel} m.*--na-values"):
            check(replace(survey, ranges=np.where(survey.ranges > 30, sentinel, survey.ranges)))
    with pytest.raises(ValueError, match="true positions do not fit"):
        check(replace(survey, truth=100 * survey.truth))


def test_scipy_gets_the_true_jacobian_and_finds_the_same_minimum():
    survey = simulate("gaussian", 0, 10)
    y, scan = np.array([3.0, 4.0]), (survey.anchors, survey.ranges[0])
    differences = approx_fprime(y, baselines.range_residuals, 1e-7, *scan)
    assert_allclose(baselines.range_jacobian(y, *scan), differences, atol=1e-5)
    found, converged = baselines.scipy_positions(
        survey.anchors, survey.ranges, survey.truth, "linear"
    )
    ours = multilaterate(survey.anchors, survey.ranges, objective="range")
    assert converged.all()
    assert_allclose(found, ours.y, atol=1e-3)


def test_scipy_is_compared_on_the_same_scans(tmp_path, capsys):
    main([*QUICK, "--objective", "squared:inverse_square", "--scipy-scans", "20", "--seed", "3",
          "--out", str(tmp_path)])  # fmt: skip
    assert "fixed sample of 20 scans" in capsys.readouterr().out
    assert (tmp_path / "ranging.png").read_bytes().startswith(b"\x89PNG")
    table = pd.read_csv(tmp_path / "ranging.csv").query("dataset == 'obstacles'")
    assert set(table.query("solver == 'scipy'")["scans"]) == {20}
    assert all(rows["mean"].is_monotonic_increasing for _, rows in table.groupby("scans"))
    survey = simulate("obstacles", 3)
    errors = np.linalg.norm(locate(survey.anchors, survey.ranges).y - survey.truth, axis=1)
    means = table.query("solver == 'locate'").set_index("scans")["mean"]
    assert_allclose(means[[500, 20]], [errors.mean(), errors[sample(500, 20, 3)].mean()])
    (exact,) = table.query("solver == 'exact' and scans == 500").itertuples()
    weighted = multilaterate(survey.anchors, survey.ranges, weights="inverse_square")
    assert exact.mean == pytest.approx(survey.errors(weighted.y).mean())
    assert exact.global_minimum == 1 and np.isnan(exact.best_known)


def test_own_files_in_three_dimensions_without_truth(tmp_path, capsys):
    anchors = np.array([[0, 0, 0], [800, 0, 300], [800, 600, 0], [0, 600, 300], [400, 0, 50]])
    truth = np.array([[300, 200, 100], [500, 400, 150], [100, 100, 100]])
    ranges = pd.DataFrame(10 * distances(truth, anchors)).add_prefix("d")
    ranges.loc[2] = np.nan
    files = tmp_path / "anchors.csv", tmp_path / "=$^$.csv"
    pd.DataFrame(anchors, columns=list("xyz")).to_csv(files[0], index=False)
    ranges.assign(scan=["=1+1", "b", "c"]).to_csv(files[1], index=False)
    options = [*QUICK, "--anchors", files[0], "--ranges", files[1], "--out", tmp_path]
    options = [*map(str, options), "--anchor-unit", "cm"]
    with pytest.raises(ValueError, match="--range-unit"):
        main(options)
    main([*options, "--range-unit", "mm"])
    assert "no true positions" in capsys.readouterr().out
    found = pd.read_csv(tmp_path / "ranging_positions.csv")
    assert_allclose(found[list("xyz")], [*truth[:2], [np.nan] * 3], atol=0.1)
    assert list(found["scan"]) == ["'=1+1", "b", "c"]
    table = pd.read_csv(tmp_path / "ranging.csv")
    assert set(table["measure"]) == {"residual"} and set(table["dataset"]) == {"'=$^$"}


@pytest.mark.parametrize(("near", "height"), [("0,0,0", 1), ("-1,0,9", 5)])
def test_near_chooses_the_side_of_a_ceiling(near, height, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("x,y,z\n0,0,3\n8,0,3\n8,6,3\n0,6,3\n")
    (tmp_path / "r.csv").write_text("x,y,d1,d2,d3,d4\n4,3" + ",5.385" * 4)
    main([*QUICK, "--anchors", "a.csv", "--ranges", "r.csv", "--near", near])
    (found,) = pd.read_csv("results/ranging_positions.csv").itertuples()
    assert found.ambiguous and found.z == pytest.approx(height, abs=0.01)
    assert found.error < 0.01  # horizontal, as the true position has no z


def test_a_failing_solver_does_not_lose_the_others():
    @register_solver("broken")
    def broken(references, distances):
        raise ValueError("no luck")

    outcome = Study(["squared"], ["broken"], ["t_mean"], 0, 5).run(simulate("gaussian", 0, 5))
    assert set(outcome.table["solver"]) == {"exact", "locate", "scipy"}
    assert len(outcome.failures) == 1 and "no luck" in outcome.failures[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--objective hubert", "Did you mean 'huber'"),
        ("--objective range --solver exact", "needs --objective squared"),
        ("--solver cubic", "one axis"),
        ("--dataset digits", "Unknown set"),
        ("--dataset office", "needs --data-dir"),
        ("--data-dir .", "needs wifis.csv"),
        ("--anchors a.csv", "give both"),
        ("--range-unit mm", "apply only"),
    ],
)
def test_mistaken_options(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLM_DATA_DIR", raising=False)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        main(options.split())
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "shape", "error"),
    [("larsson", (18, 10), 1.77), ("building", (19080, 13), 1.75), ("office", (4440, 3), 0.75)],
)
def test_the_public_sets(data_dir, name, shape, error):
    survey = load_set(name, data_dir, 0)
    assert survey.ranges.shape == load_set(name, data_dir / "ranges", 0).ranges.shape == shape
    check(survey)
    found = multilaterate(survey.anchors, survey.ranges, weights="inverse_square")
    assert survey.errors(found.y).mean() == pytest.approx(error, abs=0.01)
