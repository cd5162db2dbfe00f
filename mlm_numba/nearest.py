"""The k smallest of each query's distances, without sorting them."""

import numpy as np
from numpy.typing import NDArray

from mlm_numba.arrays import Floats, Ints
from mlm_numba.runtime.jit import hidden_kernel, kernel

Index = np.uintp  # unsigned, so that Numba emits no test for a negative index
Indices = NDArray[Index]


@kernel
def k_nearest(distances: Floats, k: int) -> tuple[Indices, Ints]:
    """The indices (n, k) of each row's k smallest, in no order. Ties go to the lower index.

    NaN is never among them, so the second array says how many each row has.

    A mispredicted branch costs as much as half a Newton step, so hardly any looks at a distance.
    The distances are dealt into lanes, like cards. None of the k smallest can exceed the k-th
    least of the lanes' minima, which leaves a shortlist of k or a few more.
    """
    n, size = distances.shape
    nearest, counts = np.empty((n, k), Index), np.empty(n, np.intp)
    width = max(2 * k, 16 if size < 400 else 32 if size < 4000 else 48)
    minima = np.full((min(width, size) + 3) // 4 * 4, np.inf)
    lanes, found = np.zeros(len(minima) + 1, Index), np.zeros(size + 1, Index)
    for q in range(n):
        _lane_minima(distances[q], minima)
        count = _shortlist(distances[q], minima, _kth_least(minima, k, lanes), lanes, found)
        for extra in range(k, count):
            _replace_farthest(distances[q], found, k, found[extra])
        for place in range(k):  # beyond the count they are stale, but still indices
            nearest[q, place] = found[place]
        counts[q] = min(count, k)
    return nearest, counts


@hidden_kernel
def _lesser(least: float, value: float) -> float:
    return value if value < least else least  # never NaN


@hidden_kernel
def _lane_minima(distances: Floats, minima: Floats) -> None:
    width, size = Index(len(minima)), Index(len(distances))
    for lane in range(min(width, size)):
        minima[lane] = _lesser(np.inf, distances[lane])
    left = width
    while left + Index(4) * width <= size:  # four rounds for each store
        for lane in range(width):
            least = minima[lane]
            for deal in range(Index(4)):
                least = _lesser(least, distances[left + Index(deal) * width + lane])
            minima[lane] = least
        left += Index(4) * width
    while left < size:
        for lane in range(min(width, size - left)):
            minima[lane] = _lesser(minima[lane], distances[left + lane])
        left += width


@hidden_kernel
def _kth_least(values: Floats, k: int, ranks: Indices) -> float:
    """By counting, four values at a time, which vectorises."""
    for i in range(len(values)):
        ranks[i] = 0
    for four in range(len(values) // 4):
        a, b, c, d = (
            values[4 * four],
            values[4 * four + 1],
            values[4 * four + 2],
            values[4 * four + 3],
        )
        for i in range(len(values)):
            value = values[i]
            ranks[i] += Index(a < value) + Index(b < value) + Index(c < value) + Index(d < value)
    kth = -np.inf
    for i in range(len(values)):
        kth = max(kth, values[i] if ranks[i] < Index(k) else -np.inf)
    return kth


@hidden_kernel
def _shortlist(
    distances: Floats, minima: Floats, bound: float, lanes: Indices, found: Indices
) -> int:
    """List the distances up to `bound`, looking only in the lanes that hold one."""
    n_lanes = count = Index(0)
    for lane in range(len(minima)):
        lanes[n_lanes] = lane
        n_lanes += Index(minima[lane] <= bound)
    for lane in range(n_lanes):
        index = lanes[lane]
        while index < Index(len(distances)):
            found[count] = index
            count += Index(distances[index] <= bound)
            index += Index(len(minima))
    return np.intp(count)  # type: ignore[return-value]


@hidden_kernel
def _replace_farthest(distances: Floats, found: Indices, k: int, index: Index) -> None:
    """Keep in found[:k] the nearest k of them and `index`."""
    for place in range(k):
        held, mine, theirs = found[place], distances[index], distances[found[place]]
        nearer = (mine < theirs) | ((mine == theirs) & (index < held))
        found[place], index = (index, held) if nearer else (held, index)
