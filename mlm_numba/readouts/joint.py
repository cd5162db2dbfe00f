"""The joint readout: δ = w Dy for all targets at once, then any solver of J."""

from dataclasses import dataclass

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.euclidean import euclidean
from mlm_numba.readouts.references import References
from mlm_numba.reduced import Frame, make_frame
from mlm_numba.regression.first_stage import FirstStage, Regression
from mlm_numba.regression.responses import WeightedValues
from mlm_numba.runtime import blas
from mlm_numba.runtime.threads import blocks, built_once
from mlm_numba.solving.multilateration import Job


@dataclass(frozen=True, eq=False)
class WeightedOutputDistances:
    """The regression d ↦ w(d) Dy. Dy is remade tile by tile: keeping it would double the model."""

    weights: Regression
    rows: WeightedValues
    references: Floats

    def __call__(self, distances: Floats) -> Floats:
        return self.of_weights(self.weights(distances)).T

    def of_weights(self, w: Floats) -> Floats:
        """δ, (n, K), for weights with a column per query."""
        delta, rows = np.zeros((w.shape[1], len(self.references))), self.rows
        for tile in blocks(len(rows.values), 128):
            Dy = euclidean(rows.values[tile], self.references)
            blas.add_product(delta, w[rows.sources[tile]] * rows.shares[tile, None], Dy)
            del Dy  # before the next is made
        return delta


@dataclass(frozen=True, eq=False)
class JointReadout:
    first_stage: FirstStage  # gives δ
    references: References
    spare_unit: float  # stands in for the references' radius if they all coincide
    n_weights: int  # per query, from which its cost follows

    @classmethod
    def fit(
        cls, first_stage: FirstStage, references: References, Y: Floats, n_weights: int
    ) -> "JointReadout":
        return cls(first_stage, references, float(np.ptp(Y, axis=0).max()) or 1.0, n_weights)

    @built_once
    def frame(self) -> Frame:
        """Answers must stay in the references' span. It costs L³, so it waits until asked for."""
        return make_frame(self.references.values, within_span=True, unit=self.spare_unit)

    def weighted(self, job: Job) -> Job:
        """The job with the references' sample weights in J, unless it brings weights of its own."""
        return job._replace(weights=self.references.weights) if job.weights is None else job

    def output_distances(self, X: np.ndarray) -> Floats:
        """δ, (n, K)."""
        return self.first_stage(X).T

    def block_height(self) -> int:
        """Queries per block: enough for a fast product, yet small beside the model."""
        size = max(len(self.references.rows), self.n_weights)
        return max(min(2**17 // size, 2048), min(size // 26, 384), 64)

    def is_worth_threads(self, n_queries: int) -> bool:
        """Not for less than a millisecond or two of work."""
        per_weight = len(self.first_stage.points) + 20 * self.references.values.shape[1]
        return n_queries * self.n_weights * per_weight > 2**25
