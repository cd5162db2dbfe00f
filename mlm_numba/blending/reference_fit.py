"""Fit every member on fewer references than rows, as one leaf."""

from dataclasses import replace

import numpy as np

from mlm_numba.arrays import Floats, Ints, floats
from mlm_numba.blending.leaf_model import LeafModel
from mlm_numba.regression.fewer_references import FewerReferences, NormalEquations
from mlm_numba.regression.held_out import HeldOut
from mlm_numba.regression.leaves import Tree
from mlm_numba.regression.responses import Targets
from mlm_numba.regression.rows import Rows
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime import blas
from mlm_numba.tuning.points import Points
from mlm_numba.tuning.tuner import Member

HELD_OUT_POINTS = 2_000


def fit_references(
    training: TrainingSet, points: Points, members: list[Member], chosen: Ints
) -> tuple[LeafModel, Floats]:
    """And each member's held-out predictions, (members, points, L), for a sample of the points."""
    sample, n_targets = _sample(points), points.Y.shape[1]
    coefficients = np.zeros((len(members), 1, len(chosen), n_targets))
    intercepts = np.empty((len(members), 1, n_targets))
    held_out = np.full((len(members), *points.Y.shape), np.nan)
    # A logarithm was fitted to the repeats' means, and a single row may lie beyond its origin.
    means = np.where(np.isnan(training.Y), np.nan, points.Y[points.point_of])
    for m, member in enumerate(members):
        Y = member.targets(means)
        own = replace(training, Y=Y, distance=member.distance, smoothing=member.smoothing)
        rows = Rows(own.X, own.features, own.distance, own.settings.n_threads, own.weights)
        regression = FewerReferences(own, rows, chosen)
        equations = regression.filled_equations([Targets(n_targets)], np.nan_to_num(Y))
        some = points.select(sample)
        held_out[m, sample] = _held_out(regression, equations, some, member.targets(some.Y))

        folded, distinct = equations.folded(), np.unique(regression.point_of, return_index=True)[1]
        coefficients[m, 0, distinct], intercepts[m, 0] = folded.matrix.T, folded.intercept[:, 0]
    distances = [member.distance for member in members]
    tree = Tree.single(chosen)
    return LeafModel(training, tree, None, distances, coefficients, intercepts), held_out


def _held_out(
    regression: FewerReferences, equations: NormalEquations, points: Points, Y: Floats
) -> Floats:
    """Here W − W F (FᵀWF + penalty)⁻¹ FᵀW takes the place of the precision matrix."""
    F, W = regression.design(equations.basis, points.rows), points.weights
    V = blas.cholesky_solve(equations.factor, floats(F.T))
    P = np.diag(W) - W[:, None] * blas.product(floats(F), V) * W
    errors = np.nan_to_num(Y - blas.product(equations.cross, V).T)
    return Y - HeldOut(P, points.groups)(W[:, None] * errors)


def _sample(points: Points) -> Ints:
    """Group by group, so that a group that is held out leaves none of its rows in the fit."""
    if points.groups is None:
        return np.arange(min(len(points), HELD_OUT_POINTS))
    _, firsts, group = np.unique(points.groups, return_index=True, return_inverse=True)
    return np.argsort(firsts[group], kind="stable")[:HELD_OUT_POINTS]
