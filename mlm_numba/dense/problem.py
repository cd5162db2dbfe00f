"""A block of queries under any objective, with weights and gaps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlm_numba.arrays import Bools, Floats, Ints, floats, read_only
from mlm_numba.dense.sums import Queries, costs_at
from mlm_numba.dense.terms import compiled_terms
from mlm_numba.dense.weighted import reduce_weighted
from mlm_numba.parts import Part
from mlm_numba.reduced import Frame, Problem
from mlm_numba.runtime.threads import built_once


@dataclass(frozen=True, eq=False)
class DenseProblem:
    frame: Frame
    distances: Floats  # (n, K), NaN wherever the weight is 0
    weights: Floats  # (n, K), or (1, K) if the queries share them
    objective: Part

    @classmethod
    def of(
        cls, frame: Frame, distances: Floats, weights: Floats | None, objective: Part
    ) -> "DenseProblem":
        if weights is None:
            weights = np.ones((1, distances.shape[1]))
        elif not weights.all():
            distances = np.where(weights > 0, distances, np.nan)
        return cls(frame, distances, weights, objective)

    def __len__(self) -> int:
        return len(self.distances)

    def select(self, rows: np.ndarray | slice) -> "DenseProblem":
        weights = self.weights if len(self.weights) == 1 else self.weights[rows]
        return replace(self, distances=self.distances[rows], weights=weights)

    def reweighted(self, factors: Floats) -> "DenseProblem":
        return replace(self, weights=self.weights * factors)

    @property
    def queries(self) -> Queries:
        u, distances, weights = map(read_only, (self.frame.u, self.distances, self.weights))
        return Queries(u, self.frame.unit, distances, weights)

    @built_once
    def heard(self) -> Bools:
        """Which distances count."""
        return ~np.isnan(self.distances)

    @built_once
    def reduced(self) -> Problem:
        """J under these weights, whatever the objective is. Each query has a frame of its own."""
        return reduce_weighted(self.frame, self.queries)

    def run(self, kernel: Any, *arguments: Any) -> Any:
        """Call a kernel that takes the objective and the queries first."""
        terms, _owner = compiled_terms(self.objective)
        return self.objective.run(kernel, terms, self.queries, *arguments)

    def costs(self, z: Floats, query: Ints | None = None) -> Floats:
        """The objective at z, (m, R) in the shared frame, for each row's own query by default."""
        return self.run(costs_at, floats(z), np.arange(len(z)) if query is None else query)
