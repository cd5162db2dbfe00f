"""What the smoothed full model would predict for each training row, had it never seen that row."""

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.reduced import FLAT, make_frame
from mlm_numba.regression.interpolation import Interpolant
from mlm_numba.regression.machines import Machine
from mlm_numba.regression.per_target import climb
from mlm_numba.runtime.threads import blocks, map_blocks
from mlm_numba.solvers.cubic import best_roots
from mlm_numba.solving.method import Method
from mlm_numba.solving.multilateration import solve_distances


def leave_one_out(machine: Machine, method: Method, n_threads: int, seed: int) -> Floats:
    """(N, L), in scaled units. The row leaves the regression and the references alike."""
    basis, size = machine.weights, len(machine.references)
    if not isinstance(basis, Interpolant) or size < 2:
        raise ValueError(
            "Leave-one-out predictions need two rows or more, all of them references: "
            "fit with n_references=1.0."
        )

    def work(rows: slice) -> Floats:
        # Column i of the system's inverse, divided by minus its own entry, solves it without row i.
        own = np.arange(rows.start, rows.stop), np.arange(rows.stop - rows.start)
        weights = basis(np.eye(size, len(own[1]), -rows.start), total=0.0)
        weights /= -weights[own]
        weights[own] = 0
        if method.per_target:
            return _per_target(machine, weights, rows)
        answers = []
        for row, delta in zip(own[0], machine.weighted_distances(weights), strict=True):
            frame = make_frame(np.delete(machine.references, row, axis=0), within_span=True)
            answers.append(
                solve_distances(frame, [np.delete(delta, row)], method, False, 1, seed).y
            )
        return np.concatenate(answers)

    return np.concatenate(map_blocks(work, blocks(size, machine.block_height), n_threads))


def _per_target(machine: Machine, weights: Floats, rows: slice) -> Floats:
    """The cubic's answer, with each row's own reference taken out of the means."""
    ladders, others = machine.ladders, len(machine.references) - 1
    y = np.empty(machine.references[rows].shape)
    for target, (c, b, _) in enumerate(climb(ladders, weights)):
        centre, unit = ladders.centres[target], ladders.units[target]
        heights = (machine.references[:, target] - centre) / unit
        u = heights[rows]
        own = u**2 - (weights * abs(heights[:, None] - u)).sum(axis=0) ** 2
        c, b = c + (c - own) / others, b + (b - u * own) / others
        mean = -u / others
        variance = (ladders.variances[target] * (others + 1) - u**2) / others - mean**2
        z = best_roots(c - mean**2 + 2 * variance, b - mean * (c + 2 * variance))
        y[:, target] = centre + unit * (mean + np.where(variance > FLAT, z, 0))
    return y
