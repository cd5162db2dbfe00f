"""The iteration loop, the stopping rule and the trace, once for all steps and objectives."""

from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba import types

from mlm_numba.arrays import Bools, Floats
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
from mlm_numba.parts import Part
from mlm_numba.reduced import Problem, reduced_gradient
from mlm_numba.runtime import memory
from mlm_numba.runtime.jit import JIT_ENABLED, as_pointer, hidden_kernel, kernel, with_bounds_checks
from mlm_numba.solving import status
from mlm_numba.solving.status import Outcome
from mlm_numba.steps import Point, dot

LOG_FIELDS = ("query", "iteration", "grad_norm", "step_norm", "damping", "accepted")  # then z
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
) -> Floats:
    """Advance each row of z from its start to its answer, and fill `outcome`.

    `traced` marks the queries to log, or is empty. Returns a row of LOG_FIELDS per iterate.
    """
    step, _owner = compiled_step(solver, isinstance(problem, DenseProblem))
    given: tuple[Any, ...]
    if isinstance(problem, DenseProblem):
        terms, _terms_owner = compiled_terms(problem.objective)
        given = _iterate_dense, step, terms, problem.queries
    else:
        given = _iterate_reduced, step, problem.frame.eigenvalues, problem.c, problem.b
    n_traced = np.count_nonzero(traced) if len(traced) else 0
    log = np.empty((8 * n_traced, N_FIELDS + z.shape[1])) if n_traced else _NO_LOG
    progress = 0, 0
    while True:
        task = z, tol, max_iter, *outcome, traced, log, *progress
        progress = done, n_logged = solver.run(*given, task)
        if done == len(z):
            return log[:n_logged].copy() if n_traced else log
        memory.require(4 * log.size, "The trace", TRACE_REMEDY)
        log = np.concatenate([log, np.empty_like(log)])


@lru_cache(maxsize=64)
def compiled_step(solver: Part, dense: bool) -> tuple[Any, Any]:
    """The step as `as_pointer` gives it, so that a new one does not recompile the driver."""
    fields = [_VECTOR, _VECTOR, types.float64, _VECTOR, types.intp, _VECTOR]
    point = types.NamedTuple([*fields, SUMS if dense else types.none], Point)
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
    steps: Any, eigenvalues: Floats, c: Floats, b: Floats, task: tuple[Any, ...]
) -> tuple[int, int]:
    # A copy, because threads would fight over the reference count of a shared array.
    return _loop(steps[0], (c, b), None, None, _work(eigenvalues.copy()), task)


@kernel
def _iterate_dense(
    steps: Any, terms: Any, queries: Queries, task: tuple[Any, ...]
) -> tuple[int, int]:
    work = _work(np.empty(queries.u.shape[1]))
    return _loop(steps[0], None, new_sums(terms, queries), queries, work, task)


@kernel
def _work(eigenvalues: Floats) -> tuple[Floats, ...]:
    size = len(eigenvalues)
    return eigenvalues, np.empty(size), np.empty(size), np.zeros(size), np.empty(4 * size + 8)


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
    answers, tol, max_iter, n_iter, codes, costs, cost_units, traced, log, first, n_logged = task
    eigenvalues, z, g, s, scratch = work
    size, mu, scale = len(z), 0.0, 0.0
    for q in range(first, len(answers)):
        if sums is not None:
            load(sums, queries, q)
            set_divisor(sums)
        for i in range(size):
            z[i] = answers[q, i]
        norm = dot(z, z)
        for i in range(len(scratch)):
            scratch[i] = 0.0
        tracing, row = len(traced) > 0 and traced[q], n_logged
        iteration, step_norm, damping, accepted = 0, np.nan, np.nan, True
        while True:
            if reduced is not None:
                c, b = reduced
                mu, scale = reduced_gradient(z, norm, eigenvalues, c[q], b[q], g, s)
            if sums is not None:
                mu, scale = differentiate(sums, z, g, eigenvalues), np.sqrt(norm) + 1
                for i in range(size):
                    s[i] = 0.0
            point = Point(z, g, mu, eigenvalues, iteration, scratch, sums)
            if tracing:
                if row == len(log):
                    return q, n_logged
                log[row, 0], log[row, 1], log[row, 2] = q, iteration, np.sqrt(dot(g, g))
                log[row, 3], log[row, 4], log[row, 5] = step_norm, damping, accepted
                for i in range(size):
                    log[row, N_FIELDS + i] = z[i]
                if sums is not None:
                    log[row, 2] *= sums.state[DIVISOR]
                row += 1

            if not np.isfinite(mu * mu):
                code = status.NON_FINITE
                break
            if step_norm <= tol * scale:
                code = status.judge(point, scale, tol, s)
                break
            if iteration == max_iter:
                code = status.MAX_ITER
                break
            damping, accepted = step(point, s)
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
        n_iter[q], codes[q], n_logged = iteration, code, row
        if sums is not None:
            costs[q], cost_units[q] = cost_and_unit(sums)
    return len(answers), n_logged
