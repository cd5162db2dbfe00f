"""Many queries against one set of references."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mlm_numba.arrays import Floats, Seed, as_matrix, draw_seed, read_only
from mlm_numba.dense.problem import DenseProblem
from mlm_numba.parts import PER_ROW, Spec
from mlm_numba.reduced import Frame, make_frame, recent_frame, reduce
from mlm_numba.runtime import memory
from mlm_numba.runtime.threads import blocks, map_blocks, thread_count
from mlm_numba.solving import status
from mlm_numba.solving.block import solve_block
from mlm_numba.solving.driver import TRACE_REMEDY, UNTRACED, iterate
from mlm_numba.solving.given import Distances, Weights, block_weights, checked_start
from mlm_numba.solving.hessians import hessian_eigenvalues
from mlm_numba.solving.method import Method, Starts, choose_method
from mlm_numba.solving.multistart import join_ends, solve_from_every_start
from mlm_numba.solving.queries import Block, Logged
from mlm_numba.solving.results import Result
from mlm_numba.solving.status import Outcome
from mlm_numba.solving.traces import Trace, Traced, join_blocks, traced_mask, wants_trace


def multilaterate(
    references: ArrayLike,
    distances: ArrayLike,
    solver: Spec = "auto",
    initializer: Starts = None,
    tol: float = 1e-4,
    max_iter: int = 400,
    trace: Traced = False,
    *,
    objective: Spec = "squared",
    weights: Weights = None,
    start: ArrayLike | None = None,
    multistart: bool = False,
    gtol: float | None = None,
    n_jobs: int | None = -1,
    random_state: Seed = None,
) -> Result:
    """For each row δ of `distances`, minimise an objective such as J = Σ_k (‖y − t_k‖² − δ_k²)².

    For measured ranges, `locate` is more accurate and has nothing to set.

    Parameters
    ----------
    references : (K, L), the points t_k. Answers may leave their affine span.
    distances : (n, K), not squared. A NaN or masked one has weight 0.
    solver : a name or a solver. "auto" is "exact", or "damped_newton" once an initialiser, a trace
        or another objective is asked for.
    initializer : a name, a function or a list of them, of which the lowest objective starts. The
        default is "t_mean" for J, and "weighted_j" for the others.
    tol : stop after a step shorter than tol · (‖y − t̄‖ + the references' RMS radius).
    max_iter : the most steps per point.
    trace : True, or the points to trace, as numbers or a mask.
    objective : "squared", which is J; "range", "huber(scale=0.5)", "robust" or your own.
    weights : of the objective's terms: (K,), (n, K), or "inverse_square" for 1 / δ².
    start : your own starts, (n, L) or (n, n_starts, L), beside those of any initialiser you name.
    multistart : run every start to its end, keep the best and sum the work. `ends` has them all.
    gtol : also stop where the objective's gradient is no longer than this.
    n_jobs : threads; -1 is all cores.
    random_state : seeds the initialisers. The draws do not depend on `n_jobs`.
    """
    references = as_matrix(references, "references", "(K, L)")
    if not references.size:
        raise ValueError(f"references is empty: its shape is {references.shape}.")
    method = choose_method(
        solver, initializer, tol, max_iter, wants_trace(trace), "exact", objective,
        has_start=start is not None, gtol=gtol, multistart=multistart,
    )  # fmt: skip
    frame = recent_frame(references)
    # A solve that draws nothing leaves NumPy's global generator alone.
    seed = draw_seed(random_state) if method.uses_rng or random_state is not None else 0
    return solve_distances(frame, distances, Job(method, weights, trace, n_jobs, seed, start))


class Job(NamedTuple):
    """All that a solve is told, besides the references and the distances."""

    method: Method
    weights: Weights = None
    trace: Traced = False
    n_jobs: int | None = 1
    seed: int = 0
    start: ArrayLike | None = None
    per_row: Mapping[str, Callable[[slice], np.ndarray]] = {}  # what an estimator can tell parts


def solve_distances(frame: Frame, distances: ArrayLike, job: Job) -> Result:
    """Check a matrix of distances, and solve its rows."""
    size, n_targets = frame.references.shape
    given = Distances(distances, size)
    if wants_trace(job.trace) and job.weights is None and given.has_gaps():
        job = job._replace(weights=np.ones(size))  # so that all of the trace has one form
    # About 1 ms of work, so that a smaller job stays on one thread.
    work = size + 16 * n_targets + 100
    if job.weights is not None or not job.method.objective.is_j:
        work *= 2 + n_targets
    result = solve_rows(frame, given.__getitem__, len(given), max(2**20 // work, 16), job)
    if status.NON_FINITE in result.codes.tobytes():  # ten times quicker than NumPy on few
        given.report_failures(result.codes == status.NON_FINITE)
    return result


def solve_rows(
    frame: Frame, distances_of: Callable[[slice], Floats], n: int, height: int, job: Job
) -> Result:
    """Solve n queries in blocks of `height`, asking for each block's distances in turn."""
    method, tracing, (size, n_targets) = job.method, wants_trace(job.trace), frame.references.shape
    if method.solver.per_target and n_targets > 1:
        raise ValueError(
            f"{method.solver.name} solves for one target, not {n_targets}: use solver='exact'."
        )
    weights_of = block_weights(job.weights, n, size)
    is_dense = weights_of is not None or not method.objective.is_j
    traced = traced_mask(job.trace, n, n_targets, size * is_dense) if tracing else UNTRACED
    per_row, result = _per_row(job, n, n_targets), Result.empty(n, n_targets, method)
    solve = partial(solve_from_every_start, solve_block) if method.multistart else solve_block
    logged: list[int] = []
    ends: list[tuple[slice, list[Result]]] = []

    def block_of(rows: slice, asked: Mapping[str, Any]) -> Block:
        distances = read_only(distances_of(rows))
        weights = weights_of(rows, distances) if weights_of else None
        known = {name: read_only(values_of(rows)) for name, values_of in asked.items()}
        return Block(frame, distances, weights, known, (job.seed, rows.start), traced[rows])

    def work(rows: slice) -> Logged:
        whole = rows == slice(0, n) and not method.multistart
        out = result if whole else result.with_arrays(lambda array: array[rows])
        piece = solve(block_of(rows, per_row), method, out)
        ends.append((rows, out.ends))
        if piece:
            logged.append(piece[1].size)
            memory.require(sum(logged), "The trace", TRACE_REMEDY)
        return piece

    def find_eigenvalues(of: Result) -> Floats:
        def problem_of(rows: slice) -> DenseProblem:
            return block_of(rows, {}).dense(method.objective)

        return hessian_eigenvalues(problem_of, height, of.y, of.cost, of.cost_unit)

    pieces = list(filter(None, map_blocks(work, blocks(n, height), thread_count(job.n_jobs))))
    if method.multistart:
        join_ends(ends, result, method)
    for each in result, *result.ends:
        each.find_eigenvalues = find_eigenvalues
    if pieces:
        problem, log = join_blocks(pieces, len(method.solver.columns))
        points = np.flatnonzero(traced)
        stopping = method.tol, method.max_iter, method.gtol
        result.trace = Trace(points, problem, log, method.solver, *stopping, n)
    _refuse_broken_step(method, result)
    return result


def _per_row(job: Job, n: int, n_targets: int) -> dict[str, Callable[[slice], np.ndarray]]:
    """Where to get each thing that a part asks to know about its block's rows."""
    parts = job.method.solver, *job.method.initializers
    if job.start is None and not any(part.needs_an_estimator for part in parts):
        return {}
    known = dict(job.per_row)
    if job.start is not None:
        known["given_start"] = checked_start(job.start, n, n_targets).__getitem__
    asked: dict[str, Callable[[slice], np.ndarray]] = {}
    for part in parts:
        wanted = part.asks_for.intersection(PER_ROW)
        if part.learns or not wanted <= known.keys():
            raise ValueError(
                f"The {part.kind} {part.name!r} needs an estimator and its queries: use "
                "model.solve(X), or model.solve_distances(delta, inputs=X)."
            )
        asked |= {name: known[name] for name in wanted}
    return asked


def _refuse_broken_step(method: Method, result: Result) -> None:
    """A failed step is a status. If it fails everywhere, and on an easy problem, it is wrong."""
    codes, solver = result.codes, method.solver
    if len(codes) and codes[0] == status.SINGULAR and (codes == status.SINGULAR).all():
        corners = np.vstack([np.eye(result.y.shape[1]), -2 * np.eye(result.y.shape[1])])
        easy = reduce(make_frame(corners), np.linalg.norm(corners, axis=1)[None])
        start, outcome = easy.frame.to_reduced(np.full(easy.b.shape, 0.5)), Outcome.empty(1)
        iterate(solver, easy, start, method.tol, method.max_iter, outcome, UNTRACED)
        if outcome.codes[0] == status.SINGULAR:
            raise solver.broken("gave a step of NaN or infinity at every point")
