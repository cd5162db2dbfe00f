"""The iteration loop, the stopping rule and the trace, once for all steps and objectives."""

from typing import Any

import numpy as np

from mlm_numba.arrays import Bools, Floats
from mlm_numba.dense.problem import DenseProblem
from mlm_numba.dense.sums import (
    DIVISOR,
    Queries,
    Sums,
    cost_and_unit,
    differentiate,
    load,
    new_sums,
    set_divisor,
)
from mlm_numba.dense.terms import compiled_terms
from mlm_numba.parts import ContractError, Part
from mlm_numba.reduced import Problem, reduced_gradient
from mlm_numba.runtime import memory
from mlm_numba.runtime.jit import hidden_kernel, kernel
from mlm_numba.solving import status
from mlm_numba.solving.compiled_step import compiled_step, memory_advice, memory_size
from mlm_numba.solving.status import Outcome
from mlm_numba.steps import NOTES, Point, dot

# A row of the log has these, then z, then the step's own columns.
LOG_FIELDS = ("query", "iteration", "grad_norm", "step_norm", "damping", "accepted", "n_evals")
N_FIELDS = len(LOG_FIELDS)
TRACE_REMEDY = "Trace fewer points, as in trace=range(1000), or lower max_iter."
UNTRACED = np.zeros(0, bool)
_NO_LOG = np.empty((0, N_FIELDS))


def iterate(
    solver: Part,
    problem: Problem | DenseProblem,
    z: Floats,
    tol: float,
    max_iter: int,
    outcome: Outcome,
    traced: Bools,
    gtol: float = 0.0,
) -> Floats:
    """Advance each row of z from its start to its answer, and fill `outcome`.

    `traced` marks the queries to log, or is empty. Returns a row of LOG_FIELDS per iterate.
    """
    step, _owner = compiled_step(solver, isinstance(problem, DenseProblem))
    given: tuple[Any, ...]
    if isinstance(problem, DenseProblem):
        terms, _terms_owner = compiled_terms(problem.objective)
        given = _iterate_dense, step, terms, problem.queries
        gtol *= problem.frame.unit
    else:
        given = _iterate_reduced, step, problem.frame.eigenvalues, problem.c, problem.b
        gtol = gtol and gtol * problem.frame.unit / (4 * problem.frame.cost_unit)
    size, n_columns = z.shape[1], len(solver.columns)
    n_kept = memory_size(solver, size)
    # What follows the memory shows whether a helper without bounds checks has overrun it.
    kept = np.zeros(n_kept + size * size + 64)
    n_traced = np.count_nonzero(traced) if len(traced) else 0
    log = np.empty((8 * n_traced, N_FIELDS + size + n_columns)) if n_traced else _NO_LOG
    progress = 0, 0
    while True:
        task = z, (tol, gtol, max_iter), tuple(outcome), traced, log, progress
        try:
            progress = done, n_logged = solver.run(*given, kept[:n_kept], n_columns, task)
        except ContractError as error:
            if not isinstance(error.__cause__, IndexError | ValueError):
                raise
            raise ContractError(f"{error} {memory_advice(solver, n_kept)}") from error.__cause__
        if np.count_nonzero(kept[n_kept:]):
            raise ContractError(
                f"The solver {solver.name!r} overran its memory. {memory_advice(solver, n_kept)}"
            )
        if done == len(z):
            return log[:n_logged].copy() if n_traced else log
        memory.require(4 * log.size, "The trace", TRACE_REMEDY)
        log = np.concatenate([log, np.empty_like(log)])


@kernel
def _iterate_reduced(
    steps: Any,
    eigenvalues: Floats,
    c: Floats,
    b: Floats,
    kept: Floats,
    n_columns: int,
    task: tuple[Any, ...],
) -> tuple[int, int]:
    # A copy, because threads would fight over the reference count of a shared array.
    return _loop(steps[0], (c, b), None, None, _work(eigenvalues.copy(), kept, n_columns), task)


