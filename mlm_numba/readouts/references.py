from typing import NamedTuple

from mlm_numba.arrays import Bools, Floats, Ints, take


class TargetReferences(NamedTuple):
    """What one target's J sums over."""

    values: Floats
    weights: Floats | None


class References(NamedTuple):
    """The references as a readout needs them."""

    values: Floats  # t_k, (K, L), scaled
    rows: Ints  # in the user's X
    points: Ints  # in the first stage's `points`, which repeated rows share
    weights: Floats | None = None  # each counts as so many terms of J

    @property
    def total_weight(self) -> float:
        return len(self.rows) if self.weights is None else float(self.weights.sum())

    def per_target(self) -> list[TargetReferences]:
        return [TargetReferences(t, self.weights) for t in self.values.T]

    def select(self, kept: Bools | slice, columns: Ints | slice = slice(None)) -> "References":
        values = self.values[kept][:, columns]
        return References(values, self.rows[kept], self.points[kept], take(self.weights, kept))
