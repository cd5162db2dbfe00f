"""A block of queries, with all that a part can ask to know about them."""

from dataclasses import dataclass, replace

import numpy as np

from mlm_numba.arrays import Bools, Floats
from mlm_numba.dense.problem import DenseProblem
from mlm_numba.parts import Part
from mlm_numba.reduced import Frame, Problem, reduce
from mlm_numba.runtime.stages import stage
from mlm_numba.solving.driver import UNTRACED

Logged = tuple[Problem | DenseProblem, Floats] | None  # a block's traced queries, and their log


@dataclass(eq=False)
class Block:
    frame: Frame
    distances: Floats  # read-only
    weights: Floats | None
    per_row: dict[str, np.ndarray]  # such as `inputs`, by the name that parts ask for
    seed: tuple[int, int]
    traced: Bools  # empty if nothing is
    _reduced: Problem | None = None

    @property
    def reduced(self) -> Problem:
        """Unweighted J's."""
        if self._reduced is None:
            with stage("reduction"):
                self._reduced = reduce(self.frame, self.distances)
        return self._reduced

    def dense(self, objective: Part) -> DenseProblem:
        return DenseProblem.of(self.frame, self.distances, self.weights, objective)

    def select(self, rows: np.ndarray) -> "Block":
        """Some rows of a block that has no weights and no trace."""
        distances = self.distances[rows]
        distances.flags.writeable = False
        per_row = {name: values[rows] for name, values in self.per_row.items()}
        return Block(self.frame, distances, None, per_row, self.seed, UNTRACED)

    def starting_at(self, y: Floats, traced: Bools) -> "Block":
        return replace(self, per_row=self.per_row | {"given_start": y}, traced=traced)
