"""What the smoothed model of all rows would predict for each, had it never seen that row.

The row leaves the regression and the references alike, and its repeats go with it. Answers are in
scaled units.
"""

from collections.abc import Callable

import numpy as np

from mlm_numba.arrays import Floats, Ints, take
from mlm_numba.readouts.joint import JointReadout, WeightedOutputDistances
from mlm_numba.readouts.per_target import PerTargetReadout
from mlm_numba.reduced import FLAT, make_frame
from mlm_numba.regression.inverse import Inverse
from mlm_numba.regression.target_gaps import NONE_LEFT_OUT, LeftOut, unit_columns
from mlm_numba.runtime.threads import blocks, map_blocks
from mlm_numba.solving.block import solve_single_targets
from mlm_numba.solving.method import Method
from mlm_numba.solving.multilateration import Job, solve_distances

BLOCK = 128
NEEDS_ALL_ROWS = (
    "Leave-one-out predictions need two different rows or more, all of them references: "
    "fit with n_references=1.0."
)


def per_target_answers(readout: PerTargetReadout, method: Method, n_threads: int) -> Floats:
    points = readout.references.points
    u = (readout.references.values - readout.centres) / readout.units
    copies = np.ones(len(u)) if readout.references.weights is None else readout.references.weights
    shares, size = copies / np.bincount(points, copies)[points], copies.sum()

    def answers(weights: Floats, asked: Ints) -> Floats:
        # Take each point's own references out of the means, then centre and scale what is left.
        own = np.zeros((5, len(asked), u.shape[1]))
        members = np.flatnonzero(np.isin(points, asked))
        for block in blocks(len(members), BLOCK):
            k = members[block]
            query = np.searchsorted(asked, points[k])
            w = weights[:, query][points] * shares[:, None]
            delta = np.column_stack([(w * abs(t[:, None] - t[k])).sum(axis=0) for t in u.T])
            c_k = u[k] ** 2 - delta**2
            terms = np.array([np.ones_like(c_k), u[k], u[k] ** 2, c_k, u[k] * c_k])
            terms *= copies[k, None]
            np.add.at(own.swapaxes(0, 1), query, terms.swapaxes(0, 1))
        count, own_u, own_squares, own_c, own_b = own
        c, b, _ = readout.reduce(weights)
        others = size - count
        c, b, mean = (size * c - own_c) / others, (size * b - own_b) / others, -own_u / others
        variance = (~readout.constant * size - own_squares) / others - mean**2
        varies = variance > FLAT
        unit = np.sqrt(np.where(varies, variance, 1))
        c, b = (c - mean**2) / unit**2, (b - mean * (c + 2 * variance)) / unit**3
        z = solve_single_targets(c, b, np.zeros_like(c), method).y.reshape(c.shape)
        return readout.centres + readout.units * (mean + np.where(varies, unit * z, 0))

    first_stage = readout.first_stage
    inverse, n_points = first_stage.regression, len(first_stage.points)
    return _for_each_point(inverse, n_points, readout.left_out, points, answers, n_threads)


def joint_answers(readout: JointReadout, method: Method, n_threads: int, seed: int) -> Floats:
    regression, references = readout.first_stage.regression, readout.references
    if not isinstance(regression, WeightedOutputDistances):
        raise ValueError(NEEDS_ALL_ROWS)

    def answer(point: int, delta: Floats) -> Floats:
        others = references.points != point
        frame = make_frame(references.values[others], within_span=True)
        job = Job(method, take(references.weights, others), seed=seed)
        return solve_distances(frame, [delta[others]], job).y[0]

    def answers(weights: Floats, asked: Ints) -> Floats:
        return np.array(list(map(answer, asked, regression.of_weights(weights))))

    inverse, n_points = regression.weights, len(readout.first_stage.points)
    return _for_each_point(inverse, n_points, NONE_LEFT_OUT, references.points, answers, n_threads)


def _for_each_point(
    inverse: object,
    n_points: int,
    left_out: LeftOut,
    point_of: Ints,
    answers: Callable[[Floats, Ints], Floats],
    n_threads: int,
) -> Floats:
    """The answer for each reference, given `answers` for some points' weights without them."""
    points, place = np.unique(point_of, return_inverse=True)
    if not isinstance(inverse, Inverse) or len(points) < 2:
        raise ValueError(NEEDS_ALL_ROWS)

    def work(block: slice) -> Floats:
        # Column i of the system's inverse, divided by minus its own entry, solves it without i.
        asked = points[block]
        weights = left_out(inverse(unit_columns(n_points, asked), total=0.0))
        own = asked, np.arange(len(asked))
        weights /= -weights[own]
        weights[own] = 0
        return answers(weights, asked)

    return np.concatenate(map_blocks(work, blocks(len(points), BLOCK), n_threads))[place]
