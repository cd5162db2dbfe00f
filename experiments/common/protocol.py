"""How a study splits, projects and scores its data. `--paper` is the Newton chapter's protocol."""

import argparse
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from experiments.common.cli import Parser, count
from experiments.common.rows import Sizes, add_sizes
from mlm_numba import MLMRegressor, sweep_references
from mlm_numba.arrays import Floats, check_count, check_non_negative
from mlm_numba.datasets import Dataset
from mlm_numba.features.scaling import Scaling, column_ranges
from mlm_numba.registry import (
    DISTANCES,
    INITIALIZERS,
    OBJECTIVES,
    SELECTORS,
    SOLVERS,
    Registry,
    name_in,
)
from mlm_numba.regression.references import check_references
from mlm_numba.solving.method import choose_method
from mlm_numba.workbench.pairings import name_of, pairings

QUICK: dict[str, Any] = {
    "splits": 3,
    "references": [0.1, 0.25, 0.5, 0.75, 1.0],
    "selector": ["auto"],
    "distance": ["auto"],
    "scale": "auto",
}
PUBLISHED: dict[str, Any] = {"selector": ["maximin"], "distance": ["esd"], "scale": "minmax"}
PAPER: dict[str, Any] = PUBLISHED | {
    "splits": 10,
    "references": [tenth / 10 for tenth in range(1, 11)],
    "solver": ["newton", "lm"],
    "initializer": ["delta_pm2", "t_mean", "random"],
}
WITH_GAPS = ["esd", "euclidean(impute='mean')", "euclidean(impute='em')"]
PROJECTED, PROJECTED_INPUTS = ("atp1d", "atp7d"), 50


class Split(NamedTuple):
    X: Floats
    Y: Floats
    X_test: Floats
    Y_test: Floats
    seed: int

    def errors(self, predicted: Floats) -> dict[str, float]:
        """RMSE over all targets, and aRRMSE: each target's RMSE over that of its training mean."""
        squares = (predicted.reshape(self.Y_test.shape) - self.Y_test) ** 2
        seen = ~np.isnan(self.Y_test)
        baseline = ((np.nanmean(self.Y, axis=0) - self.Y_test) ** 2).sum(axis=0, where=seen)
        ratios = squares.sum(axis=0, where=seen)[baseline > 0] / baseline[baseline > 0]
        arrmse = np.sqrt(ratios).mean() if len(ratios) else np.nan
        return {"rmse": np.sqrt(squares[seen].mean()), "arrmse": arrmse}


