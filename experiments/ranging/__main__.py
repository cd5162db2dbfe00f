"""Rank objective × solver × initialiser by position error, beside locate and SciPy."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.common.cli import Parser, count, data_dir, run_command
from experiments.common.output import new_file, write_csv
from experiments.ranging.checks import check
from experiments.ranging.figures import save_figure
from experiments.ranging.files import read_survey
from experiments.ranging.headers import UNITS
from experiments.ranging.report import LEGEND, positions, show_ranking
from experiments.ranging.sets import FILES, SIMULATED, load_set
from experiments.ranging.study import NO_MODEL, USUAL_OBJECTIVES, USUAL_STARTS, WEIGHTED, Study
from experiments.ranging.survey import Survey
from mlm_numba.arrays import Floats, check_count
from mlm_numba.datasets.cells import as_numbers
from mlm_numba.registry import INITIALIZERS, OBJECTIVES


def unit(text: str) -> float:
    metres = UNITS.get(text.lower()) or float(as_numbers([text])[0])
    if not 0 < metres < math.inf:
        raise argparse.ArgumentTypeError(
            f"expected one of {', '.join(UNITS)} or a length in metres, got {text!r}"
        )
    return metres


def point(text: str) -> Floats:
    return np.array(text.split(","), float)


def make_parser() -> Parser:
    parser = Parser("ranging", __doc__, tables=False)
    parser.add_names("--dataset", help=f"any of {', '.join([*SIMULATED, *FILES])}")
    parser.add_names("--objective", help=f"objectives; a name ending in {WEIGHTED} is weighted")
    parser.add_names("--solver", help="solvers, such as newton or 'mine(radius=2)'")
    parser.add_names("--initializer", help="initialisers, such as 't_mean(k=3)' or t_mean+lls")
    parser.add_argument("--seed", type=int, default=0, help="fixes every random choice")
    parser.add_argument(
        "--scipy-scans", type=count, default=500, help="the most scans that SciPy runs on"
    )
    parser.add_argument("--anchors", type=Path, metavar="FILE", help="your anchors: name, x, y, z")
    parser.add_argument("--ranges", type=Path, metavar="FILE", help="your ranges to them")
    parser.add_argument("--anchor-unit", type=unit, help="such as ft (default: m)")
    parser.add_argument("--range-unit", type=unit, help="such as mm (default: the anchors')")
    parser.add_argument(
        "--near", type=point, metavar="X,Y,Z", help="locate takes the mirror image nearer to this"
    )
    parser.add_argument(
        "--unchecked", action="store_true", help="take ranges that look like a mistake as they are"
    )
    return parser


def own_survey(args: argparse.Namespace) -> Survey | None:
    if not (args.anchors or args.ranges):
        if args.na_values or args.anchor_unit or args.range_unit or args.near is not None:
            raise ValueError("--na-values, --near and the units apply only to your own files.")
        return None
    if not (args.anchors and args.ranges):
        raise ValueError("--anchors and --ranges go together: give both files.")
    survey = read_survey(
        args.anchors, args.ranges, args.na_values or (), args.anchor_unit, args.range_unit
    )
    print(survey.summary())
    if not args.unchecked:
        check(survey)
    if args.near is None:
        return survey
    if len(args.near) != (n_axes := survey.anchors.shape[1]):
        raise ValueError(f"--near takes {n_axes} coordinates, as the anchors have.")
    return replace(survey, near=args.near * survey.unit)


def own_starts() -> list[str]:
    """Those of the user's initialisers that can work from ranges alone."""
    own = [part for part in INITIALIZERS if not part.builtin]
    for part in own:
        if part.needs_an_estimator:
            print(f"{part.name} is left out: {NO_MODEL}")
    return [part.name for part in own if not part.needs_an_estimator]


def main(argv: Sequence[str] | None = None) -> None:
    args = make_parser().read(argv)
    study = Study(
        args.objective or USUAL_OBJECTIVES + [p.name for p in OBJECTIVES if not p.builtin],
        args.solver,
        args.initializer or USUAL_STARTS + own_starts(),
        check_count(args.seed, "--seed", 0),
        args.scipy_scans,
    )
    own = own_survey(args)
    surveys = [] if own is None else [own.scorable()]
    usual = () if own is not None else FILES if args.data_dir else SIMULATED
    for name in args.dataset or usual:
        survey = load_set(name, data_dir(args), study.seed)
        print(survey.summary())
        surveys.append(survey.scorable())

    path = new_file(args.out, "ranging")
    if own is not None:  # first, so that a failure in the study does not lose them
        table, target = positions(own), path.with_stem(f"{path.stem}_positions")
        write_csv(table, target)
        print(f"locate's positions are in {target}; {table['ambiguous'].sum():,} are ambiguous.")
    outcomes = []
    for survey in surveys:
        outcomes.append(study.run(survey))
        show_ranking(survey, outcomes[-1].table)
    print(LEGEND)
    write_csv(pd.concat(each.table for each in outcomes).assign(seed=study.seed), path)
    save_figure(path.with_suffix(".png"), surveys, [each.errors for each in outcomes])
    print(f"\nThe table is in {path}, and the figure in {path.with_suffix('.png')}")
    if failures := [failure for each in outcomes for failure in each.failures]:
        raise ValueError(f"{len(failures)} methods failed. The first: {failures[0]}")


if __name__ == "__main__":
    run_command(main)
