"""The iteration loop, the stopping rule and the trace, once for all iterative solvers."""

from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.typed import List

from mlm_numba.arrays import Bools, Floats, Ints
from mlm_numba.parts import Part
from mlm_numba.reduced import Problem, reduced_gradient
from mlm_numba.runtime import memory
from mlm_numba.runtime.jit import JIT_ENABLED, inner_kernel, kernel, with_bounds_checks
from mlm_numba.solving import status
from mlm_numba.steps import Point, dot

LOG_FIELDS = ("query", "iteration", "grad_norm", "step_norm", "damping", "accepted")  # then z
N_FIELDS = len(LOG_FIELDS)
TRACE_REMEDY = "Trace fewer points, as in trace=range(1000), or lower max_iter."

_VECTOR = types.float64[::1]
_POINT = types.NamedTuple([_VECTOR, _VECTOR, types.float64, _VECTOR, types.intp, _VECTOR], Point)
_STEP = types.Tuple([types.float64, types.boolean])(_POINT, _VECTOR)
_STEP_POINTER = types.FunctionType(_STEP)
_NO_LOG = np.empty((0, N_FIELDS))


def iterate(
    solver: Part,
    problem: Problem,
    z: Floats,
    tol: float,
    max_iter: int,
    n_iter: Ints,
    codes: np.ndarray,
    traced: Bools,
) -> Floats:
    """Advance each row of z from its start to its answer; fill n_iter and codes.

    `traced` marks the queries to log, or is empty. Returns a row of LOG_FIELDS per iterate.
    """
    step, _owner = compiled_step(solver)
    n_traced = np.count_nonzero(traced) if len(traced) else 0
    log = np.empty((8 * n_traced, N_FIELDS + z.shape[1])) if n_traced else _NO_LOG
    progress = 0, 0
    while True:
        task = problem.c, problem.b, z, tol, max_iter, n_iter, codes, traced, log, *progress
        progress = done, n_logged = solver.run(_iterate, step, problem.frame.eigenvalues, task)
        if done == len(z):
            return log[:n_logged].copy() if n_traced else log
        memory.require(4 * log.size, "The trace", TRACE_REMEDY)
        log = np.concatenate([log, np.empty_like(log)])


@lru_cache(maxsize=64)
def compiled_step(solver: Part) -> tuple[Any, Any]:
    """The step as a function pointer, so that a new one does not recompile the driver.

    It travels in a typed list, which Numba unpacks in 1 µs; a bare function takes 50. The
    function comes second, because the pointer does not keep it alive.
    """
    step = solver.run(_compile_step, solver)
    return (_as_list.compile((_STEP_POINTER,))(step) if JIT_ENABLED else [step]), step


def _compile_step(solver: Part) -> Any:
    step = with_bounds_checks(solver.function)
    values = tuple((solver.defaults | solver.options).values())
    if not JIT_ENABLED:
        return lambda point, s: step(point, s, *values)
    try:
        step.compile((_POINT, _VECTOR, *map(numba.typeof, values)))
    except TypeError as error:
        raise solver.broken(f"does not compile: {error}") from error
    returned = step.nopython_signatures[0].return_type
    if returned == _STEP.return_type and not values:
        return step
    kinds = list(getattr(returned, "types", []))  # a tuple's
    # Numba would cast a swapped pair without a word.
    if len(kinds) != 2 or kinds[0] == types.boolean or isinstance(kinds[1], types.Float):
        raise solver.broken(f"returns {returned}, not a number and then True or False")
    if values:
        return numba.njit(_STEP, nogil=True)(lambda point, s: step(point, s, *values))
    step = with_bounds_checks(solver.function)  # afresh, to return the driver's own types
    step.compile(_STEP)
    return step


@kernel
def _as_list(step: Any) -> Any:
    steps = List.empty_list(_STEP_POINTER)
    steps.append(step)
    return steps


@kernel
def _iterate(steps: Any, eigenvalues: Floats, arguments: tuple[Any, ...]) -> tuple[int, int]:
    size = len(eigenvalues)
    work = np.empty(size), np.empty(size), np.zeros(size), np.empty(4 * size + 8)
    # A copy, because threads would fight over the reference count of a shared array.
    return _loop(steps[0], eigenvalues.copy(), work, arguments)


@inner_kernel
def _loop(
    step: Any, eigenvalues: Floats, work: tuple[Floats, ...], arguments: tuple[Any, ...]
) -> tuple[int, int]:
    """Solve from query `first` on. Returns early, to be resumed, when the log is full."""
    c, b, answers, tol, max_iter, n_iter, codes, traced, log, first, n_logged = arguments
    z, g, s, scratch = work
    size = len(z)
    for q in range(first, len(answers)):
        for i in range(size):
            z[i] = answers[q, i]
        norm = dot(z, z)
        for i in range(len(scratch)):
            scratch[i] = 0.0
        tracing, row = len(traced) > 0 and traced[q], n_logged
        iteration, step_norm, damping, accepted = 0, np.nan, np.nan, True
        while True:
            mu, scale = reduced_gradient(z, norm, eigenvalues, c[q], b[q], g, s)
            point = Point(z, g, mu, eigenvalues, iteration, scratch)
            if tracing:
                if row == len(log):
                    return q, n_logged
                log[row, 0], log[row, 1], log[row, 2] = q, iteration, np.sqrt(dot(g, g))
                log[row, 3], log[row, 4], log[row, 5] = step_norm, damping, accepted
                for i in range(size):
                    log[row, N_FIELDS + i] = z[i]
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
    return len(answers), n_logged
