"""Accuracy on real targets, classes or several labels, beside outside baselines.

Real targets also get a sweep of K and solvers: the chapter's Figure 3.
"""

import argparse
from collections.abc import Sequence
from functools import partial

from experiments.accuracy import boosting
from experiments.accuracy.estimators import ESTIMATORS, NAMES
from experiments.accuracy.figures import draw_all
from experiments.accuracy.held_out import with_test_file
from experiments.accuracy.measure import Plan, measure
from experiments.accuracy.tables import show_all
from experiments.accuracy.tasks import TASKS, as_task, guess_task
from experiments.common.cli import Parser, count, read_datasets
from experiments.common.protocol import make_protocol, study_parser
from experiments.common.runner import run_study
from experiments.common.store import versions
from mlm_numba.datasets import Dataset

SWEEP_OPTIONS = ("references", "solver", "initializer")
# Every task's CSV begins with these, so that a reader by position finds them.
COLUMNS = [
    "dataset", "distance", "selector", "missing_rate", "split", "timed", "K", "share", "solver",
    "initializer", "rmse", "arrmse", "threads", *versions(), "fit_seconds", "error", "targets",
    "code", "settings",
]  # fmt: skip


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().read(argv)
    _check_names(args.estimators or [])
    datasets, first_test_row = _read(args)
    tasks = {data.name: args.task or _task(data, args) for data in datasets}
    plan = _plan(args, tasks)
    datasets = [
        as_task(data, tasks[data.name], args.min_class_rows, first_test_row.get(data.name))
        for data in datasets
    ]
    defaults = {"solver": ["newton", "lm"], "initializer": ["t_mean"]}
    given_split = {"splits": 1, "first_test_row": first_test_row} if first_test_row else None
    protocol = make_protocol(args, datasets, given_split, False, **defaults)
    columns = [name for name in COLUMNS if name != "fit_seconds" or plan.estimators]
    run = run_study(
        "accuracy", partial(measure, plan=plan), protocol, datasets, args,
        lambda split: split == 0, columns, **plan._asdict(),
    )  # fmt: skip
    show_all(run.tables["results"], plan.intervals)
    draw_all(run)
    run.finish()


def _parser() -> Parser:
    parser = study_parser("accuracy", __doc__)
    parser.add_argument(
        "--task", choices=TASKS, help="what the targets are (default: as the file declares them)"
    )
    parser.add_names(
        "--estimators",
        help=f"which of {', '.join(NAMES)} to run, or none (default: all that suit the task)",
    )
    parser.add_argument(
        "--no-sweep", action="store_true", help="run only the estimators, and no K or solver"
    )
    parser.add_argument(
        "--intervals",
        nargs="?",
        const=0.9,
        type=float,
        metavar="COVERAGE",
        help="also score prediction intervals (default coverage: 0.9)",
    )
    parser.add_argument(
        "--min-class-rows", type=count, metavar="COUNT", help="leave out the smaller classes"
    )
    parser.add_names("--test-file", help="a file of test rows for each data set, in their order")
    return parser


def _check_names(named: list[str]) -> None:
    if unknown := set(named) - {"none", *NAMES}:
        raise ValueError(f"Unknown estimator {min(unknown)!r}: choose from {', '.join(NAMES)}.")
    if "CatBoost" in named and not boosting.installed_version():
        raise ValueError(f"CatBoost is not installed: {boosting.INSTALL}")


def _read(args: argparse.Namespace) -> tuple[list[Dataset], dict[str, int]]:
    """The data sets, each with its test file's rows at the end, and where those begin."""
    datasets = read_datasets(args, default=["digits"])
    if not args.test_file:
        return datasets, {}
    if len(args.test_file) != len(datasets):
        raise ValueError(
            f"--test-file names {len(args.test_file)} file(s) for {len(datasets)} data set(s)."
        )
    joined = list(map(with_test_file, datasets, args.test_file))
    return joined, {data.name: len(data.X) for data in datasets}


def _task(data: Dataset, args: argparse.Namespace) -> str:
    task, named = guess_task(data), set(args.estimators or ())
    if task == "real":
        return task
    # One-hot targets are a common test of solvers, so options for regression keep their meaning.
    reasons = [name for name in ("paper", *SWEEP_OPTIONS) if getattr(args, name)]
    if named - set(ESTIMATORS[task]) and named <= {"none", *ESTIMATORS["real"]}:
        reasons.append("estimators")
    if reasons:
        print(f"{data.name} has {task}, but --{reasons[0]} makes them real targets; see --task.")
    return "real" if reasons else task


def _plan(args: argparse.Namespace, tasks: dict[str, str]) -> Plan:
    """Refuse options that would have no effect."""
    kinds = set(tasks.values())
    sweep = "real" in kinds and not args.no_sweep
    if not sweep and (idle := [name for name in SWEEP_OPTIONS if getattr(args, name)]):
        raise ValueError(f"--{idle[0]} is for the sweep on real targets, and this run has none.")
    if args.min_class_rows and "classes" not in kinds:
        raise ValueError("--min-class-rows is for classes, and no data set has them; see --task.")
    estimators = _estimators(args, kinds)
    for name, task in tasks.items():
        if not (set(estimators) & set(ESTIMATORS[task]) or (sweep and task == "real")):
            choices = ", ".join(ESTIMATORS[task])
            raise ValueError(f"Nothing would run on {name}: give --estimators some of {choices}.")
    if args.intervals is not None:
        if not 0 < args.intervals < 1:
            raise ValueError("--intervals takes a coverage between 0 and 1, such as 0.9.")
        if "real" not in kinds or not {"MLMRegressorCV", "CatBoost"} & set(estimators):
            raise ValueError("--intervals needs real targets, and MLMRegressorCV or CatBoost.")
    catboost = boosting.installed_version() if "CatBoost" in estimators else None
    return Plan(tasks, estimators, sweep, args.intervals, catboost)


def _estimators(args: argparse.Namespace, kinds: set[str]) -> list[str]:
    suited = list(dict.fromkeys(n for task in TASKS if task in kinds for n in ESTIMATORS[task]))
    if args.estimators:
        named = [name for name in args.estimators if name != "none"]
        if unsuited := [name for name in named if name not in suited]:
            raise ValueError(
                f"{unsuited[0]} does not suit these targets: choose from {', '.join(suited)}, "
                "or give another --task."
            )
        return named
    if args.paper:  # ten splits with a model per target would take most of the run
        suited.remove("CatBoost")
    elif not boosting.installed_version():
        print(f"CatBoost is left out, as it is not installed: {boosting.INSTALL}")
        suited.remove("CatBoost")
    return suited