@kernel
def _iterate_dense(
    steps: Any, terms: Any, queries: Queries, kept: Floats, n_columns: int, task: tuple[Any, ...]
) -> tuple[int, int]:
    work = _work(np.empty(queries.u.shape[1]), kept, n_columns)
    return _loop(steps[0], None, new_sums(terms, queries), queries, work, task)


@kernel
def _work(eigenvalues: Floats, kept: Floats, n_columns: int) -> tuple[np.ndarray, ...]:
    size = len(eigenvalues)
    z, g, s = np.empty(size), np.empty(size), np.empty(size)
    notes = np.zeros(1, NOTES)
    notes[0]["n_columns"] = n_columns
    return eigenvalues, z, g, s, kept, notes


@hidden_kernel
def _loop(
    step: Any,
    reduced: tuple[Floats, Floats] | None,
    sums: Sums | None,
    queries: Any,
    work: tuple[Floats, ...],
    task: tuple[Any, ...],
) -> tuple[int, int]:
    """Solve from query `first` on. Returns early, to be resumed, when the log is full.

    One of `reduced` and `sums` is None, and Numba compiles away its branches.
    """
    answers, (tol, gtol, max_iter), outcome, traced, log, (first, n_logged) = task
    n_iter, n_evals, codes, costs, cost_units = outcome
    eigenvalues, z, g, s, scratch, records = work
    notes = records[0]
    columns = notes["columns"][: notes["n_columns"]]
    size, mu, scale, divisor = len(z), 0.0, 0.0, 1.0
    for q in range(first, len(answers)):
        if sums is not None:
            load(sums, queries, q)
            set_divisor(sums)
            divisor = sums.state[DIVISOR]
        for i in range(size):
            z[i] = answers[q, i]
        norm = dot(z, z)
        for i in range(len(scratch)):
            scratch[i] = 0.0
        tracing, row = len(traced) > 0 and traced[q], n_logged
        for i in range(len(columns)):
            columns[i] = np.nan
        iteration, evals, step_norm, damping, accepted = 0, 1, np.nan, np.nan, True
        while True:
            if reduced is not None:
                c, b = reduced
                mu, scale = reduced_gradient(z, norm, eigenvalues, c[q], b[q], g, s)
            if sums is not None:
                mu, scale = differentiate(sums, z, g, eigenvalues), np.sqrt(norm) + 1
                for i in range(size):
                    s[i] = 0.0
            point = Point(z, g, mu, eigenvalues, iteration, scratch, sums, notes)
            if tracing:
                if row == len(log):
                    return q, n_logged
                log[row, 0], log[row, 1], log[row, 2] = q, iteration, divisor * np.sqrt(dot(g, g))
                log[row, 3], log[row, 4], log[row, 5] = step_norm, damping, accepted
                log[row, 6] = evals
                for i in range(size):
                    log[row, N_FIELDS + i] = z[i]
                for i in range(len(columns)):
                    log[row, N_FIELDS + size + i] = columns[i]
                row += 1

            if not np.isfinite(mu * mu):
                code = status.NON_FINITE
                break
            if step_norm <= tol * scale or (gtol > 0 and divisor * np.sqrt(dot(g, g)) <= gtol):
                code = status.judge(point, scale, tol, s)
                break
            if iteration == max_iter:
                code = status.MAX_ITER
                break
            notes["trials"] = 0
            damping, accepted = step(point, s)
            evals += notes["trials"] or accepted  # a new iterate was the last trial, if any
            step_norm = np.sqrt(dot(s, s))
            if not np.isfinite(step_norm):
                at_minimum = status.judge(point, scale, tol, s) == status.CONVERGED
                code = status.CONVERGED if at_minimum else status.SINGULAR
                break
            if accepted:
                norm = 0.0
                for i in range(size):
                    z[i] += s[i]
                    norm += z[i] * z[i]
            iteration += 1
        for i in range(size):
            answers[q, i] = z[i]
        n_iter[q], n_evals[q], codes[q], n_logged = iteration, evals, code, row
        if sums is not None:
            costs[q], cost_units[q] = cost_and_unit(sums)
    return len(answers), n_logged
