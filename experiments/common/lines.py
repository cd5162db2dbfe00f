"""Line profiles of parts, including those that normally run compiled.

line_profiler cannot see into machine code, so compiled parts are run again in a process that has
the JIT off. That is this module's main program.
"""

import inspect
import io
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from experiments.common.plugins import load_plugins
from mlm_numba.distances.distance import Distance
from mlm_numba.features.features import Features
from mlm_numba.features.scaling import column_ranges
from mlm_numba.parts import Part
from mlm_numba.reduced import make_frame
from mlm_numba.registry import DISTANCES, INITIALIZERS
from mlm_numba.solving.method import Method, choose_method
from mlm_numba.solving.multilateration import Job, solve_distances

FOLLOWED = ("mlm_numba.solvers", "mlm_numba.initializers", "mlm_numba.steps", "mlm_numba.nearest")
METHODS = ("fit", "__call__", "embed", "pairwise")  # of a part that is a class


def functions_of(parts: Iterable[Part]) -> dict[Any, bool]:
    """The parts' functions and the helpers that they call, each with whether it runs compiled."""
    found: dict[Any, bool] = {}

    def visit(function: Any, compiled: bool) -> None:
        source = getattr(function, "py_func", function)
        if inspect.isfunction(source) and source not in found:
            found[source] = compiled or source is not function
            for callee in map(source.__globals__.get, source.__code__.co_names):
                home = getattr(callee, "__module__", None) or ""
                if home == source.__module__ or home.startswith(FOLLOWED):
                    visit(callee, found[source])

    for part in parts:
        is_function = inspect.isfunction(part.source)
        methods = [] if is_function else [getattr(part.function, name, None) for name in METHODS]
        for function in [part.function, *methods]:
            visit(function, part.is_step or part.kind == "objective")
    return found


def line_report(functions: Iterable[Any], work: Callable[[], object]) -> str:
    try:
        from line_profiler import LineProfiler
    except ImportError:
        return 'The line profile needs line_profiler: pip install ".[profile]"\n'
    profiler, text = LineProfiler(*functions), io.StringIO()
    profiler.runcall(work)
    profiler.print_stats(text, output_unit=1e-6, stripzeros=True)
    return text.getvalue()


def profiled_parts(method: Method, distance: str) -> list[Part]:
    own = [] if distance == "auto" else [DISTANCES.resolve(distance)]
    objective = [] if method.objective.is_j else [method.objective]  # reduced J never calls its own
    parts = [method.solver, *method.initializers, *objective]
    return parts + [part for part in own if not part.builtin]


def interpreted_report(**job: Any) -> str:
    """Run `_interpret(**job)` with the JIT off."""
    done = subprocess.run(
        [sys.executable, "-m", __name__],
        input=pickle.dumps(job),
        env=os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONIOENCODING": "utf-8:backslashreplace"},
        capture_output=True,
    )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ValueError(f"The run with the JIT off failed: {cause}")
    return done.stdout.decode(errors="replace").replace(os.linesep, "\n")


def _interpret(
    plugins: list[str], settings: tuple[Any, ...], solving: dict[str, Any], distance: str,
    compiled: set[str], X: Any, references: Any, delta: Any, starts: Any,
) -> str:  # fmt: skip
    load_plugins(plugins)
    solver, initializer, tol, max_iter = settings
    method = choose_method(solver, initializer, tol, max_iter, False, "exact", **solving)
    parts = profiled_parts(method, distance)
    if starts is not None:
        given = INITIALIZERS.resolve(lambda references, distances, rng: starts)
        method = method._replace(initializers=(given,))

    def work() -> None:
        solve_distances(make_frame(references, within_span=True), delta, Job(method))
        if parts[-1].kind == "distance":
            features = Features.fit(X, column_ranges(X), np.zeros(X.shape[1], bool), "auto")(X)
            fitted = Distance.fit(parts[-1], features)
            fitted.pairwise(fitted.embed(features), fitted.embed(features))

    return line_report([f for f in functions_of(parts) if f.__qualname__ in compiled], work)


if __name__ == "__main__":
    print(_interpret(**pickle.load(sys.stdin.buffer)))
