"""The smoothed model of a block of points, and how its held-out residuals follow the distance.

With the precision matrix P, a = P Y and B the groups' blocks of P, the residuals are r = B⁻¹ a.
A change in D moves P by P dD P. For a loss with u = B⁻¹ ∂loss/∂r, the gradient with respect to D
is therefore (P u) aᵀ − P C P, where C holds the groups' blocks of u rᵀ.
"""

from typing import NamedTuple

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.powers import to_logarithms, to_powers
from mlm_numba.regression.held_out import HeldOut
from mlm_numba.regression.inverse import AnchoredCholesky
from mlm_numba.regression.target_gaps import gap_patterns
from mlm_numba.runtime.jit import vector_kernel
from mlm_numba.tuning.points import Points
from mlm_numba.tuning.terms import Terms


class Block(NamedTuple):
    """Points that are regressed on each other alone. Small blocks make tuning cheap."""

    terms: Terms
    points: Points


class Kernel(NamedTuple):
    """D = ((offset + S)^β − offset) / β, and the smoothing γ."""

    weights: Floats
    offset: float
    beta: float
    smoothing: float

    def distances(self, logarithms: Floats) -> Floats:
        return to_powers(logarithms, self.beta, self.offset, 1 / self.beta)


class BlockModel:
    """Raises LinAlgError if the smoothed distances are not of negative type."""

    def __init__(self, block: Block, kernel: Kernel) -> None:
        self.block, self.kernel, points = block, kernel, block.points
        self.S = block.terms.total(kernel.weights)
        self.logarithms = to_logarithms(self.S.copy(), kernel.offset)
        self.D = kernel.distances(self.logarithms.copy())
        self.smoothings = kernel.smoothing / points.weights
        anchor = int((self.D[:9].mean(axis=0) + self.smoothings).argmin())
        inverse = AnchoredCholesky.fit(self.D.copy(), self.D[anchor], anchor, self.smoothings)
        if inverse is None:
            raise np.linalg.LinAlgError
        self.P = inverse.into_precision()
        self.gaps = gap_patterns(points.Y) if np.isnan(points.Y).any() else []
        self.a = self._times_precision(np.nan_to_num(points.Y - points.mean_targets))
        self.held_out = HeldOut(self.P, points.groups)
        self.residuals = self.held_out(self.a)

    def _times_precision(self, values: Floats) -> Floats:
        """Each column times the P of the points that have its target."""
        P, product = self.P, self.P @ values
        for columns, rows in self.gaps:
            lacking = np.linalg.solve(P[np.ix_(rows, rows)], product[np.ix_(rows, columns)])
            product[:, columns] -= P[:, rows] @ lacking
        return product

    def _per_group(self, values: Floats) -> Floats:
        """values_gᵀ P_g, with a row for each group g and target."""
        each = (values[own].mT @ self.P[own] for own, _ in self.held_out.blocks)
        return np.vstack([rows.reshape(-1, len(self.P)) for rows in each])

    def derivatives(self, pull: Floats, mix: Floats) -> tuple[Floats, Floats]:
        """With respect to each log weight, β and log γ.

        The first is the gradient of a loss whose own is `pull`. The second is the Jacobian of the
        residuals times `mix`, without the change in B, which would cost N³ for every weight.
        """
        kernel, u, probe = self.kernel, self.held_out(pull), self.a @ mix
        G = self._through_blocks(u)
        np.subtract(self._times_precision(u) @ self.a.T, G, out=G)
        by_smoothing = -self.smoothings * np.array([G.diagonal(), probe])
        H, by_beta = _through_power(
            G, probe, self.S, self.logarithms, self.D, kernel.offset, kernel.beta
        )
        row_sums = self.block.terms.row_sums
        gradient = np.c_[row_sums(G) * kernel.weights, by_beta[0], by_smoothing[0]]
        moves = np.c_[row_sums(H) * kernel.weights, by_beta[1], by_smoothing[1]]
        return gradient.sum(axis=0), self.held_out(self.P @ moves)

    def _through_blocks(self, u: Floats) -> Floats:
        """P C P, by the quickest way for the shape of C."""
        P, r, groups = self.P, self.residuals, self.block.points.groups
        if groups is None:
            half = P * np.sqrt(abs((u * r).sum(axis=1)))
            return half @ half.T
        rank = r.shape[1] * sum(len(own) for own, _ in self.held_out.blocks)
        if rank < len(P):
            return self._per_group(u).T @ self._per_group(r)
        return P @ ((u @ r.T) * (groups[:, None] == groups)) @ P

    def slopes(self, Z: Floats, most: int) -> Floats:
        """For S = Σ w Δ² over Z: the model's gradient at each point, for each of `most` targets.

        Further targets are represented by the leading combinations of all.
        """
        a, kernel = self.a, self.kernel
        if a.shape[1] > most:
            a = a @ np.linalg.svd(a, full_matrices=False)[2][:most].T
        apart = 1e-10 * self.S.mean() < self.S  # a cone's tip has no gradient
        rates = apart * (kernel.beta * self.D + kernel.offset) / (kernel.offset + self.S + ~apart)
        each = [Z * (rates @ c)[:, None] - rates @ (Z * c[:, None]) for c in a.T]
        return np.vstack(each)


@vector_kernel
def _through_power(
    G: Floats, probe: Floats, S: Floats, logarithms: Floats, D: Floats, offset: float, beta: float
) -> tuple[Floats, Floats]:
    """Multiply G by dD/dS. Return dD/dS times `probe`, and the row sums of both with dD/dβ."""
    H, by_beta = np.empty_like(G), np.empty((2, len(G)))
    for i in range(len(G)):
        with_gradient = with_probe = 0.0
        for j in range(len(G)):
            power = beta * D[i, j] + offset
            rate = power / (offset + S[i, j]) if S[i, j] > 0 else 0.0
            bend = logarithms[i, j] * power - D[i, j]
            with_gradient += G[i, j] * bend
            with_probe += probe[j] * bend
            G[i, j] *= rate
            H[i, j] = probe[j] * rate
        by_beta[0, i], by_beta[1, i] = with_gradient / beta, with_probe / beta
    return H, by_beta
