"""One block of queries under J: distances → reduced problem → start → solver → answer."""

import math
from typing import Any

import numpy as np

from mlm_numba.arrays import Bools, Floats, read_only
from mlm_numba.dense.problem import DenseProblem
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
from mlm_numba.solving.dense_block import solve_dense_block
from mlm_numba.solving.driver import UNTRACED, iterate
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
    if math.isnan(problem.c.sum()) and not len(traced) and (gaps := np.isnan(distances)).any():
        _solve_with_gaps(frame, given[1], np.asarray(gaps.any(axis=1)), method, seed, out)
        return problem, None
    if method.initializers:
        with stage("start"):
            z = _best_start(given, problem, method, seed)
    if not solver.is_step:
        start = frame.from_reduced(z) if method.initializers else None
        _solve_at_once(given, problem, start, method, out)
        return problem, None
    with stage("iterations"):
        log = iterate(solver, problem, z, method.tol, method.max_iter, out.outcome, traced)
    _finish(problem, z, out)
    return problem, log


def _solve_with_gaps(
    frame: Frame,
    distances: Floats,
    incomplete: Bools,
    method: Method,
    seed: tuple[int, int],
    out: Result,
) -> None:
    """Complete rows keep the reduced form, so that their answers do not depend on the others."""
    for rows in np.flatnonzero(~incomplete), np.flatnonzero(incomplete):
        if not len(rows):
            continue
        part = Result.empty(len(rows), out.y.shape[1], method)
        if incomplete[rows[0]]:
            dense = DenseProblem.of(frame, distances[rows], None, method.objective)
            solve_dense_block(dense, method, seed, UNTRACED, part)
        else:
            solve_block(frame, distances[rows], method, seed, UNTRACED, part)
        for whole, some in zip(out.arrays, part.arrays, strict=True):
            whole[rows] = some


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
        dense = _as_dense(solver, problem, given[1], method)
        answers = solver(*given, problem=problem, start=start, dense=dense)
    if isinstance(answers, Minimum):
        z = solver.shaped(answers.z, problem.b.shape)
        out.n_iter[:], out.codes[:] = answers.n_iter, status.CONVERGED
        _finish(problem, z, out)
        return
    y = solver.shaped(answers, out.y.shape)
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
        dense = _as_dense(part, problem, given[1], method)
        returned = part(*given, rng, problem=problem, dense=dense)
        starts = part.shaped(returned, (n, n_targets), several=True)
        finite = _keep_lowest(
            starts.reshape(n, -1, n_targets), frame.centre, frame.unit, frame.axes,
            frame.eigenvalues, problem.c, problem.b, problem.variance,
            part is method.initializers[0], z, lowest,
        )  # fmt: skip
        if not finite:
            raise part.broken("returned NaN or infinity")
    return z


def _as_dense(part: Part, problem: Problem, distances: Floats, method: Method) -> Any:
    if "dense" in part.asks_for:
        return DenseProblem.of(problem.frame, distances, None, method.objective)
    return None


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
            problem.c, problem.b, problem.variance, z, out.arrays,
        )  # fmt: skip


@inner_kernel
def _write_answers(
    centre: Floats, unit: float, axes: Floats, eigenvalues: Floats, cost_unit: float,
    c: Floats, b: Floats, variance: Floats, z: Floats, out: tuple[np.ndarray, ...],
) -> None:  # fmt: skip
    y, cost, _, codes, ambiguous, cost_units = out
    for q in range(len(z)):
        reduced = reduced_cost(z[q], eigenvalues, c[q], b[q]) + variance[q]
        finite = np.isfinite(reduced)
        for j in range(len(centre)):
            offset = 0.0
            for i in range(z.shape[1]):
                offset += axes[j, i] * z[q, i]
            y[q, j] = centre[j] + unit * offset if finite else np.nan
        cost[q] = 0.0 if reduced <= 0 else reduced * cost_unit  # the reduced form cancels near 0
        cost_units[q] = cost_unit
        ambiguous[q] = finite and is_ambiguous(eigenvalues, c[q], b[q])
        if not finite:
            codes[q] = status.NON_FINITE
