"""A solver's step made ready for the driver: compiled, checked, and with its memory sized."""

from functools import lru_cache
from typing import Any

import numba
from numba import types

from mlm_numba.arrays import check_count
from mlm_numba.dense.sums import SUMS
from mlm_numba.parts import Part
from mlm_numba.registry import name_in
from mlm_numba.runtime import memory
from mlm_numba.runtime.jit import JIT_ENABLED, as_pointer, with_bounds_checks
from mlm_numba.steps import MOST_COLUMNS, NOTES, Point

_VECTOR = types.float64[::1]
_RETURNED = types.Tuple([types.float64, types.boolean])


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


def memory_size(solver: Part, size: int) -> int:
    """How many numbers `point.memory` holds, where z has `size`."""
    if solver.memory is None:
        return 4 * size + 8
    wanted = solver.run(solver.memory, size) if callable(solver.memory) else solver.memory
    memory.require(check_count(wanted, f"The memory of {solver.name!r}", 0), "This step", "")
    return wanted


def memory_advice(solver: Part, n_kept: int) -> str:
    return (
        f"point.memory holds {n_kept} numbers, and it has {len(solver.columns)} trace columns. "
        f"For more, register it as in register_solver({name_in(solver.name)!r}, "
        'memory=lambda L: L * L + 8, columns=["radius"]).'
    )