@dataclass(frozen=True)
class Protocol:
    """Everything that a study's numbers depend on, besides the data and the code."""

    paper: bool
    splits: int
    seed: int
    references: list[int | float]
    solver: list[str] | None
    initializer: list[str] | None
    objective: list[str]
    selector: list[str]
    distance: list[str]
    scale: str
    missing_rate: list[float]
    tol: float
    max_iter: int
    gtol: float | None = None
    multistart: bool = False
    sizes: Sizes = field(default_factory=Sizes)

    @property
    def solving(self) -> dict[str, Any]:
        """The arguments of a solve that are not settings of the model."""
        return {"gtol": self.gtol, "multistart": self.multistart}

    def split(self, data: Dataset, number: int, missing_rate: float = 0.0) -> Split:
        """The targets are min-max scaled by the training rows, and so the errors are too."""
        split = self.unscaled_split(data, number, missing_rate)
        scaling = Scaling.fit(column_ranges(split.Y), "minmax")
        offset, span = scaling.offset, np.where(scaling.span > 0, scaling.span, 1)
        return split._replace(Y=(split.Y - offset) / span, Y_test=(split.Y_test - offset) / span)

    def unscaled_split(self, data: Dataset, number: int, missing_rate: float = 0.0) -> Split:
        """Each random choice has its own stream from the seed."""
        order, gaps, signs, model = np.random.default_rng([self.seed, number]).spawn(4)
        X, Y = data.X, data.Y
        if self.paper and data.name in PROJECTED:
            X = X @ signs.choice([-1.0, 1.0], (X.shape[1], PROJECTED_INPUTS))
        if missing_rate:
            # A nominal input loses all of its one-hot columns at once.
            sources = data.input_sources if X is data.X else np.arange(X.shape[1])
            lost = gaps.random((len(X), sources.max() + 1)) < missing_rate
            X = np.where(lost[:, sources], np.nan, X)
        train, test = self.sizes.divide(data, order)
        return Split(X[train], Y[train], X[test], Y[test], int(model.integers(2**31)))

    def variants(self) -> list[dict[str, Any]]:
        """The combinations that each need fits of their own."""
        return [
            {"distance": distance, "selector": selector, "missing_rate": rate}
            for rate in self.missing_rate
            for distance in self.distance
            for selector in self.selector
            if not (rate and _refuses_gaps(distance))
        ]

    def model(self, split: Split, cell: dict[str, Any], n_jobs: int) -> MLMRegressor:
        return MLMRegressor(
            selector=cell["selector"], distance=cell["distance"], scale=self.scale, tol=self.tol,
            max_iter=self.max_iter, n_jobs=n_jobs, random_state=split.seed,
        )  # fmt: skip

    def sweep(
        self, split: Split, cell: dict[str, Any], n_jobs: int
    ) -> Iterator[tuple[dict[str, Any], MLMRegressor]]:
        """One fit for each K, with the columns that describe it."""
        model = self.model(split, cell, n_jobs)
        for wanted, fitted in sweep_references(model, split.X, split.Y, self.references):
            yield size_columns(wanted, fitted, split), fitted

    def pairings(self, data: Dataset, objective: str = "squared") -> list[Any]:
        """Solvers and initialisers by name. A solver that is only for J sits the others out."""
        goal = OBJECTIVES.resolve(objective)
        found = pairings(self.solver, self.initializer, data.Y.shape[1], goal, {})
        return [(solver.name, name_of(start)) for solver, start in found]


def size_columns(wanted: int | float, model: MLMRegressor, split: Split) -> dict[str, Any]:
    size = len(model.reference_indices_)
    return {"K": size, "share": wanted if isinstance(wanted, float) else size / len(split.X)}


def protocol_parser(command: str, description: str | None, solvers: bool = True) -> Parser:
    """The options for one fit and solve."""
    parser = Parser(command, description)
    parser.add_argument("--seed", type=int, default=0, help="fixes every random choice")
    parser.add_numbers("--missing-rate", help="shares of the input cells to remove at random")
    parser.add_numbers("--references", help="shares of the training rows (0.1) or counts (50)")
    parser.add_names("--selector", help="reference selectors (default: auto, and yours)")
    parser.add_names("--distance", help="distances (default: auto, and yours)")
    parser.set_defaults(paper=False, splits=None, tol=None, max_iter=400)
    parser.set_defaults(gtol=None, multistart=False, train_rows=None, test_rows=None)
    parser.set_defaults(solver=None, initializer=None, objective=None)
    if solvers:
        parser.add_argument("--paper", action="store_true", help="the Newton chapter's protocol")
        parser.add_names("--solver", help="solvers, such as newton or 'mine(radius=2)'")
        parser.add_names("--initializer", help="initialisers, such as 't_mean(k=10)' or t_mean+lls")
        parser.add_numbers("--tol", help="the step's tolerance; convergence takes several")
        parser.add_argument("--gtol", type=float, help="also stop at a gradient norm this small")
        parser.add_argument(
            "--multistart", action="store_true", help="run every start to its end, and sum the work"
        )
        parser.add_argument("--max-iter", type=int, help="the most steps per point")
    return parser


def study_parser(command: str, description: str | None, solvers: bool = True) -> Parser:
    """And those for repeating it on the runner."""
    parser = protocol_parser(command, description, solvers)
    parser.add_argument("--splits", type=count, help="how many random splits")
    add_sizes(parser)
    parser.add_argument("--jobs", type=count, help="cells at a time (default: one per core)")
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run untimed cells on this Dask cluster"
    )
    parser.add_figures()
    return parser


def add_objectives(parser: Parser) -> None:
    """For a command that takes them. It gives `make_protocol` its default, as `objective`."""
    parser.add_names(
        "--objective", help="objectives, such as 'huber(scale=0.1)' (default: squared, and yours)"
    )


