"""Many queries against one set of references."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mlm_numba.arrays import Floats, Seed, as_matrix, draw_seed
from mlm_numba.parts import Spec
from mlm_numba.reduced import Frame, Problem, make_frame, reduce
from mlm_numba.runtime import memory
from mlm_numba.runtime.threads import blocks, map_blocks, thread_count
from mlm_numba.solving import status
from mlm_numba.solving.block import solve_block
from mlm_numba.solving.driver import TRACE_REMEDY, iterate
from mlm_numba.solving.method import Method, Starts, choose_method
from mlm_numba.solving.results import Result
from mlm_numba.solving.traces import UNTRACED, Trace, Traced, join_blocks, traced_mask, wants_trace


def multilaterate(
    references: ArrayLike,
    distances: ArrayLike,
    solver: Spec = "auto",
    initializer: Starts = None,
    tol: float = 1e-4,
    max_iter: int = 400,
    trace: Traced = False,
    *,
    n_jobs: int | None = -1,
    random_state: Seed = None,
) -> Result:
    """For each row δ of `distances`, minimise J(y) = Σ_k (‖y − t_k‖² − δ_k²)².

    Parameters
    ----------
    references : (K, L), the points t_k. Answers may leave their affine span.
    distances : (n, K), not squared. A row with a NaN gets the status "non_finite".
    solver : a name or a solver. "auto" is "exact", or "damped_newton" once an initialiser or a
        trace is asked for.
    initializer : a name, a function or a list of them, of which the lowest J starts. The default
        is "t_mean".
    tol : stop after a step shorter than tol · (‖y − t̄‖ + the references' RMS radius).
    max_iter : the most steps per point.
    trace : True, or the points to trace, as numbers or a mask.
    n_jobs : threads; -1 is all cores.
    random_state : seeds the initialisers. The draws do not depend on `n_jobs`.
    """
    references = as_matrix(references, "references", "(K, L)")
    if not references.size:
        raise ValueError(f"references is empty: its shape is {references.shape}.")
    method = choose_method(solver, initializer, tol, max_iter, wants_trace(trace), "exact")
    frame = make_frame(references)
    # A solve that draws nothing leaves NumPy's global generator alone.
    seed = draw_seed(random_state) if method.uses_rng or random_state is not None else 0
    return solve_distances(frame, distances, method, trace, n_jobs, seed)


def solve_distances(
    frame: Frame, distances: ArrayLike, method: Method, trace: Traced, n_jobs: int | None, seed: int
) -> Result:
    """Check a matrix of distances, and solve its rows."""
    matrix = as_matrix(distances, "distances", "(n, K)")
    n_references, n_targets = frame.references.shape
    if matrix.shape[1] != n_references:
        raise ValueError(
            f"distances has {matrix.shape[1]} columns, but there are {n_references} references."
        )
    if method.solver.per_target and n_targets > 1:
        raise ValueError(
            f"{method.solver.name} solves for one target, not {n_targets}: use solver='exact'."
        )
    # About 1 ms of work, so that a smaller job stays on one thread.
    height = max(2**20 // (n_references + 16 * n_targets + 100), 16)
    result = solve_rows(frame, matrix.__getitem__, len(matrix), height, method, trace, n_jobs, seed)
    if status.NON_FINITE in result.codes.tobytes():  # ten times quicker than NumPy on few
        failed = np.flatnonzero(result.codes == status.NON_FINITE)
        for row in failed:
            if np.isinf(matrix[row]).any():
                raise ValueError(f"distances must be finite, but row {row} holds infinity.")
        warnings.warn(
            f"{len(failed)} of {len(matrix)} answers are NaN, the first in row {failed[0]}: "
            f"{status.MEANINGS['non_finite']}.",
            RuntimeWarning,
            stacklevel=3,
        )
    return result


def solve_rows(
    frame: Frame,
    distances_of: Callable[[slice], Floats],
    n: int,
    height: int,
    method: Method,
    trace: Traced,
    n_jobs: int | None,
    seed: int,
) -> Result:
    """Solve n queries in blocks of `height`, asking for each block's distances in turn."""
    tracing, n_targets = wants_trace(trace), len(frame.centre)
    traced = traced_mask(trace, n, n_targets) if tracing else UNTRACED
    result = Result.empty(n, n_targets, method)
    result.cost_unit = frame.cost_unit
    logged: list[int] = []

    def work(rows: slice) -> tuple[Problem, Floats] | None:
        out = result if rows == slice(0, n) else result.with_arrays(lambda array: array[rows])
        problem, log = solve_block(
            frame, distances_of(rows), method, (seed, rows.start), traced[rows], out
        )
        if not tracing or log is None:
            return None
        logged.append(log.size)
        memory.require(sum(logged), "The trace", TRACE_REMEDY)
        return problem.select(traced[rows]), log

    pieces = list(filter(None, map_blocks(work, blocks(n, height), thread_count(n_jobs))))
    if pieces:
        problem, log = join_blocks(pieces)
        points = np.flatnonzero(traced)
        result.trace = Trace(points, problem, log, method.solver, method.tol, method.max_iter)
    _refuse_broken_step(method, result)
    return result


def _refuse_broken_step(method: Method, result: Result) -> None:
    """A failed step is a status. If it fails everywhere, and on an easy problem, it is wrong."""
    codes, solver = result.codes, method.solver
    if len(codes) and codes[0] == status.SINGULAR and (codes == status.SINGULAR).all():
        corners = np.vstack([np.eye(result.y.shape[1]), -2 * np.eye(result.y.shape[1])])
        easy = reduce(make_frame(corners), np.linalg.norm(corners, axis=1)[None])
        start, code = easy.frame.to_reduced(np.full(easy.b.shape, 0.5)), np.empty(1, np.int8)
        iterate(solver, easy, start, method.tol, method.max_iter, np.empty(1, int), code, UNTRACED)
        if code[0] == status.SINGULAR:
            raise solver.broken("gave a step of NaN or infinity at every point")
