from typing import NamedTuple

from mlm_numba.arrays import Bools, Floats, Ints


class References(NamedTuple):
    """The references as a readout needs them."""

    values: Floats  # t_k, (K, L), scaled
    rows: Ints  # in the user's X
    points: Ints  # in the first stage's `points`, which repeated rows share

    def select(self, kept: Bools | slice, columns: Ints | slice = slice(None)) -> "References":
        return References(self.values[kept][:, columns], self.rows[kept], self.points[kept])
