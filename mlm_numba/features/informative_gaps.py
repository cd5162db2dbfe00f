"""Which columns' gaps carry information, as "not heard" and "blank means no" do.

The expected squared distance takes gaps to be random. An indicator for gaps that really are random
is an input of pure noise, so a column gets one only on strong evidence.
"""

import numpy as np
from scipy.stats import rankdata

from mlm_numba.arrays import Bools, Floats, seen_means
from mlm_numba.features.repeats import repeated_rows
from mlm_numba.features.scaling import Ranges
from mlm_numba.runtime.threads import blas_threads, blocks

# A bound on the chance that any column with random gaps is flagged. The true chance is far lower.
FALSE_ALARM = 0.02
FALSE_FLAG = 0.1  # the same for columns of one value or blank, which would otherwise be dropped
TESTED_CELLS = 2**22  # of a larger table, evenly spaced rows are tested


def informative_gaps(gaps: Bools, features: Floats, Y: Floats, ranges: Ranges) -> Bools:
    """A mask over the columns of `gaps`, for rows with these features and targets."""
    tested = np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0))
    rows = np.unique(repeated_rows(np.c_[features, gaps[:, tested]]), return_index=True)[1]
    rows = rows[:: -(-len(rows) * (features.shape[1] + Y.shape[1]) // TESTED_CELLS)]
    gaps, one_value = gaps[rows], ~ranges.varying & ~ranges.empty & (ranges.counts < ranges.n_rows)
    flagged = one_value & _unlike_the_rest(gaps, ranges.varying, one_value.sum())
    with blas_threads(1):
        flagged[one_value] |= _depend_on(gaps[:, one_value], Y[rows], FALSE_FLAG)
        flagged[tested] |= _depend_on(gaps[:, tested], np.c_[features[rows], Y[rows]], FALSE_ALARM)
    return flagged


def _unlike_the_rest(gaps: Bools, rest: Bools, n_tests: int) -> Bools:
    """Whether a column has lost more or fewer cells than those that `rest` marks."""
    usual, width = gaps[:, rest].mean() if rest.any() else 0.0, gaps.shape[1]
    if not usual:
        return np.ones(width, bool)
    excess, variance = gaps.sum(axis=0) - usual * len(gaps), len(gaps) * usual * (1 - usual)
    evidence = _surprise(excess, np.full(width, variance), np.ones(width))
    return evidence > np.log(max(2 * n_tests, 1) / FALSE_ALARM)


def _depend_on(gaps: Bools, others: Floats, false_alarm: float) -> Bools:
    """Whether each column's gaps fall on high, low, middling or extreme ranks of any other."""
    seen = ~np.isnan(others)
    ranks = _centred(rankdata(np.where(seen, others, np.inf), axis=0), seen)
    n_tests = 4 * gaps.shape[1] * others.shape[1]  # two scores, with two tails each
    evidence, counts = np.zeros(gaps.shape[1]), np.maximum(seen.sum(axis=0), 1)
    for scores in ranks, _centred(abs(ranks), seen):
        squares, largest = (scores**2).sum(axis=0), abs(scores).max(axis=0)
        for block in blocks(gaps.shape[1], 2**17 // others.shape[1]):
            missing = gaps[:, block].T.astype(float)
            rate = missing @ seen / counts
            found = _surprise(
                missing @ scores, rate * (1 - rate) * squares, np.maximum(rate, 1 - rate) * largest
            )
            evidence[block] = np.maximum(evidence[block], found.max(axis=1))
    return evidence > np.log(max(n_tests, 1) / false_alarm)


def _centred(values: Floats, seen: Bools) -> Floats:
    return np.where(seen, values - seen_means(values, seen), 0.0)


def _surprise(total: Floats, variance: Floats, largest_term: Floats) -> Floats:
    """−log of Bennett's bound on so large a sum of random terms.

    It is z²/2 for many small terms. Unlike a z-score, it also holds for a few gaps or a rare level.
    """
    sound = variance > 1e-9
    variance, largest_term = np.where(sound, variance, 1), np.where(sound, largest_term, 1)
    u = sound * abs(total) * largest_term / variance
    return variance / largest_term**2 * ((1 + u) * np.log1p(u) - u)
