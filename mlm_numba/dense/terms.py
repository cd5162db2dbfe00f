"""An objective's function for one reference, compiled into a loop over all of them."""

from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from numba import types

from mlm_numba.arrays import Floats
from mlm_numba.parts import Part
from mlm_numba.runtime.jit import JIT_ENABLED, as_pointer, inlined, specialised

# The rows of the table that the loop works on, with a column per reference.
D, DELTA, WEIGHT, VALUE, SLOPE, CURVATURE = range(6)
TERMS = types.none(types.float64[:, ::1], types.intp, types.float64)


@lru_cache(maxsize=64)
def compiled_terms(objective: Part) -> tuple[Any, Any]:
    """The loop as `as_pointer` gives it, so that a new objective does not recompile the driver."""
    return as_pointer(objective.run(_compile, objective), TERMS)


def _compile(objective: Part) -> Any:
    f, options = inlined(objective.function), _options(objective)
    _check_signature(objective, f, options)

    def terms(table: Floats, count: int, typical: float) -> None:
        for k in range(count):
            value, slope, curvature = f(table[D, k], table[DELTA, k], typical, *options)
            w = table[WEIGHT, k]
            table[VALUE, k], table[SLOPE, k] = w * value, w * slope
            table[CURVATURE, k] = w * curvature

    loop = specialised(terms, f, options)
    if JIT_ENABLED:
        loop.compile(TERMS)
    return loop


def _options(objective: Part) -> tuple[Any, ...]:
    values = objective.defaults | objective.options
    for name, value in objective.options.items():
        if isinstance(objective.defaults[name], float) and isinstance(value, Real):
            values[name] = float(value)
    return tuple(values.values())


def _check_signature(objective: Part, f: Any, options: tuple[Any, ...]) -> None:
    with np.errstate(all="ignore"):
        returned = f(1.0, 2.0, 2.0, *options)
    numbers = isinstance(returned, tuple) and all(isinstance(each, Real) for each in returned)
    if not (numbers and len(returned) == 3):
        raise objective.broken(f"returned {returned!r}, not three numbers")
