"""Overlapping leaves: a large table as many small ones, blended linearly where they overlap.

Every leaf has the same number of rows. A node of n rows and k leaves gives size · k'^α rows to a
child of k' leaves, where n = size · k^α. The overlap therefore shrinks as the tree grows, and the
leaves hold about 1.5 times the table however large it is.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mlm_numba.arrays import Floats, Ints

LEAF_ROWS = 1_500
OVERLAP = 1.5  # the rows of all leaves over those of the table
SAMPLE_ROWS = 1_000  # of a node, for its principal direction


@dataclass(frozen=True, eq=False)
class Tree:
    """Node i splits along directions[i]: left below bands[i, 0], and right above bands[i, 1]."""

    directions: Floats
    bands: Floats
    children: Ints  # (n_nodes, 2); leaf j is written ~j
    leaves: Ints  # (n_leaves, size), the rows of each

    @classmethod
    def single(cls, rows: Ints) -> "Tree":
        return cls(np.empty((0, 0)), np.empty((0, 2)), np.empty((0, 2), np.intp), rows[None])

    @classmethod
    def grow(cls, positions: Floats) -> "Tree":
        n_leaves = int(np.ceil(OVERLAP * len(positions) / LEAF_ROWS))
        alpha = np.log(len(positions) / LEAF_ROWS) / np.log(n_leaves)
        directions, bands = (
            np.empty((n_leaves - 1, positions.shape[1])),
            np.empty((n_leaves - 1, 2)),
        )
        children, leaves = np.empty((n_leaves - 1, 2), np.intp), []
        numbers = iter(range(n_leaves))

        def split(rows: Ints, count: int) -> int:
            if count == 1:
                leaves.append(np.sort(rows))
                return ~(len(leaves) - 1)
            node, counts = next(numbers), (count // 2, count - count // 2)
            directions[node] = principal_directions(positions[rows[:: _stride(len(rows))]], 1)[:, 0]
            along = positions[rows] @ directions[node]
            order = np.argsort(along, kind="stable")
            left, right = (round(LEAF_ROWS * each**alpha) for each in counts)
            bands[node] = np.sort(along[order[[-right, left - 1]]])
            children[node] = (
                split(rows[order[:left]], counts[0]),
                split(rows[order[-right:]], counts[1]),
            )
            return node

        split(np.arange(len(positions)), n_leaves)
        return cls(directions, bands, children, np.array(leaves))

    def route(self, positions: Floats) -> Iterator[tuple[int, Ints, Floats]]:
        """Each leaf that is reached, with the rows that reach it and its share of their answers."""
        waiting = [
            (0 if len(self.bands) else ~0, np.arange(len(positions)), np.ones(len(positions)))
        ]
        while waiting:
            node, rows, shares = waiting.pop()
            if node < 0:
                yield ~node, rows, shares
                continue
            low, high = self.bands[node]
            beyond = positions[rows] @ self.directions[node] - low
            right = np.clip(beyond / (high - low), 0, 1) if high > low else 1.0 * (beyond > 0)
            for child, share in zip(self.children[node], (1 - right, right), strict=True):
                if len(reached := share.nonzero()[0]):
                    waiting.append((child, rows[reached], (shares * share)[reached]))

    def own_shares(self, positions: Floats) -> Floats:
        """For the rows that it was grown on: each leaf's share of its own, shaped like `leaves`."""
        found = np.zeros(self.leaves.shape)
        for leaf, rows, shares in self.route(positions):
            _, places, reached = np.intersect1d(self.leaves[leaf], rows, True, True)
            found[leaf, places] = shares[reached]
        return found


def principal_directions(points: Floats, count: int) -> Floats:
    """As columns, each with its largest entry positive, so that rounding cannot turn it round."""
    directions = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][:count].T
    largest = abs(directions).round(9).argmax(axis=0)
    return directions * np.sign(directions[largest, np.arange(len(largest))])


def _stride(n_rows: int) -> int:
    return -(-n_rows // SAMPLE_ROWS)
