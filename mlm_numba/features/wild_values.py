"""Values so far from the rest of their column that min-max scaling would flatten the rest."""

import numpy as np

from mlm_numba.arrays import Bools, Floats, floats
from mlm_numba.features.scaling import FEW_VALUES, Ranges
from mlm_numba.runtime.jit import inner_kernel, kernel

TAIL = 0.01  # a column's core leaves out this share at each end, and at least one value
REACH = 3  # a value more than so many spans of the core outside it is wild
VOID = 20  # so is all that lies past an empty stretch of so many spans of what comes before


def without_wild_values(ranges: Ranges, sample: np.ndarray, numbers: Bools) -> Ranges:
    """With the extremes of the values that are not wild, in the columns that `numbers` marks."""
    low, high, columns = ranges.low.copy(), ranges.high.copy(), np.flatnonzero(numbers)
    ascending = floats(sample.T[columns])
    ascending.sort()  # NaN goes last
    _narrow(ascending, columns, low, high)
    return ranges._replace(low=low, high=high)


@inner_kernel
def squash(z: float) -> float:
    """A scaled value is itself up to a span outside [0, 1], and never gets two spans outside."""
    excess = abs(z - 0.5) - 1.5
    return z if excess <= 0 else 0.5 + np.copysign(2.5 - 1 / (1 + excess), z)


@kernel
def _narrow(ascending: Floats, columns: np.ndarray, low: Floats, high: Floats) -> None:
    for place, m in enumerate(columns):
        n = ascending.shape[1]
        while n and np.isnan(ascending[place, n - 1]):
            n -= 1
        values = ascending[place, :n]
        if n >= FEW_VALUES:
            first, last = _within_reach(values)
            first = max(first, _before_void(values, 3 * n // 4, n // 4, -1))
            last = min(last, _before_void(values, n // 4, 3 * n // 4, 1))
            if values[first] < values[last]:
                low[m] = values[first] if first else low[m]
                high[m] = values[last] if last < n - 1 else high[m]


@inner_kernel
def _within_reach(values: Floats) -> tuple[int, int]:
    """The first and last value that is not too far outside the core."""
    first, last = 0, len(values) - 1
    tail = max(int(TAIL * len(values)), 1)
    bottom, top = values[tail], values[last - tail]
    if bottom == top:  # as in a rare flag: only its other values can show one of them up
        bottom, top = values[1], values[last - 1]
    while bottom < top and values[first] < bottom - REACH * (top - bottom):
        first += 1
    while bottom < top and values[last] > top + REACH * (top - bottom):
        last -= 1
    return first, last


@inner_kernel
def _before_void(values: Floats, behind: int, start: int, step: int) -> int:
    """Walk outwards from one quartile. This finds a code, such as -9999, in more than the tail."""
    i, n_distinct = behind, 1
    while 0 <= i + step < len(values):
        stretch, span = abs(values[i + step] - values[i]), abs(values[i] - values[behind])
        if (i - start) * step >= 0 and n_distinct >= FEW_VALUES and stretch > VOID * span:
            break
        i, n_distinct = i + step, n_distinct + (stretch > 0)
    return i