def tolerances(args: argparse.Namespace) -> list[float]:
    return [float(check_non_negative(tol, "--tol")) for tol in args.tol or [1e-4]]


def make_protocol(
    args: argparse.Namespace,
    datasets: list[Dataset],
    always: dict[str, Any] | None = None,
    several_tols: bool = False,
    **quick: Any,
) -> Protocol:
    """Options come first, then `always`, the preset and `quick`. The user's parts join in."""
    preset = QUICK | quick | (PAPER if args.paper else {}) | (always or {})

    def names(registry: Registry) -> Any:
        default = preset.get(registry.kind)
        return getattr(args, registry.kind) or (
            default and default + [p.name for p in registry if not p.builtin]
        )

    tol, *other_tols = tolerances(args)
    if other_tols and not several_tols:
        raise ValueError("This command takes one --tol. experiments.convergence takes several.")
    objectives = [OBJECTIVES.resolve(name).name for name in names(OBJECTIVES) or ["squared"]]
    protocol = Protocol(
        args.paper,
        args.splits or preset["splits"],
        check_count(args.seed, "--seed", 0),
        # On a command line, 1 means all rows.
        [1.0 if each == 1 else each for each in args.references or preset["references"]],
        names(SOLVERS),
        names(INITIALIZERS),
        list(dict.fromkeys(objectives)),
        names(SELECTORS),
        list(dict.fromkeys(map(_distance_name, names(DISTANCES)))),
        preset["scale"],
        [float(rate) for rate in args.missing_rate or preset.get("missing_rate", [0])],
        tol,
        check_count(args.max_iter, "--max-iter", 0),
        None if args.gtol is None else check_non_negative(args.gtol, "--gtol"),
        args.multistart,
        Sizes(args.train_rows, args.test_rows, preset.get("first_test_row", {})),
    )
    if "squared" not in objectives:
        _refuse_solvers_of_j(args.solver or [], protocol.objective)
    _check(protocol, datasets)
    return protocol


def _distance_name(text: str) -> str:
    """A shell eats quotes, so a bare word is read as text: euclidean(impute=mean)."""
    if text == "auto":
        return text
    if not {"'", '"'} & set(text):
        text = re.sub(r"=\s*(?!(?:None|True|False)\b)([A-Za-z_]\w*)(?=\s*[,)])", r"='\1'", text)
    part = DISTANCES.resolve(text)
    if part.builtin:
        part()  # which checks its options
    return part.name


def _refuses_gaps(distance: str) -> bool:
    is_euclidean = name_in(distance) == "euclidean"
    return is_euclidean and not DISTANCES.resolve(distance).options.get("impute")


def _refuse_solvers_of_j(asked_for: list[str], objectives: list[str]) -> None:
    for solver in map(SOLVERS.resolve, asked_for):
        if solver.only_j:
            raise ValueError(
                f"The solver {solver.name!r} minimises only J, and not {' or '.join(objectives)}. "
                "Add squared to --objective, or leave this solver out."
            )


def _check(protocol: Protocol, datasets: list[Dataset]) -> None:
    """Find mistakes now, and not once in every cell."""
    if not all(0 <= rate < 1 for rate in protocol.missing_rate):
        raise ValueError("--missing-rate takes shares from 0 to below 1, such as 0.3.")
    for name in protocol.selector:
        SELECTORS.resolve(name)
    refuses_gaps = any(map(_refuses_gaps, protocol.distance))
    remedy = 'Use esd, or fill the gaps with "euclidean(impute=mean)" or "euclidean(impute=em)".'
    for name in protocol.initializer or ():
        choose_method("auto", name, protocol.tol, protocol.max_iter, False, "exact")
    for data in datasets:
        protocol.pairings(data)
        if refuses_gaps and (np.isnan(data.X).any() or all(protocol.missing_rate)):
            raise ValueError(f"--distance euclidean cannot take gaps in {data.name}. {remedy}")
        for wanted in protocol.references:
            check_references(wanted, None, len(protocol.split(data, 0).X))
    if refuses_gaps and any(protocol.missing_rate):
        print(f"euclidean cannot take gaps, so it runs only at missing rate 0. {remedy}")
