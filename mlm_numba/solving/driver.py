"""The iteration loop, the stopping rule and the trace, once for all steps and objectives."""

from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba import types

from mlm_numba.arrays import Bools, Floats, check_count
from mlm_numba.dense.problem import DenseProblem
from mlm_numba.dense.sums import (
    DIVISOR,
    SUMS,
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
from mlm_numba.registry import name_in
from mlm_numba.runtime import memory
from mlm_numba.runtime.jit import JIT_ENABLED, as_pointer, hidden_kernel, kernel, with_bounds_checks
from mlm_numba.solving import status
from mlm_numba.solving.status import Outcome
from mlm_numba.steps import MOST_COLUMNS, NOTES, Point, dot

# A row of the log has these, then z, then the step's own columns.
LOG_FIELDS = ("query", "iteration", "grad_norm", "step_norm", "damping", "accepted", "n_evals")
N_FIELDS = len(LOG_FIELDS)
TRACE_REMEDY = "Trace fewer points, as in trace=range(1000), or lower max_iter."
UNTRACED = np.zeros(0, bool)

_VECTOR = types.float64[::1]
_RETURNED = types.Tuple([types.float64, types.boolean])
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
    n_kept = _memory_size(solver, size)
    # What follows the memory shows whether a helper without bounds checks has overrun it.
    kept = np.zeros(n_kept + size * size + 64)
    n_traced = np.count_nonzero(traced) if len(traced) else 0
    log = np.empty((8 * n_traced, N_FIELDS + size + n_columns)) if n_traced else _NO_LOG
    progress = 0, 0
    while True:
        task = z, tol, gtol, max_iter, *outcome, traced, log, *progress
        try:
            progress = done, n_logged = solver.run(*given, kept[:n_kept], n_columns, task)
        except ContractError as error:
            if not isinstance(error.__cause__, IndexError | ValueError):
                raise
            raise ContractError(f"{error} {_room(solver, n_kept)}") from error.__cause__
        if np.count_nonzero(kept[n_kept:]):
            raise ContractError(
                f"The solver {solver.name!r} overran its memory. {_room(solver, n_kept)}"
            )
        if done == len(z):
            return log[:n_logged].copy() if n_traced else log
        memory.require(4 * log.size, "The trace", TRACE_REMEDY)
        log = np.concatenate([log, np.empty_like(log)])


def _memory_size(solver: Part, size: int) -> int:
    if solver.memory is None:
        return 4 * size + 8
    wanted = solver.run(solver.memory, size) if callable(solver.memory) else solver.memory
    memory.require(check_count(wanted, f"The memory of {solver.name!r}", 0), "This step", "")
    return wanted


def _room(solver: Part, n_kept: int) -> str:
    return (
        f"point.memory holds {n_kept} numbers, and it has {len(solver.columns)} trace columns. "
        f"For more, register it as in register_solver({name_in(solver.name)!r}, "
        'memory=lambda L: L * L + 8, columns=["radius"]).'
    )


@lru_cache(maxsize=64)
def compiled_step(solver: Part, dense: bool) -> tuple[Any, Any]:
    """The step as `as_pointer` gives it, so that a new one does not recompile the driver."""
    if len(solver.columns) > MOST_COLUMNS:
        raise solver.broken(f"declares more than {MOST_COLUMNS} trace columns")
    fields = [_VECTOR, _VECTOR, types.float64, _VECTOR, types.intp, _VECTOR]
    point = types.NamedTuple(
        [*fields, SUMS if dense else types.none, numba.from_dtype(NOTES)], Point
    )
    signature = _RETURNED(point, _VECTOR)
    return as_pointer(solver.run(_compile_step, solver, signature), signature)


def _compile_step(solver: Part, signature: Any) -> Any:
    step = with_bounds_checks(solver.function)
    values = tuple((solver.defaults | solver.options).values())
    if not JIT_ENABLED:
        return lambda point, s: step(point, s, *values)
    try:
        step.compile((*signature.args, *map(numba.typeof, values)))
    except TypeError as error:
        raise solver.broken(f"does not compile: {error}") from error
    returned = step.nopython_signatures[0].return_type
    if returned == _RETURNED and not values:
        return step
    kinds = list(getattr(returned, "types", []))  # a tuple's
    # Numba would cast a swapped pair without a word.
    if len(kinds) != 2 or kinds[0] == types.boolean or isinstance(kinds[1], types.Float):
        raise solver.broken(f"returns {returned}, not a number and then True or False")
    if values:
        return numba.njit(signature, nogil=True)(lambda point, s: step(point, s, *values))
    step = with_bounds_checks(solver.function)  # afresh, to return the driver's own types
    step.compile(signature)
    return step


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
    answers, tol, gtol, max_iter, n_iter, n_evals, codes, costs, cost_units = task[:9]
    traced, log, first, n_logged = task[9:]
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
