"""Fit every member on every leaf. Each leaf is a task of its own."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from mlm_numba.arrays import Floats, Ints
from mlm_numba.blending.leaf_model import LeafModel
from mlm_numba.distances.distance import Distance
from mlm_numba.regression.distance_matrix import DistanceMatrix
from mlm_numba.regression.held_out import held_out_residuals
from mlm_numba.regression.inverse import invert
from mlm_numba.regression.target_gaps import fill_with_predictions
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime import memory
from mlm_numba.runtime.tasks import map_tasks
from mlm_numba.runtime.threads import blocks, map_blocks
from mlm_numba.tuning.members import Tuned
from mlm_numba.tuning.points import Points
from mlm_numba.tuning.tuner import Member

FAINT = 1e-9  # the share of a leaf that holds a point but that the point does not reach


class Fitted(NamedTuple):
    """One member on one leaf. It predicts distances · coefficients + intercept."""

    coefficients: Floats
    intercept: Floats
    held_out: Floats  # each point's prediction without its group; NaN where there is none

    def predict(self, distance: Distance, references: Floats, features: Floats) -> Floats:
        D = distance.pairwise(distance.embed(features), references)
        return D @ self.coefficients + self.intercept


class Leaf(NamedTuple):
    """What a worker needs."""

    features: Floats
    points: Points
    members: list[Member]
    n_threads: int


def fit_leaves(training: TrainingSet, points: Points, tuned: Tuned) -> tuple[LeafModel, Floats]:
    """And each member's held-out predictions, (members, points, L)."""
    members, tree, settings = tuned.members, tuned.tree, training.settings
    (n_leaves, size), n_targets = tree.leaves.shape, points.Y.shape[1]
    memory.require(
        len(members) * n_targets * (tree.leaves.size + 3 * len(points)) + 3 * size**2,
        f"A tuned model of {len(points):,} rows and {n_targets:,} targets or classes",
        "Fit fewer of them at a time, or set n_references.",
    )
    coefficients = np.empty((len(members), n_leaves, size, n_targets))
    intercepts = np.empty((len(members), n_leaves, n_targets))
    held_out, totals = np.zeros((2, len(members), *points.Y.shape))

    n_threads = settings.n_threads if size > 300 else 1
    tasks = (
        Leaf(training.features_of(own.rows), own, members, max(n_threads // n_leaves, 1))
        for own in map(points.select, tree.leaves)
    )
    results = map_tasks(fit_leaf, tasks, n_threads) if n_leaves > 1 else map(fit_leaf, tasks)
    for leaf, fits in enumerate(
        tqdm(results, "fit", n_leaves, unit="leaf", disable=not settings.verbose)
    ):
        own, shares = tree.leaves[leaf], tuned.shares[leaf, :, None] + FAINT
        for m, fit in enumerate(fits):
            coefficients[m, leaf], intercepts[m, leaf] = fit.coefficients, fit.intercept
            held_out[m, own] += shares * np.nan_to_num(fit.held_out)
            totals[m, own] += shares * ~np.isnan(fit.held_out)
    held_out /= np.where(totals > 0, totals, np.nan)
    if points.groups is not None and points.can_hold_out:
        unanswered = np.isnan(held_out[0]).all(axis=1)  # their group fills their leaves
        for group in np.unique(points.groups[unanswered]):
            own = np.flatnonzero(unanswered & (points.groups == group))
            others = points.select(np.flatnonzero(points.groups != group)[:size])
            held_out[:, own] = [_predict(m, training, others, points.rows[own]) for m in members]
    tree, distances = replace(tree, leaves=points.rows[tree.leaves]), [m.distance for m in members]
    return LeafModel(training, tree, tuned.router, distances, coefficients, intercepts), held_out


def fit_leaf(leaf: Leaf) -> list[Fitted]:
    return map_blocks(
        lambda member: fit_member(member, leaf.features, leaf.points), leaf.members, leaf.n_threads
    )


def fit_member(member: Member, features: Floats, points: Points) -> Fitted:
    Y = member.targets(points.Y)
    matrix = DistanceMatrix(member.distance, member.distance.embed(features), 1, merge=False)
    inverse = invert(matrix, member.smoothing / points.weights)
    folded = inverse.fold(fill_with_predictions(Y, inverse))
    coefficients = folded.matrix.T
    residuals = held_out_residuals(inverse, -coefficients, Y, points.groups)
    return Fitted(coefficients, folded.intercept[:, 0], Y - residuals)


def _predict(member: Member, training: TrainingSet, known: Points, rows: Ints) -> Floats:
    """Some training rows, by the member on the points `known` alone."""
    features, distance = training.features_of(known.rows), member.distance
    fit, references = fit_member(member, features, known), distance.embed(features)
    each = (training.features_of(rows[some]) for some in blocks(len(rows), 1024))
    return np.vstack([fit.predict(distance, references, queries) for queries in each])
