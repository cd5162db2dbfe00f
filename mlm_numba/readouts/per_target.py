"""The per-target readout: every target's own single-target MLM, from one set of weights.

For one target, δ(t) = Σ_i w_i |y_i − t| is piecewise linear in t. A walk up the sorted values
therefore gives all K predicted distances in O(N), and they are reduced on the way.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlm_numba.arrays import Floats, Ints, floats
from mlm_numba.readouts.references import References, TargetReferences
from mlm_numba.reduced import make_frame
from mlm_numba.regression.first_stage import FirstStage
from mlm_numba.regression.responses import WeightedValues
from mlm_numba.regression.target_gaps import NONE_LEFT_OUT, LeftOut
from mlm_numba.runtime import blas
from mlm_numba.runtime.jit import inner_kernel, vector_kernel
from mlm_numba.runtime.stages import stage
from mlm_numba.runtime.threads import built_once
from mlm_numba.solving.block import solve_single_targets
from mlm_numba.solving.method import Method
from mlm_numba.solving.results import Result


class SortedValues(NamedTuple):
    """Each target's values in ascending order, end to end: target l's begin at starts[l]."""

    starts: Ints
    u: Floats  # the value, in its target's reduced coordinate
    sources: Ints  # it gets shares[i] · w[sources[i]] of the weights
    shares: Floats
    reference_shares: Floats  # the share of the references that have this value


@dataclass(frozen=True, eq=False)
class PerTargetReadout:
    first_stage: FirstStage  # gives weights
    targets: Ints
    references: References
    values: SortedValues
    centres: Floats  # per target, y = centre + unit · z
    units: Floats
    constant: np.ndarray  # the targets whose references all have one value
    left_out: LeftOut  # the rows that lack these targets

    @classmethod
    def fit(
        cls,
        first_stage: FirstStage,
        targets: Ints,
        references: References,
        weighted: Sequence[WeightedValues],
        left_out: LeftOut = NONE_LEFT_OUT,
        stand_ins: Sequence[TargetReferences] = (),
    ) -> "PerTargetReadout":
        """`weighted` has each target's values, which include those of the references.

        `stand_ins` take the references' place in each target's J.
        """
        frames, u, sources, shares, reference_shares = [], [], [], [], []
        for (t, weights), each in zip(stand_ins or references.per_target(), weighted, strict=True):
            order = np.argsort(each.values[:, 0])
            y = each.values[order, 0]
            centre, radius = _centre_and_radius(t, weights)
            unit = radius or np.ptp(y) or 1.0
            frames.append((centre, unit, radius))
            u.append((y - centre) / unit)
            sources.append(each.sources[order])
            shares.append(each.shares[order])
            counts = np.bincount(np.searchsorted(y, t), weights, len(y))
            reference_shares.append(counts / counts.sum())
        starts = np.cumsum([0, *map(len, u)])
        centres, units, radii = map(np.array, zip(*frames, strict=True))
        return cls(
            first_stage,
            targets,
            references,
            SortedValues(starts, *map(np.concatenate, (u, sources, shares, reference_shares))),
            centres,
            units,
            constant=radii == 0,
            left_out=left_out,
        )

    @built_once
    def cost_units(self) -> Floats:
        """K ρ⁴ for each target."""
        with np.errstate(over="ignore"):  # of unscaled targets; their predictions are still sound
            return self.references.total_weight * self.units**4

    def reduce(self, weights: Floats) -> Floats:
        """c, b and var(c_k), each (n, L), for weights with a column per query."""
        with stage("δ"):
            return _reduce(weights, self.values, self.constant)

    def linear(self, weights: Floats) -> Floats:
        """w Y, the Extreme MLM's prediction, (n, L)."""
        w, values, means = self.left_out(weights), self.values, []
        for target, own in enumerate(map(slice, values.starts, values.starts[1:])):
            y = self.centres[target] + self.units[target] * values.u[own]
            means.append(np.bincount(values.sources[own], values.shares[own] * y, len(w)))
        return blas.product(np.array(means), floats(w)).T

    def curvatures(self, weights: Floats, y: Floats) -> Floats:
        """Each target's J″ at its answer in y, (n, L)."""
        z, c = (y - self.centres) / self.units, self.reduce(self.left_out(weights))[0]
        return np.where(
            self.constant, np.nan, 4 * self.cost_units / self.units**2 * (3 * z**2 + c + 2)
        )

    def solve(self, weights: Floats, method: Method, out: Result) -> None:
        """Fill this readout's targets in `out`, from what its first stage gives for the queries."""
        c, b, variance = self.reduce(self.left_out(weights))
        reduced = solve_single_targets(c, b, variance, method)
        _copy_out(
            reduced.arrays, self.centres, self.units, self.cost_units, self.targets, out.arrays
        )


