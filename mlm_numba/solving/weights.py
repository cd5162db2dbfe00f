"""The user's `weights`, checked and handed out a block at a time."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mlm_numba.arrays import Floats, as_matrix, read_only
from mlm_numba.initializers.weighted_j import inverse_squares

Weights = ArrayLike | str | None
BlockWeights = Callable[[slice, Floats], Floats]  # from a block's rows and distances
LEAST_DISTANCE = 1e-3  # of a query's mean, so that a distance of 0 gets a finite weight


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
