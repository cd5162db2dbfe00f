import numpy as np
from numpy.typing import NDArray

from mlm_numba.arrays import Floats, check_count
from mlm_numba.registry import register_initializer
from mlm_numba.runtime.jit import inner_kernel, kernel

Index = np.uintp  # unsigned, so that Numba emits no test for a negative index
Indices = NDArray[Index]


@register_initializer("t_mean")
def t_mean(references: Floats, distances: Floats, _rng: object, k: int = 5) -> Floats:
    """The mean of the k references with the smallest predicted distance.

    Hämäläinen and Kärkkäinen (2022), equation (8), where k is K_t. Distances are ranked by
    signed value, ties go to the lower index, and k is capped at K.
    """
    k = min(check_count(k, "t_mean's k"), len(references))
    return _mean_of_nearest(references, distances, k)


@kernel
def _mean_of_nearest(references: Floats, distances: Floats, k: int) -> Floats:
    size, n_targets = references.shape
    starts = np.zeros((len(distances), n_targets))
    minima = np.empty(min(size, max(2 * k, 16 if size < 400 else 32 if size < 3000 else 64)))
    lanes, found = np.zeros(len(minima) + 1, Index), np.zeros(size + 1, Index)
    for q in range(len(distances)):
        _lane_minima(distances[q], minima)
        count = _shortlist(distances[q], minima, k, lanes, found)
        if count > k:
            _move_nearest_first(distances[q], found[:count], k)
        for j in range(n_targets):
            total = 0.0
            for place in range(k):
                total += references[found[place], j]
            starts[q, j] = total / k
    return starts


@inner_kernel
def _lane_minima(distances: Floats, minima: Floats) -> None:
    """Deal the distances into lanes, like cards, and find each lane's least. This vectorises."""
    width, size = Index(len(minima)), Index(len(distances))
    for lane in range(width):
        minima[lane] = distances[lane]
    left = width
    while left + Index(4) * width <= size:  # four rounds for each store
        for lane in range(width):
            least = minima[lane]
            for deal in range(Index(4)):
                least = min(least, distances[left + Index(deal) * width + lane])
            minima[lane] = least
        left += Index(4) * width
    while left < size:
        for lane in range(min(width, size - left)):
            minima[lane] = min(minima[lane], distances[left + lane])
        left += width


@inner_kernel
def _shortlist(distances: Floats, minima: Floats, k: int, lanes: Indices, found: Indices) -> int:
    """List the distances up to the k-th least of the lanes' minima: k of them, or a few more.

    Nothing here branches on a distance, because mispredictions would cost more than the solve.
    """
    width, size, bound = Index(len(minima)), Index(len(distances)), -np.inf
    for lane in range(width):
        rank = 0
        for other in range(width):
            rank += minima[other] < minima[lane]
        bound = max(bound, minima[lane] if rank < k else -np.inf)
    n_lanes = count = Index(0)
    for lane in range(width):
        lanes[n_lanes] = lane
        n_lanes += Index(minima[lane] <= bound)
    for left in range(Index(0), size, width):
        for lane in range(n_lanes):
            index = Index(left) + lanes[lane]
            if index < size:
                found[count] = index
                count += Index(distances[index] <= bound)
    return int(count)


@inner_kernel
def _move_nearest_first(distances: Floats, found: Indices, k: int) -> None:
    """An insertion sort that keeps only the first k places."""
    for i in range(1, len(found)):
        index, place = found[i], min(i, k)
        while place and distances[index] < distances[found[place - 1]]:
            found[place] = found[place - 1]
            place -= 1
        found[place] = index
