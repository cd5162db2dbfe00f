"""Time every feature beside a baseline, and beside the floor that this machine's limits set."""

import warnings
from collections.abc import Sequence

import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from experiments.benchmark import (
    commands,
    files,
    first_stage,
    frames,
    large,
    ranges,
    second_stage,
    small,
    start_up,
    stored,
    untidy,
    workbench,
)
from experiments.benchmark.bench import Bench
from experiments.common.cli import Parser, data_dir, read_datasets, run_command
from experiments.common.output import new_file, write_csv
from experiments.common.store import versions
from mlm_numba.runtime.threads import thread_count

SECTIONS = {
    section.__name__: section
    for section in (
        second_stage.solvers,
        second_stage.batches,
        second_stage.starts,
        workbench.warm_starts,
        workbench.comparisons,
        ranges.objectives,
        ranges.positions,
        first_stage.full,
        first_stage.estimators,
        small.small_models,
        first_stage.parts,
        first_stage.imputation,
        untidy.untidy,
        untidy.untidy_tuned,
        frames.frames,
        files.files,
        stored.stored,
        start_up.startup,
        commands.convergence_command,
        commands.ranging_command,
        commands.accuracy_command,
        large.scale,
        large.leaves,
    )
}
ON_REQUEST = ("scale", "leaves")  # they take minutes


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser("benchmark", __doc__)
    default = f"all but {' and '.join(ON_REQUEST)}"
    parser.add_names("--only", help=f"some of: {', '.join(SECTIONS)} (default: {default})")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, just to see that it runs")
    args = parser.read(argv)
    chosen = args.only or [name for name in SECTIONS if name not in ON_REQUEST]
    if unknown := set(chosen) - set(SECTIONS):
        raise ValueError(f"Unknown section {min(unknown)!r}: choose from {', '.join(SECTIONS)}.")
    folder = data_dir(args)
    at_hand = folder and (folder / "scm20d.arff").exists() and "full" in chosen and not args.quick
    datasets = read_datasets(args, default=["scm20d"] if at_hand else [])
    if len(datasets) > 1:
        raise ValueError("The benchmark takes one --dataset.")

    warnings.simplefilter("ignore", ConvergenceWarning)  # IterativeImputer's, at its defaults
    bench = Bench(args.quick, datasets[0] if datasets else None)
    machine = {
        "threads": thread_count(-1),
        "gflops": bench.flops / 1e9,
        "gb_per_second": bench.bandwidth / 1e9,
    }
    print(
        "{threads} threads: {gflops:.0f} GFLOP/s, and {gb_per_second:.0f} GB/s read".format(
            **machine
        )
    )
    for bench.section in chosen:
        print(f"\n{bench.section}")
        SECTIONS[bench.section](bench)
    results, path = pd.DataFrame(bench.rows), new_file(args.out, "benchmark")
    write_csv(results.assign(**machine, **versions()), path)
    met, missed = (results["met"].eq(verdict).sum() for verdict in ("met", "MISSED"))
    print(f"\nCompiling and loading took {bench.compile_seconds:.1f} s, apart from these times.")
    print(f"{met} targets met, {missed} missed. Saved as {path}")


if __name__ == "__main__":
    run_command(main)
