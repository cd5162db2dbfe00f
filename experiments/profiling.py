"""Profile a solver, initialiser, objective and distance: times per stage, then line by line."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from experiments.common.cli import read_datasets, run_command
from experiments.common.lines import functions_of, interpreted_report, line_report, profiled_parts
from experiments.common.output import new_file, write_csv, write_text
from experiments.common.protocol import Split, add_objectives, make_protocol, protocol_parser
from mlm_numba import MLMRegressor
from mlm_numba.registry import SELECTORS
from mlm_numba.runtime.clock import clocked
from mlm_numba.runtime.stages import stage_times
from mlm_numba.solving.method import choose_method

STAGES = [
    "embedding",
    "selection",
    "distances",
    "factorisation",
    "δ",
    "reduction",
    "start",
    "iterations",
    "result",
]
INTERPRETED_POINTS = 20
REAL = """Python code, profiled in the real run. Hits hold, and so do times, but for the profiler's
own microsecond or so per line. A call into compiled code shows its true time.
"""
INTERPRETED = """Compiled code, run again with the JIT off on {} points. HITS HOLD; TIMES DO NOT:
they are the interpreter's, and can rank the lines wrongly. Trust the stage times above.
"""


def stage_table(
    model: MLMRegressor, split: Split, solving: dict[str, Any]
) -> tuple[pd.DataFrame, float]:
    """Milliseconds per stage of fit and predict, and the seconds that compiling took first."""
    phases = {
        "fit": lambda: model.fit(split.X, split.Y),
        "predict": lambda: model.solve(split.X_test, **solving),
    }
    compiling = sum(clocked(phase)[1] for phase in phases.values())
    columns = {}
    for name, phase in phases.items():
        with stage_times() as times:
            total = clocked(phase)[0]
        rest = {"checks and glue": total - sum(times.values()), "total": total}
        columns[f"{name}, ms"] = {stage: times.get(stage, 0.0) for stage in STAGES} | rest
    return 1e3 * pd.DataFrame(columns).rename_axis("stage"), compiling


def line_profiles(
    model: MLMRegressor, split: Split, solving: dict[str, Any], args: argparse.Namespace
) -> Iterator[str]:
    settings = model.solver, model.initializer, model.tol, model.max_iter
    method = choose_method(*settings, False, "cubic", **solving)
    selector = SELECTORS.resolve(model.selector)
    functions = functions_of(
        profiled_parts(method, model.distance) + [selector] * (not selector.builtin)
    )
    yield REAL
    plain = [function for function, compiled in functions.items() if not compiled]
    yield line_report(plain, lambda: model.fit(split.X, split.Y).solve(split.X_test, **solving))

    queries = split.X_test[:INTERPRETED_POINTS]
    if method.solver.per_target:  # its kernel is the same for every target
        model.fit(split.X, split.Y[:, np.nanstd(split.Y, axis=0).argmax()])
    yield INTERPRETED.format(len(queries))
    # The other process has no fitted model, so it is handed the starts that need one.
    starts = None
    if any(part.needs_an_estimator for part in method.initializers):
        unmoved = model.solve(queries, "damped_newton", model.initializer, max_iter=0, **solving)
        starts = np.stack(
            [model._targets.apply(np.c_[end.y]) for end in unmoved.ends or [unmoved]], 1
        )
    yield interpreted_report(
        plugins=args.plugin,
        settings=settings,
        solving=solving,
        starts=starts,
        distance=model.distance,
        compiled={function.__qualname__ for function, compiled in functions.items() if compiled},
        X=queries,
        references=model.references_,
        delta=model.predict_distances(queries),
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = protocol_parser("profiling", __doc__)
    add_objectives(parser)
    parser.add_argument("--no-lines", action="store_true", help="skip the line profiles")
    args = parser.read(argv)
    datasets = read_datasets(args, default=["digits"])
    chosen = {"solver": ["newton"], "initializer": ["t_mean"]}
    protocol = make_protocol(args, datasets, always=chosen, references=[0.5], objective=["squared"])
    tables, text = [], []

    def say(line: str) -> None:
        print(line, flush=True)
        text.append(line)

    cases = product(datasets, protocol.variants(), protocol.references, protocol.objective)
    for data, variant, size, objective in cases:
        split = protocol.split(data, 0, variant["missing_rate"])
        for solver, initializer in protocol.pairings(data, objective):
            choice: dict[str, Any] = {
                "n_references": size,
                "solver": solver,
                "initializer": initializer,
            }
            model = protocol.model(split, variant, n_jobs=1).set_params(**choice)
            solving = protocol.solving | {"objective": objective}
            table, compiling = stage_table(model, split, solving)
            about = {"dataset": data.name} | variant | choice | {"objective": objective}
            sizes = f"{len(split.X):,} rows and {len(split.X_test):,} queries"
            say("\n=== " + ", ".join(f"{key} {value}" for key, value in about.items()))
            say(f"\nTrue times, compiled, on one thread: {sizes}.")
            say(table.to_string(float_format="{:.2f}".format))
            say(f"Apart from these, compiling or loading compiled code took {compiling:.2f} s.\n")
            tables.append(table.reset_index().assign(compile_seconds=compiling, **about))
            for line in () if args.no_lines else line_profiles(model, split, solving, args):
                say(line)
    path = new_file(args.out, "profiling")
    write_csv(pd.concat(tables), path)
    write_text(path.with_suffix(".txt"), "\n".join(text))
    print(f"Saved as {path} and .txt")


if __name__ == "__main__":
    run_command(main)
