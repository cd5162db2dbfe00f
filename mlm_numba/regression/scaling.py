"""Min-max scaling, fitted in one pass that never copies the table."""

from typing import NamedTuple

import numpy as np

from mlm_numba.arrays import Floats, Ints, floats
from mlm_numba.runtime.jit import kernel
from mlm_numba.runtime.threads import blocks

BLOCK_CELLS = 2**20


class Ranges(NamedTuple):
    """Each column's extremes, ignoring NaN, and the rows that hold them."""

    low: Floats
    high: Floats
    rows: Ints  # (2, M)
    counts: Ints  # of the values that are not NaN

    @property
    def empty(self) -> np.ndarray:
        return self.counts == 0

    @property
    def varying(self) -> np.ndarray:
        """Stretching a column of 0.3 and 0.1 + 0.2 over [0, 1] would only magnify rounding."""
        size = np.maximum(abs(self.low), abs(self.high))
        return self.high - self.low > 4 * np.finfo(float).eps * size


def column_ranges(table: np.ndarray) -> Ranges:
    width = table.shape[1]
    ranges = Ranges(
        np.full(width, np.inf),
        np.full(width, -np.inf),
        np.zeros((2, width), np.intp),
        np.zeros(width, np.intp),
    )
    for rows in blocks(len(table), BLOCK_CELLS // width):
        _widen(floats(table[rows]), rows.start, *ranges)
    return ranges


@kernel
def _widen(block: Floats, offset: int, low: Floats, high: Floats, rows: Ints, counts: Ints) -> None:
    for i in range(len(block)):
        for m in range(block.shape[1]):
            counts[m] += not np.isnan(block[i, m])
            if block[i, m] < low[m]:
                low[m], rows[0, m] = block[i, m], offset + i
            if block[i, m] > high[m]:
                high[m], rows[1, m] = block[i, m], offset + i


class Scaling(NamedTuple):
    """scaled = (value − offset) / span. A constant column has span 0 and scales to 0."""

    offset: Floats
    span: Floats

    @classmethod
    def fit(cls, ranges: Ranges, scale: str | None) -> "Scaling":
        if scale is None:
            return cls(np.zeros(len(ranges.low)), np.ones(len(ranges.low)))
        if scale != "minmax":
            raise ValueError(f"scale must be 'minmax' or None, got {scale!r}.")
        return cls(ranges.low, np.where(ranges.varying, ranges.high - ranges.low, 0.0))

    def select(self, columns: np.ndarray) -> "Scaling":
        return Scaling(self.offset[columns], self.span[columns])

    def apply(self, values: np.ndarray) -> Floats:
        scaled = np.subtract(values, self.offset, dtype=np.float64, order="C")
        return np.divide(scaled, np.where(self.span > 0, self.span, np.inf), out=scaled)

    def undo(self, scaled: Floats, out: Floats | None = None) -> Floats:
        values = np.multiply(scaled, self.span, out=out)
        return np.add(values, self.offset, out=values)
