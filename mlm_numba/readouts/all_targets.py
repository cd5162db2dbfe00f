"""A model's per-target readouts, taken together. A later one overrides an earlier one's targets."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.readouts.per_target import PerTargetReadout
from mlm_numba.runtime.threads import blocks, map_blocks
from mlm_numba.solving.method import Method
from mlm_numba.solving.results import Result


def solve_each_target(
    readouts: list[PerTargetReadout], X: np.ndarray, method: Method, height: int, n_threads: int
) -> Result:
    """In scaled units, in blocks of `height`."""
    n_targets = _n_targets(readouts)
    result = Result.empty(len(X), n_targets, method, per_target=True)

    def work(rows: slice) -> None:
        out = result.with_arrays(lambda array: array[rows])
        for readout, weights in _with_weights(readouts, X[rows]):
            readout.solve(weights, method, out)

    def find_eigenvalues(of: Result) -> Floats:
        found = np.empty(of.y.shape)
        for rows in blocks(len(X), height):
            for readout, weights in _with_weights(readouts, X[rows]):
                y = of.y[rows][:, readout.targets]
                found[rows, readout.targets] = readout.curvatures(weights, y)
        return found

    map_blocks(work, blocks(len(X), height), n_threads)
    if n_targets == 1:
        y, result = result.y, result.with_arrays(lambda array: array[:, 0])
        result.y = y
    result.find_eigenvalues = find_eigenvalues
    return result


def linear_prediction(readouts: list[PerTargetReadout], X: np.ndarray, rows: slice) -> Floats:
    """w Y for some rows of X."""
    y = np.empty((len(X[rows]), _n_targets(readouts)))
    for block in blocks(len(y), 256):
        for readout, weights in _with_weights(readouts, X[rows][block]):
            y[block, readout.targets] = readout.linear(weights)
    return y


def _with_weights(
    readouts: list[PerTargetReadout], X: np.ndarray
) -> Iterator[tuple[PerTargetReadout, Floats]]:
    """Each readout with its weights for X, which those of one first stage share."""
    for first_stage, sharing in groupby(readouts, lambda each: each.first_stage):
        weights = first_stage(X)
        for readout in sharing:
            yield readout, weights


def _n_targets(readouts: list[PerTargetReadout]) -> int:
    return 1 + max(max(readout.targets.tolist()) for readout in readouts)
