"""One block of queries: distances → reduced problem → start → solver → answer."""

from typing import Any

import numpy as np

from mlm_numba.arrays import Bools, Floats, read_only
from mlm_numba.parts import Part
from mlm_numba.reduced import (
    SINGLE_TARGET,
    Frame,
    Minimum,
    Problem,
    is_ambiguous,
    reduce,
    reduced_cost,
)
from mlm_numba.runtime.jit import inner_kernel, kernel
from mlm_numba.runtime.stages import stage
from mlm_numba.solving import status
from mlm_numba.solving.driver import iterate
from mlm_numba.solving.method import Method
from mlm_numba.solving.results import Result


def solve_block(
    frame: Frame,
    distances: Floats,
    method: Method,
    seed: tuple[int, int],
    traced: Bools,
    out: Result,
) -> tuple[Problem, Floats | None]:
    """Fill `out`. Returns the reduced problem and the driver's log, for traces."""
    given, solver = (read_only(frame.references), read_only(distances)), method.solver
    with stage("reduction"):
        problem = reduce(frame, given[1])
    if method.initializers:
        with stage("start"):
            z = _best_start(given, problem, method, seed)
    if not solver.is_step:
        start = frame.from_reduced(z) if method.initializers else None
        _solve_at_once(given, problem, start, method, out)
        return problem, None
    with stage("iterations"):
        log = iterate(
            solver, problem, z, method.tol, method.max_iter, out.n_iter, out.codes, traced
        )
    _finish(problem, z, out)
    return problem, log


def solve_single_targets(c: Floats, b: Floats, variance: Floats, method: Method) -> Result:
    """Solve single-target problems of any shape, as one flat block in reduced units.

    Reduced, they all have the same frame.
    """
    out = Result.empty(c.size, 1, method)
    problem = Problem(SINGLE_TARGET, c.ravel(), b.reshape(-1, 1), variance.ravel())
    _solve_at_once((None, None), problem, None, method, out)
    return out


def _solve_at_once(
    given: tuple[Any, Any], problem: Problem, start: Floats | None, method: Method, out: Result
) -> None:
    """Run a solver of whole blocks."""
    solver, frame = method.solver, problem.frame
    with stage("iterations"):
        answers = solver(*given, problem=problem, start=start)
    if isinstance(answers, Minimum):
        z = _shaped(solver, answers.z, problem.b.shape)
        out.n_iter[:], out.codes[:] = answers.n_iter, status.CONVERGED
        _finish(problem, z, out)
        return
    y = _shaped(solver, answers, out.y.shape)
    if not np.isfinite(y[np.isfinite(problem.variance)]).all():
        raise solver.broken("returned NaN or infinity")
    z = frame.to_reduced(y)
    out.codes[:] = status.judge_answers(frame.eigenvalues, problem.c, problem.b, z, method.tol)
    _finish(problem, z, out)
    # As given, without the rounding of two rotations.
    np.copyto(out.y, y, where=(out.codes != status.NON_FINITE)[:, None])


def _best_start(
    given: tuple[Floats, Floats], problem: Problem, method: Method, seed: tuple[int, int]
) -> Floats:
    frame, n, n_targets = problem.frame, len(problem.c), len(problem.frame.centre)
    rng = np.random.default_rng(seed) if method.uses_rng else None
    z, lowest = np.empty(problem.b.shape), np.empty(n)
    for part in method.initializers:
        starts = _shaped(part, part(*given, rng, problem=problem), (n, n_targets), several=True)
        finite = _keep_lowest(
            starts.reshape(n, -1, n_targets), frame.centre, frame.unit, frame.axes,
            frame.eigenvalues, problem.c, problem.b, problem.variance,
            part is method.initializers[0], z, lowest,
        )  # fmt: skip
        if not finite:
            raise part.broken("returned NaN or infinity")
    return z


def _shaped(part: Part, returned: Any, shape: tuple[int, ...], several: bool = False) -> Floats:
    y = part.numbers(returned)
    if y.ndim not in (2, 2 + several) or (len(y), y.shape[-1]) != shape or not y.size:
        raise part.broken(f"returned shape {y.shape} where n = {shape[0]} and L = {shape[1]}")
    return y


@kernel
def _keep_lowest(
    starts: Floats, centre: Floats, unit: float, axes: Floats, eigenvalues: Floats,
    c: Floats, b: Floats, variance: Floats, first: bool, z: Floats, lowest: Floats,
) -> bool:  # fmt: skip
    """Put in z each start whose J is the lowest so far. False if a sound query's is not finite."""
    candidate = np.empty(z.shape[1])
    for q in range(len(starts)):
        for option in range(starts.shape[1]):
            for i in range(len(candidate)):
                candidate[i] = 0.0
            for j in range(len(centre)):
                offset = (starts[q, option, j] - centre[j]) / unit
                for i in range(len(candidate)):
                    candidate[i] += offset * axes[j, i]
            if not np.isfinite(candidate[0]) and np.isfinite(variance[q]):
                return False
            cost = reduced_cost(candidate, eigenvalues, c[q], b[q])
            if (first and option == 0) or cost < lowest[q]:
                lowest[q] = cost
                for i in range(len(candidate)):
                    z[q, i] = candidate[i]
    return True


def _finish(problem: Problem, z: Floats, out: Result) -> None:
    """From reduced answers to y, J and the flags."""
    frame = problem.frame
    with stage("result"):
        _write_answers(
            frame.centre, frame.unit, frame.axes, frame.eigenvalues, frame.cost_unit,
            problem.c, problem.b, problem.variance, z, out.y, out.cost, out.codes, out.ambiguous,
        )  # fmt: skip


@inner_kernel
def _write_answers(
    centre: Floats, unit: float, axes: Floats, eigenvalues: Floats, cost_unit: float,
    c: Floats, b: Floats, variance: Floats, z: Floats,
    y: Floats, cost: Floats, codes: np.ndarray, ambiguous: Bools,
) -> None:  # fmt: skip
    for q in range(len(z)):
        reduced = reduced_cost(z[q], eigenvalues, c[q], b[q]) + variance[q]
        finite = np.isfinite(reduced)
        for j in range(len(centre)):
            offset = 0.0
            for i in range(z.shape[1]):
                offset += axes[j, i] * z[q, i]
            y[q, j] = centre[j] + unit * offset if finite else np.nan
        cost[q] = 0.0 if reduced <= 0 else reduced * cost_unit  # the reduced form cancels near 0
        ambiguous[q] = finite and is_ambiguous(eigenvalues, c[q], b[q])
        if not finite:
            codes[q] = status.NON_FINITE
