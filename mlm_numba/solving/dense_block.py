"""One block of queries with weights, gaps or an objective other than J."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mlm_numba.arrays import Bools, Floats, Ints, floats, read_only
from mlm_numba.dense.problem import DenseProblem
from mlm_numba.parts import Part
from mlm_numba.reduced import FLAT, Minimum, Problem, are_ambiguous, make_frame, reduce
from mlm_numba.runtime.stages import stage
from mlm_numba.solving import status
from mlm_numba.solving.driver import iterate
from mlm_numba.solving.method import Method
from mlm_numba.solving.queries import Block, Logged
from mlm_numba.solving.results import Result


def solve_dense_block(block: Block, method: Method, out: Result) -> Logged:
    """Fill `out`."""
    dense, frame, solver, logged = block.dense(method.objective), block.frame, method.solver, None
    with stage("start"):
        z = _best_start(dense, block, method)
    with stage("iterations"):
        if solver.is_step:
            stopping = method.tol, method.max_iter
            log = iterate(solver, dense, z, *stopping, out.outcome, block.traced, method.gtol)
            logged = (dense.select(block.traced), log) if len(block.traced) else None
            out.y[:] = frame.from_reduced(z)
        else:
            _solve_at_once(dense, block, frame.from_reduced(z), method, out)
    with stage("result"):
        failed = out.codes == status.NON_FINITE
        if method.objective.is_j and (dense.weights == 1).all():  # as for complete rows
            out.cost_unit[:] = frame.cost_unit * dense.heard.mean(axis=1)
        out.y[failed], out.ambiguous[:] = np.nan, _are_ambiguous(dense, out.y) & ~failed
    return logged


class _View(NamedTuple):
    """Some of a block's queries, as one call of a part sees them."""

    rows: Ints
    references: Floats
    distances: Floats
    problem: Problem | None  # if the part asks for it


def _views(part: Part, dense: DenseProblem) -> Iterator[_View]:
    """A part that knows nothing of gaps is called for each set of references that was heard."""
    references, asks = dense.frame.references, "problem" in part.parameters
    if part.weighted:
        rows, problem = np.arange(len(dense)), dense.reduced if asks else None
        yield _View(rows, read_only(references), read_only(dense.distances), problem)
        return
    confined = dense.frame.axes.shape[1] < references.shape[1]
    alike: dict[bytes, list[int]] = {}
    for row, heard in enumerate(dense.heard):
        alike.setdefault(heard.tobytes(), []).append(row)
    for rows in map(np.array, alike.values()):
        if (heard := dense.heard[rows[0]]).any():
            own, distances = (
                read_only(references[heard]),
                read_only(dense.distances[rows][:, heard]),
            )
            problem = reduce(make_frame(own, confined), distances) if asks else None
            yield _View(rows, own, distances, problem)


def _checked(part: Part, returned: Any, view: _View, several: bool = False) -> Floats:
    y = part.shaped(returned, (len(view.rows), view.references.shape[1]), several)
    if not np.isfinite(y).all():
        sizes = abs(view.distances[~np.isfinite(y).reshape(len(y), -1).all(axis=1)])
        if (np.fmax.reduce(sizes, axis=1) < 1e75).any():  # neither all gaps nor overflowing
            raise part.broken("returned NaN or infinity")
    return y


def _call(
    part: Part, view: _View, dense: DenseProblem, block: Block, *more: Any, **offered: Any
) -> Any:
    offered |= {name: values[view.rows] for name, values in block.per_row.items()}
    return part(
        view.references, view.distances, *more, problem=view.problem, dense=dense, **offered
    )


def _starts(dense: DenseProblem, block: Block, method: Method) -> Iterator[tuple[Ints, Floats]]:
    """Some rows, and one initialiser's starts for them: (rows, n_starts, L)."""
    rng = np.random.default_rng(block.seed) if method.uses_rng else None
    for part in method.initializers:
        for view in _views(part, dense):
            starts = _checked(part, _call(part, view, dense, block, rng), view, several=True)
            yield view.rows, starts.reshape(len(starts), -1, starts.shape[-1])


def every_start(block: Block, method: Method) -> Floats:
    """(n, n_starts, L), with NaN after the last start of a query that has fewer."""
    found = list(_starts(block.dense(method.objective), block, method))
    n_starts = np.zeros(len(block.distances), np.intp)
    for rows, starts in found:
        n_starts[rows] += starts.shape[1]
    every = np.full((len(n_starts), max(n_starts.max(), 1), len(block.frame.centre)), np.nan)
    for rows, starts in reversed(found):
        n_starts[rows] -= starts.shape[1]
        every[rows[:, None], n_starts[rows, None] + np.arange(starts.shape[1])] = starts
    return every


def _best_start(dense: DenseProblem, block: Block, method: Method) -> Floats:
    """Of all the initialisers' starts, the one with the lowest objective."""
    z, lowest = np.zeros((len(dense), dense.frame.axes.shape[1])), np.full(len(dense), np.inf)
    for rows, given in _starts(dense, block, method):
        n_starts, starts = given.shape[1], dense.frame.to_reduced(given.reshape(-1, given.shape[2]))
        if n_starts == len(method.initializers) == 1:
            z[rows] = starts
            continue
        costs = dense.costs(starts, np.repeat(rows, n_starts))
        costs = np.where(np.isnan(costs), np.inf, costs)
        best = n_starts * np.arange(len(rows)) + costs.reshape(len(rows), -1).argmin(axis=1)
        better = costs[best] < lowest[rows]
        z[rows[better]], lowest[rows[better]] = starts[best[better]], costs[best[better]]
    return z


def _solve_at_once(
    dense: DenseProblem, block: Block, starts: Floats, method: Method, out: Result
) -> None:
    """Run a solver of whole blocks, and judge its answers by the objective."""
    solver, vouched = method.solver, False
    out.y[:] = np.nan
    for view in _views(solver, dense):
        answers = _call(solver, view, dense, block, start=starts[view.rows])
        if isinstance(answers, Minimum) and view.problem is not None:
            z = solver.shaped(answers.z, view.problem.b.shape)
            out.n_iter[view.rows], answers = answers.n_iter, view.problem.frame.from_reduced(z)
            vouched = solver.weighted and dense.objective.is_j
        out.y[view.rows] = _checked(solver, answers, view)
    dense.run(status.judge_dense, floats(dense.frame.to_reduced(out.y)), method.tol, out.outcome)
    if vouched:
        out.codes[out.codes != status.NON_FINITE] = status.CONVERGED


def _are_ambiguous(dense: DenseProblem, y: Floats) -> Bools:
    """Too few distances are left, or the answer has a mirror image that fits just as well."""
    n_heard, (size, n_axes) = dense.heard.sum(axis=1), dense.frame.u.shape
    too_few = (n_heard <= n_axes) & (n_heard < size)
    if dense.objective.is_j:
        reduced = dense.reduced
        return too_few | are_ambiguous(reduced.frame.eigenvalues, reduced.c, reduced.b)
    frame = dense.frame if (n_heard == size).all() else dense.reduced.frame
    off_their_span = np.where(frame.eigenvalues <= FLAT, frame.to_reduced(y), 0)
    return too_few | (abs(off_their_span).max(axis=1) > 1e-3)
