"""Fitted distance regressions, for targets without gaps."""

import copy
from collections.abc import Sequence

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.reduced import Frame, make_frame
from mlm_numba.regression.distances import euclidean
from mlm_numba.regression.inputs import InputSpace, Rows
from mlm_numba.regression.interpolation import Interpolant, Square
from mlm_numba.regression.least_squares import Linear, NormalEquations, fold, least_squares
from mlm_numba.regression.per_target import make_ladders
from mlm_numba.regression.plan import Plan
from mlm_numba.regression.responses import Knots, OutputDistances, Response, Targets
from mlm_numba.regression.scaling import Scaling, column_ranges
from mlm_numba.runtime import blas
from mlm_numba.runtime.stages import stage
from mlm_numba.runtime.threads import blocks, map_blocks


class _Fit:
    """The steps that every machine starts with: references, and the distances among them."""

    def __init__(
        self,
        space: InputSpace,
        X: np.ndarray,
        Y: np.ndarray,
        targets: Scaling,
        plan: Plan,
        count: int,
    ) -> None:
        self.Y, self.targets, self.plan = Y, targets, plan
        self.rows = Rows(space, X, plan.n_threads)
        self.chosen = plan.choose(self.rows, count)
        self.full = plan.is_full(len(X), count)
        # Smoothing keeps repeated rows apart, as the separate observations that they are.
        merge = not (self.full and plan.smoothing)
        self.square = Square(space, self.rows[self.chosen], plan.n_threads, merge)

    def regress(self, responses: Sequence[Response] | None) -> NormalEquations:
        plan = self.plan
        return least_squares(
            self.rows, self.Y, self.targets, self.chosen, self.square, responses,
            plan.alpha, plan.smoothing, plan.verbose,
        )  # fmt: skip


