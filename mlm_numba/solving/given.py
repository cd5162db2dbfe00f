"""The user's distances, weights and starts, checked and handed out a block at a time."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mlm_numba.arrays import Bools, Floats, as_matrix, floats, read_only
from mlm_numba.initializers.weighted_j import inverse_squares
from mlm_numba.runtime.threads import blocks
from mlm_numba.solving import status

Weights = ArrayLike | str | None
BlockWeights = Callable[[slice, Floats], Floats]  # from a block's rows and distances
LEAST_DISTANCE = 1e-3  # of a query's mean, so that a distance of 0 gets a finite weight


class Distances:
    """The user's matrix, read a block at a time, with NaN where it is masked."""

    def __init__(self, given: ArrayLike, n_references: int, name: str = "distances") -> None:
        self.matrix, self.name = as_matrix(given, name, "(n, K)"), name
        self.mask = np.ma.getmask(given)
        if self.matrix.shape[1] != n_references:
            points = "anchors" if name == "ranges" else "references"
            raise ValueError(
                f"{name} has {self.matrix.shape[1]} columns, but there are {n_references} {points}."
            )

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, rows: slice) -> np.ndarray:
        if self.mask is np.ma.nomask:
            return self.matrix[rows]
        return np.where(self.mask[rows], np.nan, self.matrix[rows])  # type: ignore[index]

    def has_gaps(self) -> bool:
        height = 2**20 // self.matrix.shape[1]
        return any(np.isnan(self[rows]).any() for rows in blocks(len(self), height))

    def report_failures(self, failed: Bools) -> None:
        if not len(rows := np.flatnonzero(failed)):
            return
        for row in rows:
            if np.isinf(self[row : row + 1]).any():
                raise ValueError(f"{self.name} must be finite, but row {row} holds infinity.")
        warnings.warn(
            f"{len(rows)} of {len(self)} answers are NaN, the first in row {rows[0]}: "
            f"{status.MEANINGS['non_finite']}.",
            RuntimeWarning,
            stacklevel=3 + (self.name == "distances"),
        )


def block_weights(weights: Weights, n: int, size: int) -> BlockWeights | None:
    if weights is None:
        return None
    if isinstance(weights, str):
        if weights != "inverse_square":
            raise ValueError(f"weights must be numbers or 'inverse_square', got {weights!r}.")
        return lambda rows, distances: inverse_squares(read_only(distances), LEAST_DISTANCE)
    shape = np.shape(weights)
    if shape not in ((size,), (n, size)):
        raise ValueError(
            f"weights has shape {shape}, but must be ({size},), one per reference, or "
            f"({n}, {size}), one per query and reference."
        )
    table = as_matrix(np.atleast_2d(weights), "weights", "(n, K)")
    masked = np.broadcast_to(np.ma.getmask(weights), table.shape)

    def of_block(rows: slice, distances: Floats) -> Floats:
        own = rows if len(shape) == 2 else slice(0, 1)
        block = np.where(masked[own], 0.0, table[own].astype(np.float64))
        if len(shape) == 2:  # such as 1 / δ², which is NaN where δ is
            block[np.isnan(block) & np.isnan(distances)] = 0
        if not (sound := (block >= 0) & (block < np.inf)).all():
            row, k = np.argwhere(~sound)[0]
            place = f"{own.start + row}, {k}" if len(shape) == 2 else k
            raise ValueError(
                f"weights must be finite and not negative, but weights[{place}] is {block[row, k]}."
            )
        return block

    return of_block


def checked_start(start: ArrayLike, n: int, n_targets: int) -> Floats:
    """As (n, n_starts, L)."""
    y = floats(start)
    shape = (*y.shape, 1) if y.ndim == 1 and n_targets == 1 else y.shape
    if len(shape) not in (2, 3) or (shape[0], shape[-1]) != (n, n_targets) or 0 in shape[1:]:
        raise ValueError(
            f"start has shape {y.shape}, but must be ({n}, {n_targets}) or "
            f"({n}, n_starts, {n_targets})."
        )
    if not np.isfinite(y).all():
        raise ValueError(
            f"start must be finite, but row {np.argwhere(~np.isfinite(y))[0, 0]} is not."
        )
    return y.reshape(n, shape[1] if len(shape) == 3 else 1, n_targets)
