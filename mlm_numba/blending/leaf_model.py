"""The members' coefficients on every leaf, and the predictions that they give."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.distances.distance import Distance
from mlm_numba.regression.leaves import Tree
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime.threads import blocks, built_once, map_blocks
from mlm_numba.tuning.members import Router

TILE_PAIRS = 2**18  # of queries and references, whose distances then stay in cache
HELD_CELLS = 2**24  # of embedded references, between calls


@dataclass(frozen=True, eq=False)
class LeafModel:
    """The references are embedded when they are needed, so that only the table is stored."""

    training: TrainingSet
    tree: Tree  # its leaves hold rows of the training set
    router: Router | None
    distances: list[Distance]
    coefficients: Floats  # (members, leaves, rows of a leaf, L)
    intercepts: Floats  # (members, leaves, L)

    def of_members(self, kept: Ints) -> "LeafModel":
        distances = [self.distances[m] for m in kept]
        return replace(
            self,
            distances=distances,
            coefficients=self.coefficients[kept],
            intercepts=self.intercepts[kept],
        )

    def __call__(self, features: Floats, n_threads: int) -> Floats:
        """Each member's predictions, (members, n, L)."""
        queries = [distance.embed(features) for distance in self.distances]
        positions = features if self.router is None else self.router(features)
        height = max(TILE_PAIRS // self.tree.leaves.shape[1], 32)
        tiles = [
            (leaf, rows[some], shares[some])
            for leaf, rows, shares in self.tree.route(positions)
            for some in blocks(len(rows), height)
        ]

        def predict(tile: tuple[int, Ints, Floats]) -> Floats:
            leaf, rows, shares = tile
            each = [
                distance.pairwise(points[rows], references) @ coefficients[leaf]
                for distance, points, references, coefficients in zip(
                    self.distances, queries, self._references(leaf), self.coefficients, strict=True
                )
            ]
            return (each + self.intercepts[:, leaf, None]) * shares[:, None]

        out = np.zeros((len(queries), len(features), self.intercepts.shape[2]))
        answers = (
            map_blocks(predict, tiles, n_threads) if len(features) > height else map(predict, tiles)
        )
        for (_, rows, _), answer in zip(tiles, answers, strict=True):
            out[:, rows] += answer
        return out

    @built_once
    def _references(self) -> Callable[[int], list[Floats]]:
        X, features = self.training.X, self.training.features
        leaves, distances = self.tree.leaves, self.distances

        @lru_cache(max(HELD_CELLS // (leaves.shape[1] * len(distances) * (len(features) + 1)), 2))
        def embedded(leaf: int) -> list[Floats]:
            rows = features(X[leaves[leaf]])
            return [distance.embed(rows) for distance in distances]

        return embedded
