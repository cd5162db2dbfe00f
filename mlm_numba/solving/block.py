"""One block of queries under J: distances → reduced problem → start → solver → answer."""

from typing import Any

import numpy as np

from mlm_numba.arrays import Floats, read_only
from mlm_numba.parts import Part
from mlm_numba.reduced import (
    SINGLE_TARGET,
    Minimum,
    Problem,
    is_ambiguous,
    reduced_cost,
)
from mlm_numba.runtime.jit import inner_kernel, kernel
from mlm_numba.runtime.stages import stage
from mlm_numba.solving import status
from mlm_numba.solving.dense_block import solve_dense_block
from mlm_numba.solving.driver import iterate
from mlm_numba.solving.method import Method
from mlm_numba.solving.queries import Block, Logged
from mlm_numba.solving.results import Result


def solve_block(block: Block, method: Method, out: Result) -> Logged:
    """Fill `out`."""
    if block.weights is not None or not method.objective.is_j:
        return solve_dense_block(block, method, out)
    problem, solver = block.reduced, method.solver
    if _has_nan(problem.c) and not len(block.traced) and np.isnan(block.distances).any():
        _solve_with_gaps(block, method, out)
        return None
    if not solver.is_step:
        _solve_at_once(block, method, out)
        return None
    with stage("start"):
        z = _best_start(block, method)
    with stage("iterations"):
        stopping = method.tol, method.max_iter
        log = iterate(solver, problem, z, *stopping, out.outcome, block.traced, method.gtol)
    _finish(problem, z, out)
    return (problem.select(block.traced), log) if len(block.traced) else None


def _solve_at_once(block: Block, method: Method, out: Result) -> None:
    """Run a solver of whole blocks, from a start if it takes one."""
    start = None
    if method.initializers:
        with stage("start"):
            start = block.frame.from_reduced(_best_start(block, method))
    with stage("iterations"):
        answers = _call(method.solver, block, method, start=start)
    _record(answers, block.reduced, method, out)


def _solve_with_gaps(block: Block, method: Method, out: Result) -> None:
    """Complete rows keep the reduced form, so that their answers do not depend on the others."""
    incomplete = np.isnan(block.distances).any(axis=1)
    for marked, solve in (~incomplete, solve_block), (incomplete, solve_dense_block):
        if len(rows := np.flatnonzero(marked)):
            part = Result.empty(len(rows), out.y.shape[1], method)
            solve(block.select(rows), method, part)
            for whole, some in zip(out.arrays, part.arrays, strict=True):
                whole[rows] = some


def _call(part: Part, block: Block, method: Method, *more: Any, start: Any = None) -> Any:
    dense = block.dense(method.objective) if "dense" in part.asks_for else None
    given = read_only(block.frame.references), block.distances, *more
    return part(*given, problem=block.reduced, start=start, dense=dense, **block.per_row)


def solve_single_targets(c: Floats, b: Floats, variance: Floats, method: Method) -> Result:
    """Solve single-target problems of any shape, as one flat block in reduced units.

    Reduced, they all have the same frame.
    """
    out = Result.empty(c.size, 1, method)
    problem = Problem(SINGLE_TARGET, c.ravel(), b.reshape(-1, 1), variance.ravel())
    with stage("iterations"):
        answers = method.solver(None, None, problem=problem)
    _record(answers, problem, method, out)
    return out


def _record(answers: Any, problem: Problem, method: Method, out: Result) -> None:
    """Check and record what a solver of whole blocks has returned."""
    solver, frame = method.solver, problem.frame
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


def _best_start(block: Block, method: Method) -> Floats:
    frame, problem = block.frame, block.reduced
    n, n_targets = len(problem.c), len(frame.centre)
    rng = np.random.default_rng(block.seed) if method.uses_rng else None
    z, lowest = np.empty(problem.b.shape), np.empty(n)
    for part in method.initializers:
        starts = part.shaped(_call(part, block, method, rng), (n, n_targets), several=True)
        finite = _keep_lowest(
            starts.reshape(n, -1, n_targets), frame.centre, frame.unit, frame.axes,
            frame.eigenvalues, problem.c, problem.b, problem.variance,
            part is method.initializers[0], z, lowest,
        )  # fmt: skip
        if not finite:
            raise part.broken("returned NaN or infinity")
    return z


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


@kernel
def _has_nan(values: Floats) -> bool:
    """Several times quicker to call than NumPy's reductions, which a single query would notice."""
    found = False
    for value in values:
        found |= np.isnan(value)
    return found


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
    y, cost, _, _, codes, ambiguous, cost_units = out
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