class Machine:
    """Predicts the output distances δ, per target and jointly.

    `weights` maps a query's input distances to weights on sources, and δ is the weighted sum of
    the sources' output distances. The sources are the training rows while that is the smaller
    model. For more rows they are each target's knots, and the joint δ gets coefficients of its own.
    """

    def __init__(
        self, space: InputSpace, X: np.ndarray, Y: np.ndarray, targets: Scaling, plan: Plan
    ) -> None:
        n_rows, n_targets = Y.shape
        fit = _Fit(space, X, Y, targets, plan, plan.n_chosen(n_rows, n_targets + (n_targets > 1)))
        self.space, self.points, self.chosen = space, fit.square.points, fit.chosen
        self.references = targets.apply(Y[fit.chosen])
        self.weights: Interpolant | NormalEquations | Linear
        self.joint: Linear | None = None
        if fit.full:
            self.weights = Interpolant(fit.square, plan.smoothing, plan.verbose)
            # Repeated rows share a weight: their rows of Dy are averaged, not their targets.
            self._on_rows(self.references, fit.square.group, 1 / fit.square.counts)
            return
        low, high = targets.apply(np.array(column_ranges(Y)[:2]))
        knots = Knots(self.references, low, high)
        responses: list[Response] = [knots]
        if n_targets > 1:
            responses.append(OutputDistances(self.references))
        if n_rows <= sum(response.size for response in responses):
            self.weights = fit.regress(None)
            self._on_rows(targets.apply(Y), np.arange(n_rows), np.ones(n_rows))
        else:
            with stage("factorisation"):
                self._on_knots(knots, fit.regress(responses).solved())

    def _on_rows(self, values: Floats, group: Ints, shares: Floats) -> None:
        self.values, self.group, self.shares = values, group, shares
        sources = [group] * values.shape[1]
        self.ladders = make_ladders(self.references, list(values.T), sources, shares)

    def _on_knots(self, knots: Knots, linear: Linear) -> None:
        self.weights, sources = linear.select(slice(knots.size)), np.arange(knots.size)
        if len(knots.knots) == 1:  # with one target, knots serve the joint δ as rows would
            self._on_rows(knots.knots[0][:, None], sources, np.ones(knots.size))
        else:
            self.joint = linear.select(slice(knots.size, None))
            each = np.split(sources, knots.offsets[1:-1])
            self.shares = np.ones(knots.size)
            self.ladders = make_ladders(self.references, knots.knots, each, self.shares)

    def truncated(self, count: int) -> "Machine | None":
        """The machine of the first `count` references, if it is a corner of this one."""
        weights, size = self.weights, len(self.references)
        if not isinstance(weights, NormalEquations) or weights.basis or len(self.points) < size:
            return None
        cut, first = copy.copy(self), slice(count)
        cut.points, cut.chosen, cut.references = (
            self.points[first],
            self.chosen[first],
            self.references[first],
        )
        cut.weights = NormalEquations(None, weights.factor[first, first], weights.cross[:, first])
        cut._on_rows(self.values, self.group, self.shares)
        return cut

    @property
    def block_height(self) -> int:
        """Queries per block: enough for a fast product, yet small beside the model."""
        size = max(len(self.references), len(self.shares))
        return max(min(2**17 // size, 2048), min(size // 26, 384), 64)

    def threads(self, n_queries: int, n_threads: int) -> int:
        """One thread for less than a millisecond or two of work."""
        work = n_queries * len(self.shares) * (len(self.points) + 20 * self.references.shape[1])
        return n_threads if work > 2**25 else 1

    def frame(self) -> Frame:
        """For the joint solvers, whose answers must stay in the references' span."""
        return make_frame(self.references, within_span=True, unit=self.ladders.units.max())

    def source_weights(self, X: np.ndarray) -> Floats:
        distances = self.space.pairwise(self.points, self.space.embed(X))
        with stage("δ"):
            return self.weights(distances)

    def output_distances(self, X: np.ndarray) -> Floats:
        """The joint δ, (n, K)."""
        if self.joint is None:
            return self.weighted_distances(self.source_weights(X))
        distances = self.space.pairwise(self.points, self.space.embed(X))
        with stage("δ"):
            return self.joint(distances).T

    def weighted_distances(self, weights: Floats) -> Floats:
        """w Dy. Dy is remade tile by tile, since keeping it would double the model."""
        with stage("δ"):
            delta = np.zeros((weights.shape[1], len(self.references)))
            for rows in blocks(len(self.values), 128):
                sources = self.group[rows]
                tile = euclidean(self.values[rows], self.references)
                blas.add_product(delta, weights[sources] * self.shares[sources, None], tile)
                del tile  # before the next is made
            return delta


class LinearMachine:
    """The Extreme MLM: the targets themselves, regressed on the input distances."""

    def __init__(
        self, space: InputSpace, X: np.ndarray, Y: np.ndarray, targets: Scaling, plan: Plan
    ) -> None:
        fit = _Fit(space, X, Y, targets, plan, plan.n_chosen(len(X), 0))
        square = fit.square
        self.space, self.points, self.chosen = space, square.points, fit.chosen
        if fit.full:
            means = np.zeros((len(square.points), Y.shape[1]))
            np.add.at(means, square.group, targets.apply(Y[fit.chosen]))
            self.linear = fold(
                Interpolant(square, plan.smoothing, plan.verbose), means / square.counts[:, None]
            )
        else:
            self.linear = fit.regress([Targets(Y.shape[1])]).solved()

    def predict(self, X: np.ndarray, n_threads: int) -> Floats:
        y = np.empty((len(X), len(self.linear.coefficients)))

        def work(rows: slice) -> None:
            distances = self.space.pairwise(self.points, self.space.embed(X[rows]))
            y[rows] = self.linear(distances).T

        height = min(max(2**18 // len(self.points), 256), 4096)
        map_blocks(work, blocks(len(X), height), n_threads if len(X) > height else 1)
        return y
