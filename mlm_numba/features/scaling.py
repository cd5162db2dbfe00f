"""Min-max scaling, fitted in one pass that never copies the table."""

from typing import NamedTuple

import numpy as np

from mlm_numba.arrays import Floats, InputError, Ints, floats
from mlm_numba.runtime.jit import kernel
from mlm_numba.runtime.threads import blocks

BLOCK_CELLS = 2**20
SAMPLE_ROWS = 20_000  # the most that a distance is fitted on
FEW_VALUES = 10
LIMIT = 1e150  # squares overflow beyond this, and underflow below its inverse


class Ranges(NamedTuple):
    """Each column's extremes, ignoring NaN, and the rows that hold them."""

    low: Floats
    high: Floats
    rows: Ints  # (2, M)
    counts: Ints  # of the values that are not NaN
    n_rows: int

    @property
    def span(self) -> Floats:
        return self.high - self.low

    @property
    def rare(self) -> np.ndarray:
        """A few values understate a column's range: queries that have it would land far away."""
        return ~self.empty & (self.counts < min(FEW_VALUES, self.n_rows / 4))

    @property
    def empty(self) -> np.ndarray:
        return self.counts == 0

    @property
    def varying(self) -> np.ndarray:
        """Stretching a column of 0.3 and 0.1 + 0.2 over [0, 1] would only magnify rounding."""
        size = np.maximum(abs(self.low), abs(self.high))
        return self.span > 4 * np.finfo(float).eps * size

    def sample(self, size: int = SAMPLE_ROWS) -> Ints | slice:
        """All rows, or a fixed sample, with as many again at most that show the extremes."""
        if self.n_rows <= size:
            return slice(None)
        drawn = np.random.default_rng(0).choice(self.n_rows, size, replace=False)
        return np.union1d(drawn, np.unique(self.rows)[:size])


def column_ranges(table: np.ndarray) -> Ranges:
    width = table.shape[1]
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    extreme_rows, counts = np.zeros((2, width), np.intp), np.zeros(width, np.intp)
    for rows in blocks(len(table), BLOCK_CELLS // max(width, 1)):
        _widen(floats(table[rows]), rows.start, low, high, extreme_rows, counts)
    return Ranges(low, high, extreme_rows, counts, len(table))


def check_magnitude(spread: float, name: str) -> None:
    if spread > LIMIT or 0 < spread < 1 / LIMIT:
        raise InputError(
            f"{name} varies by {spread:.0e}, whose square floating point cannot hold. "
            "Rescale it, as the estimators' scale='auto' and scale='minmax' do."
        )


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
        if scale not in ("auto", "minmax"):
            raise ValueError(f"scale must be 'auto', 'minmax' or None, got {scale!r}.")
        return cls(ranges.low, np.where(ranges.varying, ranges.span, 0.0))

    def select(self, columns: np.ndarray) -> "Scaling":
        return Scaling(self.offset[columns], self.span[columns])

    def apply(self, values: np.ndarray) -> Floats:
        scaled = np.subtract(values, self.offset, dtype=np.float64, order="C")
        return np.divide(scaled, np.where(self.span > 0, self.span, np.inf), out=scaled)

    def undo(self, scaled: Floats, out: Floats | None = None) -> Floats:
        values = np.multiply(scaled, self.span, out=out)
        return np.add(values, self.offset, out=values)
