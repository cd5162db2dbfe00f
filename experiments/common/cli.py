"""The options that the commands share, and how they report a mistake."""

import argparse
import csv
import inspect
import io
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np

from experiments.common.output import FORMATS
from experiments.common.plugins import load_plugins
from mlm_numba.datasets import Dataset, load_dataset
from mlm_numba.registry import REGISTRIES


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None, tables: bool = True) -> None:
        """Without `tables`, it lacks the options that choose a table and its targets."""
        super().__init__(f"python -m experiments.{command}", description=description)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that "-200,-999" is a value
        self.add_argument(
            "--out", type=Path, help="the folder for results (default: under results/)"
        )
        self.add_argument(
            "--plugin",
            action="append",
            default=[],
            metavar="FILE",
            help="a Python file that registers parts",
        )
        self.add_argument("--list", action="store_true", help="show the registered parts and stop")
        self.add_argument("--data-dir", help="where named data sets lie (default: $MLM_DATA_DIR)")
        self.add_names("--na-values", help="more spellings of a missing value, such as -200")
        if tables:
            self._add_table_options()

    def _add_table_options(self) -> None:
        self.add_names("--dataset", help="names or files")
        targets = self.add_mutually_exclusive_group()
        targets.add_argument("--targets", help="the target columns, comma-separated")
        targets.add_argument(
            "--n-targets",
            nargs="+",
            type=_counts,
            metavar="COUNT",
            help="take the last so many columns as targets; one count, or one per data set",
        )

    def add_names(self, *flags: str, help: str) -> None:
        """An option that takes several values, apart by spaces or commas."""
        self.add_argument(*flags, nargs="+", action=_Names, metavar="NAME", help=help)

    def add_numbers(self, *flags: str, help: str) -> None:
        self.add_argument(*flags, nargs="+", action=_Numbers, metavar="NUMBER", help=help)

    def add_figures(self) -> None:
        text = "also write the figures as pdf or svg, or both"
        self.add_argument("--figures", nargs="+", action=_Formats, metavar="FORMAT", help=text)

    def read(self, argv: Sequence[str] | None) -> argparse.Namespace:
        # Output redirected on Windows is in a code page, which lacks Greek and most users' names.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        args = self.parse_args(argv)
        args.plugin_digest = load_plugins(args.plugin)
        if args.list:
            print(catalogue())
            raise SystemExit(0)
        return args

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see --help)\n")


class _Names(argparse.Action):
    def convert(self, text: str) -> list:
        # Not at the commas in "mine(a=1, b=2)", nor at those in a file's name.
        pieces = [text] if Path(text).is_file() else re.split(r",(?![^(]*\))", text)
        return [piece.strip() for piece in pieces if piece.strip()]

    def __call__(self, parser, namespace, values, option_string=None):  # type: ignore[no-untyped-def]
        found = [item for value in values for item in self.convert(value)]
        setattr(
            namespace, self.dest, list(dict.fromkeys((getattr(namespace, self.dest) or []) + found))
        )


class _Numbers(_Names):
    def convert(self, text: str) -> list:
        try:
            return [
                int(piece) if piece.isdigit() else float(piece) for piece in super().convert(text)
            ]
        except ValueError:
            raise argparse.ArgumentError(self, f"expected numbers, got {text!r}") from None


class _Formats(_Names):
    def convert(self, text: str) -> list:
        found = super().convert(text.lower())
        if not set(found) <= set(FORMATS):
            raise argparse.ArgumentError(self, f"expected {', '.join(FORMATS)}, got {text!r}")
        return found


def count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(text)


def _counts(text: str) -> list[int]:
    return [count(piece.strip()) for piece in text.split(",")]


def catalogue() -> str:
    lines = []
    for registry in REGISTRIES.values():
        lines.append(f"{registry.kind}s")
        for part in registry:
            options = ", ".join(f"{name}={value!r}" for name, value in part.defaults.items())
            summary = (inspect.getdoc(part.source) or "").partition("\n")[0]
            label = f"{part.name}({options})" if options else part.name
            lines.append(f"  {label:<26} {'' if part.builtin else '[yours] '}{summary}")
    return "\n".join(lines)


def data_dir(args: argparse.Namespace) -> Path | None:
    folder = args.data_dir or os.environ.get("MLM_DATA_DIR")
    return Path(folder) if folder else None


def read_datasets(args: argparse.Namespace, default: Sequence[str]) -> list[Dataset]:
    """Load the data sets, and say what was read."""
    targets = args.targets and next(csv.reader([args.targets], skipinitialspace=True))
    names = args.dataset or default
    counts = [n for given in args.n_targets or [[None]] for n in given]
    if len(counts) == 1:
        counts *= len(names)
    if len(counts) != len(names):
        raise ValueError(f"--n-targets has {len(counts)} counts for {len(names)} data set(s).")
    datasets: list[Dataset] = []
    for name, n_targets in zip(names, counts, strict=True):
        data = load_dataset(
            name,
            data_dir=args.data_dir,
            targets=targets,
            n_targets=n_targets,
            na_values=args.na_values or (),
        )
        if (n_rows := (~np.isnan(data.Y).all(axis=1)).sum()) < 3:
            raise ValueError(f"{data.name} has a target in {n_rows} rows: too few to split.")
        if any(other.name == data.name for other in datasets):
            raise ValueError(f"Two data sets are called {data.name!r}: rename one of the files.")
        print(data.summary())
        datasets.append(data)
    return datasets


def run_command(main: Callable[[], object]) -> None:
    """Report a user's mistake in one line."""
    try:
        main()
    except (ValueError, OSError, MemoryError) as error:
        sys.exit("error: " + " ".join(str(error).split()))
    except KeyboardInterrupt:
        print(
            "\nStopped. A study carries on from its finished cells if run again.", file=sys.stderr
        )
        sys.exit(130)
