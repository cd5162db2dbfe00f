"""What the smoothed model of all rows would predict for each, had it never seen that row.

The row leaves the regression and the references alike. Answers are in scaled units.
"""

from collections.abc import Callable

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.readouts.joint import JointReadout, WeightedOutputDistances
from mlm_numba.readouts.per_target import PerTargetReadout
from mlm_numba.reduced import FLAT, make_frame
from mlm_numba.regression.inverse import Inverse
from mlm_numba.runtime.threads import blocks, map_blocks
from mlm_numba.solving.block import solve_single_targets
from mlm_numba.solving.method import Method
from mlm_numba.solving.multilateration import solve_distances

NEEDS_ALL_ROWS = (
    "Leave-one-out predictions need two rows or more, all of them references: "
    "fit with n_references=1.0."
)


def per_target_answers(readout: PerTargetReadout, method: Method, n_threads: int) -> Floats:
    u = (readout.references - readout.centres) / readout.units
    others = len(u) - 1

    def answers(weights: Floats, rows: slice) -> Floats:
        # Take the row's own reference out of the means, then centre and scale what is left.
        c, b, _ = readout.reduce(weights)
        delta = np.column_stack([(weights * abs(t[:, None] - t[rows])).sum(axis=0) for t in u.T])
        own = u[rows] ** 2 - delta**2
        c, b = c + (c - own) / others, b + (b - u[rows] * own) / others
        mean = -u[rows] / others
        variance = (~readout.constant * len(u) - u[rows] ** 2) / others - mean**2
        varies = variance > FLAT
        unit = np.sqrt(np.where(varies, variance, 1))
        c, b = (c - mean**2) / unit**2, (b - mean * (c + 2 * variance)) / unit**3
        z = solve_single_targets(c, b, np.zeros_like(c), method).y.reshape(c.shape)
        return readout.centres + readout.units * (mean + np.where(varies, unit * z, 0))

    return _for_each_row(readout.first_stage.regression, len(u), answers, n_threads)


def joint_answers(readout: JointReadout, method: Method, n_threads: int, seed: int) -> Floats:
    regression, references = readout.first_stage.regression, readout.references
    if not isinstance(regression, WeightedOutputDistances):
        raise ValueError(NEEDS_ALL_ROWS)

    def answer(row: int, delta: Floats) -> Floats:
        frame = make_frame(np.delete(references, row, axis=0), within_span=True)
        return solve_distances(frame, [np.delete(delta, row)], method, False, 1, seed).y[0]

    def answers(weights: Floats, rows: slice) -> Floats:
        deltas = enumerate(regression.of_weights(weights), rows.start)
        return np.array([answer(row, delta) for row, delta in deltas])

    return _for_each_row(regression.weights, len(references), answers, n_threads)


def _for_each_row(
    inverse: object, size: int, answers: Callable[[Floats, slice], Floats], n_threads: int
) -> Floats:
    if not isinstance(inverse, Inverse) or size < 2:
        raise ValueError(NEEDS_ALL_ROWS)

    def work(rows: slice) -> Floats:
        # Column i of the system's inverse, divided by minus its own entry, solves it without row i.
        own = np.arange(rows.start, rows.stop), np.arange(rows.stop - rows.start)
        weights = inverse(np.eye(size, len(own[1]), -rows.start), total=0.0)
        weights /= -weights[own]
        weights[own] = 0
        return answers(weights, rows)

    return np.concatenate(map_blocks(work, blocks(size, 128), n_threads))
