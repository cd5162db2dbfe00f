"""The accuracy study on real targets, classes and several labels."""

import os
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.metrics import mean_pinball_loss

import mlm_numba
from experiments import accuracy
from experiments.accuracy import boosting, scores
from experiments.accuracy.held_out import with_test_file
from experiments.accuracy.ratios import ratios
from experiments.accuracy.tasks import as_task, guess_task
from experiments.common.protocol import Split, make_protocol, study_parser
from experiments.common.rows import Sizes
from mlm_numba.datasets import load_dataset

needs_catboost = pytest.mark.skipif(not find_spec("catboost"), reason="needs the benchmark extra")
FIRST_COLUMNS = (
    "dataset distance selector missing_rate split timed K share solver initializer rmse arrmse "
    "threads python numpy scipy numba scikit-learn fit_seconds error targets code settings"
)


@pytest.fixture(autouse=True)
def small_files(tmp_path, monkeypatch, request):
    """Tables of 60 rows with gaps in their inputs, in the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("experiments.accuracy.estimators.N_TREES", 20)
    if "drawn" not in request.node.name:
        monkeypatch.setattr("experiments.accuracy.command.draw_all", lambda _: None)
    a, b = np.random.default_rng(0).random((2, 60))
    inputs = pd.DataFrame({"a": a, "b": np.where(b < 0.1, np.nan, b)})
    grade = np.digitize(a, [0.3, 0.6])
    targets = {
        "real": {"y": a + b},
        "flat": {"y": 1.0},
        "grades": {"y": grade},
        "kinds": {"y": np.array(["low", "mid", "top"])[grade]},
        "tags": {"p": np.where(a > 0.5, "yes", "no"), "q": np.where(b > 0.5, "y", "n"), "r": "no"},
    }
    for name, columns in targets.items():
        inputs.assign(**columns).to_csv(f"{name}.csv", index=False)


def run(options):
    accuracy.main(["--out", "out", "--jobs", "1", "--splits", "1", *options.split()])
    return pd.read_csv("out/accuracy.csv").set_index("solver", drop=False)


def first_split(data):
    return make_protocol(study_parser("", "").read([]), [data]).split(data, 0)


def write(name, text):
    with open(name, "w") as file:
        file.write(text)
    return name


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        (Sizes(), (40, 20)),
        (Sizes(50, 30), (40, 20)),
        (Sizes(10), (10, 50)),
        (Sizes(10, 30), (10, 30)),
        (Sizes("rest", 5), (55, 5)),
        (Sizes(first_test_row={"real": 45}), (45, 15)),
        (Sizes(10, 5, {"real": 45}), (10, 5)),
    ],
)
def test_sizes_of_a_split(sizes, expected):
    train, test = sizes.divide(load_dataset("real.csv"), np.random.default_rng(0))
    assert (len(train), len(test)) == expected and len({*train, *test}) == sum(expected)
    assert not sizes.first_test_row or train.max() < 45 <= test.min()


def test_the_file_says_what_the_task_is():
    def declared(*kinds):
        header = "".join(f"@attribute y{i} {kind}\n" for i, kind in enumerate(kinds))
        rows = "".join(f"{i}{f',{i % 2}' * len(kinds)}\n" for i in range(6))
        path = write("t.arff", f"@attribute x real\n{header}@data\n{rows}")
        return guess_task(load_dataset(path, n_targets=len(kinds)))

    assert declared("{0,1,2}") == "classes" and declared("{0,1}", "{1,0}") == "labels"
    assert declared("real") == declared("real", "real") == declared("{0,1}", "real") == "real"
    assert guess_task(load_dataset("kinds.csv")) == "classes"
    assert guess_task(load_dataset("tags.csv", n_targets=3)) == "labels"
    for name in "grades.csv", "digits", "wine", "breast_cancer":
        assert guess_task(load_dataset(name)) == "real"


def test_text_and_numbers_give_the_same_classes():
    results = run("--dataset kinds.csv grades.csv --task classes --estimators ExtraTrees")
    assert results["log_loss"].nunique() == 1 and (results["error_rate"] < 0.5).all()


def test_options_for_regression_keep_classes_real(capsys):
    results = run("--dataset kinds.csv --estimators KernelRidge --no-sweep")
    assert results["rmse"].item() > 0 and "makes them real targets" in capsys.readouterr().out


def test_small_classes_and_rows_with_unknown_labels_are_left_out_aloud(capsys):
    data = load_dataset(write("t.csv", "x,y\n1,a\n2,a\n3,b\n4,c\n5,c\n6,?\n7,c\n"))
    assert_array_equal(as_task(data, "classes", 2, None).Y.T, [[0, 0, np.nan, 2, 2, np.nan, 2]])
    data = load_dataset(write("t.csv", "x,p,q\n1,yes,0\n2,no,1\n3,?,1\n4,no,0\n"), n_targets=2)
    assert_array_equal(
        as_task(data, "labels", None, None).Y, [[1, 0], [0, 1], [np.nan] * 2, [0, 0]]
    )
    printed = capsys.readouterr().out
    assert "left out: b (1)" in printed and "labels are left out: 1" in printed


def test_a_test_file_is_read_as_the_training_file_was():
    data = load_dataset(write("train.csv", "k,x,y\nu,1,cat\nv,2,dog\nu,3,dog\nv,4,?\n"))
    joined = with_test_file(data, write("test.csv", "Y,x,k\nDog,5,v\nant,6,w\n"))
    assert_array_equal(joined.X[4:], [[0, 1, 5], [np.nan, np.nan, 6]])
    assert_array_equal(as_task(joined, "classes", None, 4).Y.T, [[0, 1, 1, np.nan, 1, 2]])
    with pytest.raises(ValueError, match="'y' are missing"):
        with_test_file(data, write("test.csv", "x,k\n5,v\n"))


def test_interval_scores_are_the_pinball_losses_of_the_bounds():
    y = np.array([0.0, 1, 5, -2])
    split = Split(None, np.array([[0.0, 7], [1, 7]]), None, np.c_[y, [7] * 4], 0)
    lower, upper = np.tile([[-1.0, 7]], (4, 1)), np.tile([[2.0, 7]], (4, 1))
    pinball = mean_pinball_loss(y, lower[:, 0], alpha=0.1)
    pinball += mean_pinball_loss(y, upper[:, 0], alpha=0.9)
    assert scores.interval_scores(split, lower, upper, 0.8) == pytest.approx(
        {"coverage": 0.5, "interval_score": 10 * pinball}
    )


def test_split_conformal_intervals_cover_as_promised():
    def width(n_rows):
        Y = np.r_[np.zeros(3 * n_rows // 4), 1 + np.arange(n_rows // 4)][:, None]
        model = DummyRegressor(strategy="constant", constant=0)
        lower, upper = boosting.split_conformal(
            boosting.PerTarget(lambda: model, DummyRegressor.predict), Y, Y, Y[:1], 0.9
        )
        return (upper - lower).item()

    # A new error falls below the 18th of 19 with probability 18 / 20.
    assert (width(4 * 19), width(4 * 9), width(4 * 8)) == (36, 18, np.inf)


def test_a_class_that_training_lacked_is_an_error_without_a_log_loss():
    split = Split(None, np.array([[0], [2]]), np.arange(4), np.array([[0], [1], [2], [2]]), 0)
    table = np.array([[0.8, 0.2], [0.5, 0.5], [0.4, 0.6], [0.9, 0.1]])
    model = SimpleNamespace(
        predict=lambda X: 2 * table[X].argmax(1), predict_proba=table.__getitem__
    )
    assert scores.class_scores(model, split) == pytest.approx(
        {"error_rate": 0.5, "log_loss": -np.log([0.8, 0.6, 0.1]).mean(), "unseen_rows": 1}
    )


def test_label_scores_worked_by_hand():
    truth = np.array([[1, 0, 0], [0, 0, 1], [0, 0, 0]])
    found = np.array([[0.9, 0.2, 0.0], [0.4, 0.1, 0.3], [0.1, 0.1, 0.0]])
    model = SimpleNamespace(predict=lambda _: found > 0.5, decision_function=lambda _: found)
    split = Split(None, np.array([[1, 0, 0], [0, 1, 0]]), None, truth, 0)
    assert scores.label_scores(model, split) == pytest.approx(
        {"ranking_loss": 0.25, "micro_f1": 2 / 3, "micro_f1_matched": 0.8, "unseen_rows": 1}
    )


def test_ratios_pair_their_splits_and_name_what_they_leave_out():
    index = pd.MultiIndex.from_product([["a", "b", "c"], [0, 1]])
    table = pd.DataFrame({"us": [1, 50, 7, 9, 1e-17, 0], "them": [2, np.nan, 1, 1, 0, 0]}, index)
    found, (note,) = ratios(table, "us", ["them"])
    assert_allclose(found["them"], [0.5, 8, np.nan, 2, 4.25, 8, 3])
    assert "leaves out c:" in note
    assert ratios(table, "us", ["them"], more_is_better=True)[0]["them"]["worst"] == 0.5


@needs_catboost
def test_catboost_runs_with_its_defaults_and_writes_nothing():
    from catboost import CatBoostRegressor

    before = set(os.listdir())
    results = run("--dataset real.csv flat.csv --no-sweep --intervals --estimators CatBoost")
    assert set(os.listdir()) - before == {"out"}
    split = first_split(load_dataset("real.csv"))
    model = CatBoostRegressor(random_seed=split.seed, verbose=False, thread_count=1)
    errors = model.fit(split.X, split.Y).predict(split.X_test) - split.Y_test[:, 0]
    assert_allclose(results["rmse"], [np.sqrt(np.mean(errors**2)), 0])
    assert list(results["interval_score"] > 0) == [True, False]


@needs_catboost
def test_baselines_take_a_label_never_on_and_a_single_class_and_are_drawn():
    write("one.csv", "a,b,y\n1,2,low\n2,1,low\n3,3,low\n")
    options = "--dataset tags.csv one.csv --test-file tags.csv kinds.csv --n-targets 3,1"
    results = run(f"{options} --estimators ExtraTrees CatBoost").set_index("task")
    assert (results["micro_f1"]["labels"] > 0.9).all()
    assert_allclose(results["error_rate"]["classes"], np.mean(pd.read_csv("kinds.csv").y != "low"))
    assert {"accuracy_labels.png", "accuracy_classes.png"} <= set(os.listdir("out"))


def test_without_catboost(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "catboost", None)
    with pytest.raises(ValueError, match=r"CatBoost is not installed.*\[benchmark\]"):
        run("--dataset real.csv --estimators CatBoost")
    results = run("--dataset real.csv --no-sweep")
    assert "CatBoost is left out" in capsys.readouterr().out
    assert set(results.index) == {"MLMRegressorCV", "EMLMRegressor", "ExtraTrees", "KernelRidge"}
    assert " ".join(results).startswith(FIRST_COLUMNS)


def test_the_tuned_regressors_intervals():
    results = run("--dataset real.csv --no-sweep --intervals 0.8 --estimators MLMRegressorCV")
    split = first_split(load_dataset("real.csv"))
    y = split.Y_test[:, 0]
    model = mlm_numba.MLMRegressorCV(random_state=split.seed).fit(split.X, split.Y[:, 0])
    lower, upper = model.predict_interval(split.X_test, coverage=0.8)
    assert results["coverage"].item() == pytest.approx(np.mean((lower <= y) & (y <= upper)))


def test_the_classifiers_on_classes(capsys):
    results = run("--dataset kinds.csv --estimators MLMClassifierCV MLMClassifier")
    assert (results["error_rate"] < 0.5).all() and list(results["log_loss"] > 0) == [True, False]
    assert "MLMClassifierCV's error over that of others" in capsys.readouterr().out


def test_the_classifiers_on_labels():
    results = run("--dataset tags.csv --n-targets 3 --estimators MLMClassifierCV MLMClassifier")
    assert (results["ranking_loss"] < 0.3).all() and (results["micro_f1"] > 0.5).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("real.csv --task classes", "has fractions"),
        ("real.csv --task labels", "two targets or more"),
        ("real.csv --task labels --n-targets 2", "a label is 0 or 1"),
        ("tags.csv --task classes --n-targets 3", "takes one target"),
        ("kinds.csv --min-class-rows 50", "two classes or more"),
        ("grades.csv --min-class-rows 5", "is for classes"),
        ("grades.csv --estimators MLMClassifier", "another --task"),
        ("real.csv --no-sweep --solver lm", "is for the sweep"),
        ("real.csv --no-sweep --estimators none", "Nothing would run"),
        ("kinds.csv --intervals", "needs real targets"),
        ("real.csv --intervals 90", "between 0 and 1"),
        ("real.csv --train-rows rest", "needs --test-rows"),
        ("real.csv --train-rows rest --test-rows 3000", "0 rows for training"),
        ("real.csv --n-targets 1,1", "2 counts for 1"),
        ("real.csv --test-file real.csv flat.csv", "2 file"),
        ("real.csv --test-file kinds.csv", "has text"),
    ],
)
def test_mistakes_are_refused_before_any_fit(options, cause):
    with pytest.raises(ValueError, match=cause):
        run(f"--dataset {options}")
    assert not os.path.exists("out")


def test_public_files_get_their_task(data_dir):
    cmc = load_dataset(data_dir / "classification" / "cmc.arff")
    assert guess_task(cmc) == "classes"
    sizes = np.unique(as_task(cmc, "classes", 12, None).Y, return_counts=True)[1]
    assert list(sizes) == [629, 333, 511]
    flags = load_dataset(data_dir / "multilabel" / "flags-train.arff", n_targets=7)
    flags = with_test_file(flags, data_dir / "multilabel" / "flags-test.arff")
    assert guess_task(flags) == "labels"
    assert as_task(flags, "labels", None, 129).Y.sum(axis=1).mean() == pytest.approx(
        3.392, abs=1e-3
    )
    assert guess_task(load_dataset("sf1", data_dir=data_dir)) == "real"
