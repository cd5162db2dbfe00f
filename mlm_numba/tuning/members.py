"""The members that a tuned model blends, and the leaves on which they are fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np

from mlm_numba.arrays import Floats, Ints
from mlm_numba.distances.coordinates import Coordinates
from mlm_numba.distances.distance import Distance
from mlm_numba.distances.euclidean import Euclidean
from mlm_numba.regression import leaves
from mlm_numba.regression.leaves import Tree, principal_directions
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime.threads import blas_threads, blocks, map_blocks
from mlm_numba.tuning.plain import Given, Plain, is_built_in, tune_plain, untuned
from mlm_numba.tuning.points import Points
from mlm_numba.tuning.series import find_series
from mlm_numba.tuning.skew import Logarithm
from mlm_numba.tuning.tuner import FINE_ROWS, ROUGH_ROWS, Member, Tuner

SAMPLE_POINTS = 4_000  # that the coordinates and the logarithm are fitted on
N_AXES = 16  # along which leaves can be split
RARE = 0.03  # the share of the points below which a block has too few of a class to tune on
THREADED_POINTS = 150  # with fewer, tuning is mostly Python, which threads only hinder


@dataclass(frozen=True, eq=False)
class Router:
    """Positions for the tree: the leading principal axes of a learnt distance."""

    distance: Distance
    axes: Floats

    @classmethod
    def fit(cls, distance: Distance, features: Floats) -> "Router":
        return cls(distance, principal_directions(distance.embed(features[:1000])[:, :-1], N_AXES))

    def __call__(self, features: Floats) -> Floats:
        return self.distance.embed(features)[:, :-1] @ self.axes


class Tuned(NamedTuple):
    plain: Plain
    members: list[Member]  # the plain one comes first
    tree: Tree
    router: Router | None  # None for a single leaf
    shares: Floats  # each leaf's part in the answers for its own points


def tune(
    training: TrainingSet, points: Points, given: Given, real: bool, plain_only: bool = False
) -> Tuned:
    """For any targets, which are `real` unless they stand for classes or labels.

    If a value is given, or the distance is a user's own, the plain member is the only one.
    """
    features = training.features_of
    points = points.without_a_lone_group()  # for a target that only one group has
    tuner = Tuner(features, points.normalised(), Tree.single(np.arange(len(points))))
    router, shares = None, np.ones((1, len(points)))
    if not len(training.features) or len(points) < 3:
        plain = untuned(training, given)
        return Tuned(plain, [plain.member], tuner.tree, router, shares)

    sample, built_in = features(points.rows[:SAMPLE_POINTS]), is_built_in(training.distance)
    gaps = training.distance.metric if built_in else Euclidean("mean").fit(sample)
    with blas_threads(1):
        ranked = Coordinates.with_ranks(gaps, sample)
        if real and points.groups is None:
            series = find_series(points, lambda rows: ranked(features(rows)).means)
            tuner = replace(tuner, series=series)
        if len(points) > leaves.LEAF_ROWS:
            router = Router.fit(tuner.learn(ranked, squares=True, finely=False).distance, sample)
            height = 2**20 // len(router.axes)
            positions = np.vstack(
                [router(features(points.rows[some])) for some in blocks(len(points), height)]
            )
            tuner = replace(tuner, tree=Tree.grow(positions))
            shares = tuner.tree.own_shares(positions)

        jobs: list[Callable[[], Any]] = []
        if built_in and not plain_only and all(value is None for value in given):
            jobs.append(partial(tuner.learn, ranked, squares=True, turning=True))
            jobs.append(partial(tuner.learn, ranked, squares=False))
            if real and (logarithm := Logarithm.fit(points.Y)):
                jobs.append(partial(_on_logarithms, tuner, ranked, points, logarithm))
            if not real and len(rare := rare_columns(points)):
                jobs.append(partial(_for_rare_classes, tuner, ranked, points, rare))
        jobs.append(partial(tune_plain, tuner, training, Coordinates.plain(gaps, sample), given))
        n_threads = training.settings.n_threads if len(points) > THREADED_POINTS else 1
        *learnt, plain = map_blocks(call, jobs, n_threads)
    return Tuned(plain, [plain.member, *learnt], tuner.tree, router, shares)


def _on_logarithms(
    tuner: Tuner, ranked: Coordinates, points: Points, logarithm: Logarithm
) -> Member:
    tuner = replace(tuner, points=points.with_targets(logarithm.apply(points.Y)).normalised())
    return replace(tuner.learn(ranked, squares=True), logarithm=logarithm)


def rare_columns(points: Points) -> Ints:
    """Of targets that are 0 or 1."""
    counts = np.count_nonzero(points.Y, axis=0)
    return np.flatnonzero((counts > 1) & (counts < RARE * len(points)))


def _for_rare_classes(tuner: Tuner, ranked: Coordinates, points: Points, rare: Ints) -> Member:
    """Tuned for these alone, on a sample in which they are common enough to meet each other."""
    is_on = points.Y[:, rare].any(axis=1)
    own = np.flatnonzero(is_on)[:FINE_ROWS]
    others = np.flatnonzero(~is_on)[: max(len(own), ROUGH_ROWS - len(own))]
    sample = points.select(np.random.default_rng(0).permutation(np.r_[own, others]))
    sample = sample.with_targets(sample.Y[:, rare]).without_a_lone_group()
    tuner = Tuner(tuner.features, sample.normalised(), Tree.single(np.arange(len(sample))))
    return tuner.learn(ranked, squares=True)
