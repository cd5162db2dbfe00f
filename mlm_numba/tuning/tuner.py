"""Learn a distance and a smoothing: roughly on small blocks, then finely on larger ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.distances.coordinates import Coordinates
from mlm_numba.distances.distance import Distance
from mlm_numba.distances.learnt import Learnt
from mlm_numba.regression.leaves import Tree, principal_directions
from mlm_numba.tuning.block import Block
from mlm_numba.tuning.points import Points
from mlm_numba.tuning.search import LOG_SMOOTHING, Family, Trial, search
from mlm_numba.tuning.skew import Logarithm
from mlm_numba.tuning.terms import Differences, Terms

ROUGH_ROWS, FINE_ROWS = 256, 512  # in a block
MOST_BLOCKS = 8
ROUGH_STEPS, FINE_STEPS = 8, 5
N_DIRECTIONS = 3
MOST_ROUNDS = 3  # of finding directions
LEAST_GUESS = 0.01  # of the largest gradient
DAMPING = 1.5  # weights and gradients feed each other, and a full square would overshoot
MOST_SLOPES = 8  # the targets whose gradients are taken


@dataclass(frozen=True, eq=False)
class Member:
    """What one smoothed model of the training rows needs."""

    distance: Distance
    smoothing: float
    logarithm: Logarithm | None = None  # of the targets, if the model is of that
    optimism: float = 0.0  # the parameters that tuning settled, per point that it saw

    def targets(self, Y: Floats) -> Floats:
        return self.logarithm.apply(Y) if self.logarithm else Y


@dataclass(frozen=True, eq=False)
class Tuner:
    features: Callable[[Ints], Floats]  # of some training rows
    points: Points
    tree: Tree  # over the points
    series: Ints | None = None  # over the points too

    def tune(
        self,
        terms: Callable[[Floats], Terms],
        guess: Floats,
        family: Callable[[Floats], Family],
        finely: bool = True,
    ) -> Trial:
        """`terms` takes features, and `family` takes the `guess` at the weights."""
        rough = self._blocks(terms, self._rough_samples())
        kernels = family(_scaled(guess, rough))
        best = search(kernels, kernels.start, rough, ROUGH_STEPS)
        if not finely:
            return best
        if self.series is not None:  # the distance serves new series, and γ known ones too
            kernels = replace(kernels, kept=best.theta[:LOG_SMOOTHING])
        is_all = len(rough) == 1 and self.series is None
        fine = rough if is_all else self._blocks(terms, self._fine_samples())
        return search(kernels, best.theta, fine, FINE_STEPS)

    def learn(
        self, coordinates: Coordinates, squares: bool, turning: bool = False, finely: bool = True
    ) -> Member:
        """With `turning`, directions in which the target changes most may become coordinates."""
        terms = partial(differences, coordinates, squares)
        best, extra = self.tune(terms, np.ones(len(coordinates)), Family.smooth, finely), 0
        n_entries = N_DIRECTIONS * len(coordinates.centres)
        worth_trying = N_DIRECTIONS < n_entries < best.n and self.series is None
        for _ in range(MOST_ROUNDS if turning and worth_trying else 0):
            turned, trial = self._turned(coordinates, best)
            if best.loss - trial.loss < n_entries:  # as in Akaike's criterion
                break
            coordinates, best, extra = turned, trial, n_entries
        metric = Learnt(coordinates, squares, best.kernel.weights, best.kernel.beta)
        optimism = (best.n_parameters() + extra) / best.n
        return Member(metric.as_distance(), best.kernel.smoothing, None, optimism)

    def guess(self, coordinates: Coordinates) -> Floats:
        """Weights for squares, from the size of a model's gradient along each coordinate.

        This finds what many alike inputs say together, where none alone would move the search.
        """
        rough = self._blocks(partial(differences, coordinates, True), self._rough_samples())
        weights = np.ones(len(coordinates))
        for _ in range(2):
            family = Family.powers(_scaled(weights, rough), exponent=1.0)
            trial = search(family, family.start, rough, n_steps=0)
            sizes = np.linalg.norm(self.slopes(trial, coordinates)[0], axis=0) * weights
            if sizes.any():
                weights = np.maximum(sizes / sizes.max(), LEAST_GUESS) ** DAMPING
        return weights

    def slopes(self, trial: Trial, coordinates: Coordinates) -> tuple[Floats, Floats]:
        """The models' gradients over the weights, for squares; and the points where they are."""
        Z = [coordinates(self.features(block.points.rows)).means for block in trial.blocks]
        each = [model.slopes(z, MOST_SLOPES) for model, z in zip(trial.models, Z, strict=True)]
        return np.vstack(each), np.vstack(Z)

    def _turned(self, coordinates: Coordinates, best: Trial) -> tuple[Coordinates, Trial]:
        """Tuned again, with the leading directions of the model's gradients as coordinates."""
        size, (slopes, Z) = len(coordinates.directions), self.slopes(best, coordinates)
        slopes *= best.kernel.weights
        slopes = slopes[:, :size] + slopes[:, size:] @ coordinates.directions.T
        directions = principal_directions(np.vstack([slopes, -slopes]), N_DIRECTIONS)
        spreads = (Z[:, :size] @ directions).std(axis=0)
        turned = coordinates.along(directions / np.maximum(spreads, 1e-6))

        family, theta, fine = best.family, best.theta, [block.points for block in best.blocks]
        if n_new := len(turned) - len(coordinates):  # they start as heavy as the heaviest
            heaviest = (family.base * np.exp(theta[:size])).max()
            family = replace(family, base=np.r_[family.base, np.full(n_new, heaviest)])
            theta = np.insert(theta, size, np.zeros(n_new))
        terms = partial(differences, turned, True)
        return turned, search(family, theta, self._blocks(terms, fine), FINE_STEPS)

    def _blocks(self, terms: Callable[[Floats], Terms], samples: list[Points]) -> list[Block]:
        return [Block(terms(self.features(points.rows)), points) for points in samples]

    def _rough_samples(self) -> list[Points]:
        size = min(len(self.points), MOST_BLOCKS * ROUGH_ROWS)
        points = self.points if self.series is None else replace(self.points, groups=self.series)
        return _usable(points, _even(size, ROUGH_ROWS))

    def _fine_samples(self) -> list[Points]:
        """From within leaves, so that they are nearly as dense as what is fitted in the end.

        With groups they are whole leaves: the more rows a group has, the more smoothing it needs.
        """
        leaves, grouped = self.tree.leaves, self.points.groups is not None
        parts = [slice(None)] if grouped else _even(leaves.shape[1], FINE_ROWS)
        count = min(len(leaves) * len(parts), 2 if grouped else MOST_BLOCKS)
        chosen = [
            leaves[(2 * k + 1) * len(leaves) // (2 * count)][parts[k % len(parts)]]
            for k in range(count)
        ]
        return _usable(self.points, chosen)


def _usable(points: Points, selections: Sequence[slice | Ints]) -> list[Points]:
    """A block of one group has nothing to hold out against."""
    samples = [sample for sample in map(points.select, selections) if sample.can_hold_out]
    if samples or points.groups is None:
        return samples
    others = np.flatnonzero(points.groups != points.groups[0])[:FINE_ROWS]
    return [points.select(np.union1d(others, np.arange(min(len(points), FINE_ROWS))))]


def differences(coordinates: Coordinates, squares: bool, features: Floats) -> Differences:
    return Differences(coordinates(features), squares)


def _scaled(weights: Floats, blocks: list[Block]) -> Floats:
    """So that the mean S is 1."""
    return weights / (blocks[0].terms.total(weights).mean() or 1)


def _even(size: int, most: int) -> list[slice]:
    count = -(-size // most)
    return [slice(k * size // count, (k + 1) * size // count) for k in range(count)]
