"""Rows that repeat others, and so say nothing about how a model does on new inputs."""

import numpy as np

from mlm_numba.arrays import Floats, Ints

ROUNDING = 1e-5  # of a column's usual spread: a copy may have gone through text or float32
CHANCE_TWINS = 2  # if a row has more by chance, new rows will repeat the training rows too


def repeated_rows(features: Floats, Y: np.ndarray | None = None) -> Ints:
    """A number per row, in order of appearance, which its repeats share. Gaps equal gaps.

    Inputs with few values, such as two categories, repeat by chance. Those rows stay apart, unless
    they also agree in targets that are noisy enough to tell rows apart.
    """
    groups, chance_twins = _equal_rows(features)
    if chance_twins <= CHANCE_TWINS:
        return groups
    if Y is not None:
        copies, chance_twins = _equal_rows(np.c_[features, Y])
        if copies.max() > 1.1 * groups.max() and chance_twins <= CHANCE_TWINS / 10:
            return copies
    return np.arange(len(features))


def _equal_rows(features: Floats) -> tuple[Ints, float]:
    """The rows' numbers, and how many twins a row would have by chance."""
    n = len(features)
    rounded = np.nan_to_num(features / _usual_spreads(features), nan=-1e3 * np.pi)
    # Along any one direction, copies are neighbours.
    direction = 1 + np.random.default_rng(0).random(len(rounded.T))
    along = np.einsum("ij,j->i", rounded, direction)
    order = np.argsort(along, kind="stable")
    close = np.flatnonzero(np.diff(along[order]) <= ROUNDING * direction.sum())
    apart = abs(rounded[order[close + 1]] - rounded[order[close]]).max(axis=1, initial=0)
    is_new = np.ones(n, bool)
    is_new[close + 1] = apart > ROUNDING
    if is_new.all():
        return np.arange(n), 0.0
    firsts = np.minimum.reduceat(order, np.flatnonzero(is_new))
    first_of = np.empty(n, np.intp)
    first_of[order] = firsts[np.cumsum(is_new) - 1]
    return np.unique(first_of, return_inverse=True)[1], n * _chance_of_a_match(rounded[firsts])


def _usual_spreads(features: Floats) -> Floats:
    """Each column's median distance from its middle value, among those that differ from it."""
    some = np.sort(features[:: -(-len(features) // 256)], axis=0)
    columns, counts = np.arange(some.shape[1]), np.count_nonzero(~np.isnan(some), axis=0)
    distances = abs(some - some[counts // 2, columns])
    distances = np.sort(np.where(distances > 0, distances, np.inf), axis=0)
    spreads = distances[np.count_nonzero(distances < np.inf, axis=0) // 2, columns]
    return np.where(spreads < np.inf, spreads, 1.0)


def _chance_of_a_match(distinct: Floats) -> float:
    """That two rows agree in every column, if the columns were independent."""
    n, chance = len(distinct), 1.0
    for column in distinct.T:
        counts = np.unique(column, return_counts=True)[1]
        chance *= (int(counts @ (counts - 1)) + 2) / (n * (n - 1) + 2)
    return chance
