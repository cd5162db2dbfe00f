"""Compare solvers, initialisers and objectives over a sweep of K: the chapter's Figure 1."""

import argparse
from collections.abc import Sequence
from functools import partial

from experiments.common.cli import Parser, read_datasets
from experiments.common.protocol import (
    WITH_GAPS,
    Protocol,
    add_objectives,
    make_protocol,
    study_parser,
    tolerances,
)
from experiments.common.runner import run_study
from experiments.convergence.figures import draw_all
from experiments.convergence.findings import Findings
from experiments.convergence.measure import measure
from experiments.convergence.points import profiles, write_points
from experiments.convergence.tables import report
from mlm_numba.datasets import Dataset
from mlm_numba.plots.style import pairing
from mlm_numba.workbench.comparison import WORK


def make_parser() -> Parser:
    parser = study_parser("convergence", __doc__)
    add_objectives(parser)
    parser.add_argument(
        "--rank-by", choices=list(WORK), default="iterations", help="the measure of work"
    )
    parser.add_argument(
        "--baseline", metavar="PAIRING", help="test only against this, such as 'lm from t_mean'"
    )
    parser.add_argument("--latex", action="store_true", help="also write the tables as LaTeX")
    parser.add_argument("--per-point", action="store_true", help="also write every point's result")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = make_parser().read(argv)
    datasets = read_datasets(args, default=["digits"])
    distances = WITH_GAPS if any(args.missing_rate or ()) else ["auto"]
    protocol = make_protocol(
        args, datasets, several_tols=True, objective=["squared"], distance=distances
    )
    _check_baseline(args, protocol, datasets)
    tols = tolerances(args)
    run = run_study(
        "convergence",
        partial(measure, tols=tols),
        protocol,
        datasets,
        args,
        # A ranking by time needs the times of every split, for its errors and tests.
        timed=lambda split: split == 0 or args.rank_by == "time",
        tols=tols,
    )
    findings = Findings(run, args.rank_by, args.baseline, protocol.solver or [])
    if args.per_point:
        write_points(run)
    pooled = profiles(findings)
    report(findings, pooled, args.latex)
    draw_all(findings, pooled)
    run.finish()


def _check_baseline(args: argparse.Namespace, protocol: Protocol, datasets: list[Dataset]) -> None:
    labels = dict.fromkeys(
        pairing(solver, start)
        for data in datasets
        for objective in protocol.objective
        for solver, start in protocol.pairings(data, objective)
    )
    if args.baseline is not None and args.baseline not in labels:
        raise ValueError(f"--baseline {args.baseline!r} is not one of: {'; '.join(labels)}.")
