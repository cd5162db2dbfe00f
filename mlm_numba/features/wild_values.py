"""Values so far from the rest of their column that min-max scaling would flatten the rest."""

import numpy as np

from mlm_numba.arrays import Bools, Floats, floats
from mlm_numba.features.scaling import FEW_VALUES, Ranges
from mlm_numba.runtime.jit import inner_kernel, kernel

TAIL = 0.01  # a column's core leaves out this share at each end, and at least one value
REACH = 3  # a value more than so many spans of the core outside it is wild
VOID = 20  # so is a code, such as -9999, that is so many spans of the other values away from them
MOST_CODES = 2  # at each end; more different values than that are a second regime, not codes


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
            first, last = _without_codes(values)
            start, end = _within_reach(values[first : last + 1])
            first, last = first + start, first + end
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
def _without_codes(values: Floats) -> tuple[int, int]:
    """The first and last value between the codes, which may fill up to half of the rows."""
    n = len(values)
    found, first = (0, n - 1), 0
    for _ in range(MOST_CODES + 1):
        last = n - 1
        for _ in range(MOST_CODES + 1):
            if 2 * (last - first + 1) >= n and values[first] < values[last]:
                void = VOID * (values[last] - values[first])
                below = first == 0 or values[first] - values[first - 1] > void
                above = last == n - 1 or values[last + 1] - values[last] > void
                found = (first, last) if below and above else found
            last = _past_equal(values, last, -1)
        first = _past_equal(values, first, 1)
    return found


@inner_kernel
def _past_equal(values: Floats, i: int, step: int) -> int:
    """The next different value in that direction, or the last there is."""
    start = i
    while 0 <= i + step < len(values) and values[i] == values[start]:
        i += step
    return i
