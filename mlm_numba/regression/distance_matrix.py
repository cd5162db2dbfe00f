"""The distances D among the references, with repeated ones merged."""

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.distances.distance import Distance
from mlm_numba.runtime.jit import kernel
from mlm_numba.runtime.threads import blas_threads, blocks, map_blocks

SAME = 1e-11  # points closer than this share of their distance from the anchor are one point


class DistanceMatrix:
    """The lower triangle of the distances among the distinct ones of some points.

    `row_of` maps each given point to its row here. A point is at distance 0 from itself, whatever
    the metric says: the expected squared distance of a row with gaps to its own copy is not 0.
    """

    def __init__(self, distance: Distance, points: Floats, n_threads: int, merge: bool) -> None:
        self.distance, self.n_threads = distance, n_threads
        with blas_threads(1):
            copy_of = self._measure(points)
        self.row_of: Ints = np.arange(len(points))
        if merge and (copy_of < self.row_of).any():
            while (copy_of[copy_of] != copy_of).any():
                copy_of = copy_of[copy_of]
            distinct, self.row_of = np.unique(copy_of, return_inverse=True)
            del self.lower
            self._measure(points[distinct])

    def _measure(self, points: Floats) -> Ints:
        """Fill the matrix, and return for each point the first that it coincides with."""
        pairwise, size = self.distance.pairwise, len(points)
        self.points, self.lower = points, np.zeros((size, size))
        # An outlier as anchor would swamp the small distances, so take a central point.
        spread = np.sort(pairwise(points[:: -(-size // 9)], points), axis=0)
        self.anchor = int(spread[: len(spread) // 2 + 1].sum(axis=0).argmin())
        self.to_anchor = pairwise(points[[self.anchor]], points)[0]
        self.to_anchor[self.anchor] = 0
        reach = SAME * np.maximum(self.to_anchor, np.median(self.to_anchor))
        copy_of = np.arange(size)

        def fill(rows: slice) -> None:
            tile = pairwise(points[rows], points[: rows.stop])
            _store(tile, rows.start, reach, self.lower, copy_of)

        map_blocks(fill, blocks(size, 128), self.n_threads if size > 700 else 1)
        return copy_of


@kernel
def _store(tile: Floats, top: int, reach: Floats, matrix: Floats, copy_of: Ints) -> None:
    for i in range(top, top + len(tile)):
        close = 0
        for j in range(i):
            matrix[i, j] = tile[i - top, j]
            close += tile[i - top, j] <= reach[i]
        if close:
            copy_of[i] = 0
            while matrix[i, copy_of[i]] > reach[i]:
                copy_of[i] += 1
