"""Positions from measured ranges."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mlm_numba.arrays import Bools, Floats, as_matrix, floats, read_only
from mlm_numba.dense.covariance import describe
from mlm_numba.dense.problem import DenseProblem
from mlm_numba.dense.weighted import Frames
from mlm_numba.initializers.weighted_j import weighted_problem
from mlm_numba.reduced import Frame, recent_frame
from mlm_numba.registry import OBJECTIVES
from mlm_numba.runtime.jit import vector_kernel
from mlm_numba.runtime.threads import blocks, map_blocks, thread_count
from mlm_numba.solvers.exact import global_minimum
from mlm_numba.solving.best_known import polish
from mlm_numba.solving.given import Distances

TOL = 1e-4
ODDS = 100  # a mirror image is ruled out once it is so many times less likely
LEAST_NOISE = 0.1  # of the usual noise: a few ranges can agree much better than that by chance
THIN = 0.1  # with more of their variance across their plane, many anchors have no mirror image


@dataclass(repr=False, eq=False)
class Fix:
    """Positions, a row per scan.

    Attributes
    ----------
    y : (n, L), in the anchors' units. NaN for a scan that heard nothing.
    covariance : (n, L, L), of the position. It says nothing of a mirror image.
    residuals : (n, K), each range less the anchor's distance from y. NaN where it was not heard.
    ambiguous : (n,), whether a mirror image fits within the noise, or too few anchors were heard.
    """

    y: Floats
    covariance: Floats
    residuals: Floats
    ambiguous: Bools

    def __repr__(self) -> str:
        lost = np.isnan(self.y[:, 0]).sum()
        return (
            f"Fix of {len(self.y):,} scans: {self.ambiguous.sum():,} ambiguous, "
            f"{lost:,} without a position"
        )


def locate(
    anchors: ArrayLike,
    ranges: ArrayLike,
    sigma: float | None = None,
    near: ArrayLike | None = None,
    *,
    n_jobs: int | None = -1,
) -> Fix:
    """Find positions from ranges that are noisy, partly missing, and sometimes far too long.

    Parameters
    ----------
    anchors : (K, L), their positions.
    ranges : (K,) or (n, K), in the same units. NaN or a mask marks an anchor that was not heard.
    sigma : the standard deviation of a good range. By default it is estimated from each scan.
    near : (L,) or (n, L). Of two mirror images that both fit, the one nearer to this is taken.
    n_jobs : threads; -1 is all cores.
    """
    anchors = as_matrix(anchors, "anchors", "(K, L)")
    if not anchors.size or not np.isfinite(anchors).all():
        raise ValueError("anchors must be one or more finite positions.")
    given = Distances(
        np.asanyarray(ranges)[None] if np.ndim(ranges) == 1 else ranges, len(anchors), "ranges"
    )
    if sigma is not None and not (np.ndim(sigma) == 0 and 0 < sigma < np.inf):
        raise ValueError(f"sigma must be one positive number, got {sigma!r}.")
    noise = float(sigma or 0)  # 0 asks for an estimate from each scan
    frame, n, (size, n_axes) = recent_frame(anchors), len(given), anchors.shape
    hints = None if near is None else frame.to_reduced(_checked_hints(near, n, n_axes))
    y, covariance = np.empty((n, n_axes)), np.empty((n, n_axes, n_axes))
    fix = Fix(y, covariance, np.empty((n, size)), np.empty(n, bool))

    def work(rows: slice) -> None:
        block = read_only(given[rows])
        z, fix.ambiguous[rows] = _solve(frame, block, noise, None if hints is None else hints[rows])
        fix.y[rows] = frame.from_reduced(z)
        outputs = fix.residuals[rows], fix.covariance[rows]
        describe(frame.references, block, fix.y[rows], noise, *outputs)

    map_blocks(work, blocks(n, max(2**18 // (size + 50), 16)), thread_count(n_jobs))
    given.report_failures(np.isnan(fix.y[:, 0]))
    return fix


def _checked_hints(near: ArrayLike, n: int, n_axes: int) -> Floats:
    hints = floats(near)
    if hints.shape not in ((n_axes,), (n, n_axes)) or not np.isfinite(hints).all():
        raise ValueError(
            f"near must be finite, with shape ({n_axes},) or ({n}, {n_axes}); it has {hints.shape}."
        )
    return np.broadcast_to(hints, (n, n_axes))


def _solve(
    frame: Frame, ranges: Floats, sigma: float, hints: Floats | None
) -> tuple[Floats, Bools]:
    """The robust objective's minimum, from J's; and then that from its mirror image."""
    ranges, n_heard = _not_negative(ranges)
    if sigma:  # in units of sigma, so that one compiled objective serves every value
        frame, ranges = frame._replace(unit=frame.unit / sigma), ranges / sigma
    objective = OBJECTIVES.resolve("robust(sigma=1.0)" if sigma else "robust")
    dense = DenseProblem.of(frame, ranges, None, objective)
    start = weighted_problem(dense)
    frames: Frames = start.frame  # type: ignore[assignment]
    z = frames.to_shared(global_minimum(start).z)
    cost = polish(dense, z, TOL).cost
    z[~np.isfinite(cost)] = np.nan

    spare = n_heard - z.shape[1]
    mirror = frames.mirrored(z)
    if hints is not None:  # with even fewer ranges, a whole circle fits
        mirror[spare < 0] = hints[spare < 0]
    # A high cost means outliers, which can also leave a second minimum.
    doubtful = (frames.eigenvalues[:, 0] < THIN) | (spare <= 2) | (3 * cost > spare)
    rows = np.flatnonzero(doubtful & np.isfinite(cost))
    ambiguous = (spare <= 0) & np.isfinite(cost)
    if len(rows):
        first, second = z[rows], mirror[rows]
        costs = cost[rows], polish(dense.select(rows), second, TOL).cost
        apart = np.linalg.norm(second - first, axis=1) > 100 * TOL * frames.unit[rows]
        limit = _highest_plausible_cost(np.fmin(*costs), spare[rows], sigma)
        ambiguous[rows] |= apart & (np.maximum(*costs) < limit)
        take = costs[1] < costs[0]
        if hints is not None:
            gaps = [np.linalg.norm(each - hints[rows], axis=1) for each in (first, second)]
            take = np.where(ambiguous[rows], gaps[1] < gaps[0], take)
        z[rows[take]] = second[take]
    return z, ambiguous


def _highest_plausible_cost(cost: Floats, spare: np.ndarray, sigma: float) -> Floats:
    """The objective is about −log of the likelihood.

    Where a scan shows less than the usual noise, the odds go as a power of the ratio of the two
    costs, as in a t-test.
    """
    limit, floor = cost + np.log(ODDS), LEAST_NOISE**2 / 2
    if sigma:
        return limit
    factors = ODDS ** (2 / np.arange(1, max(spare.max(), 0) + 2))
    return np.minimum(limit, (cost + floor) * factors[np.maximum(spare, 0)] - floor)


@vector_kernel
def _not_negative(ranges: Floats) -> tuple[Floats, np.ndarray]:
    """Also counts each scan's ranges. Infinity stays, to be reported."""
    out, n_heard = np.empty(ranges.shape), np.zeros(len(ranges), np.intp)
    for q in range(len(ranges)):
        count = 0
        for k in range(ranges.shape[1]):
            out[q, k] = 0.0 if (ranges[q, k] < 0) & (ranges[q, k] > -np.inf) else ranges[q, k]
            count += ranges[q, k] == ranges[q, k]
        n_heard[q] = count
    return out, n_heard