def _centre_and_radius(t: Floats, weights: Floats | None) -> tuple[float, float]:
    """One target's reduced coordinate, in which its references have mean 0 and variance 1."""
    if weights is None:
        frame = make_frame(t[:, None])
        return frame.centre[0], frame.unit if frame.eigenvalues[0] else 0.0
    offsets, shares = t - t[0], weights / weights.sum()  # a constant's radius is then exactly 0
    mean = shares @ offsets
    return t[0] + mean, np.sqrt(shares @ (offsets - mean) ** 2)


@inner_kernel
def _copy_out(
    reduced: tuple, centres: Floats, units: Floats, cost_units: Floats, targets: Ints, out: tuple
) -> None:
    """From one flat block in reduced units to the targets' columns, in scaled units."""
    z, reduced_cost, reduced_n_iter, _, reduced_codes, reduced_ambiguous, _ = reduced
    y, cost, n_iter, _, codes, ambiguous, cost_unit = out
    for q in range(len(y)):
        for target, j in enumerate(targets):
            i = q * len(targets) + target
            y[q, j] = centres[target] + units[target] * z[i, 0]
            cost[q, j] = cost_units[target] * reduced_cost[i] if reduced_cost[i] else 0.0
            n_iter[q, j], codes[q, j] = reduced_n_iter[i], reduced_codes[i]
            ambiguous[q, j], cost_unit[q, j] = reduced_ambiguous[i], cost_units[target]


@vector_kernel
def _reduce(w: Floats, values: SortedValues, constant: np.ndarray) -> Floats:
    """The inner loops run along the queries, so that they vectorise."""
    starts, u, sources, shares, reference_shares = values
    n = w.shape[1]
    moments = np.empty((3, n, len(constant)))
    delta, slope, c, b, squares = np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for target in range(len(constant)):
        first, last = starts[target], starts[target + 1]
        for q in range(n):
            delta[q] = slope[q] = c[q] = b[q] = squares[q] = 0.0
        for i in range(first, last):  # δ and its slope just below the least value
            source, share, rise = sources[i], shares[i], u[i] - u[first]
            for q in range(n):
                delta[q] += share * w[source, q] * rise
                slope[q] -= share * w[source, q]
        for i in range(first, last):
            source, share, rise = sources[i], shares[i], u[i] - u[max(i - 1, first)]
            for q in range(n):
                delta[q] += slope[q] * rise
                slope[q] += 2 * share * w[source, q]
            u_k, mass = u[i], reference_shares[i]
            if mass:
                for q in range(n):
                    c_k = u_k * u_k - delta[q] * delta[q]
                    c[q] += mass * c_k
                    b[q] += mass * c_k * u_k
                    squares[q] += mass * c_k * c_k
        for q in range(n):
            # A constant target stays at z = 0: with c = 0, all of J is in the constant term.
            mean = 0.0 if constant[target] else c[q]
            moments[0, q, target], moments[1, q, target] = mean, b[q]
            moments[2, q, target] = squares[q] - mean * mean
    return moments
