"""Mean ranks, Friedman's test, and Wilcoxon's signed-rank tests with Holm's correction."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations
from math import floor, log2

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from mlm_numba.arrays import Floats

ALPHA = 0.05
DIGITS = 10  # scores that agree this far are tied: the rest is rounding
HUGE = 1e300  # stands for an infinite score, so that two of them tie
ENUMERATED = 14  # the most tied differences for which every choice of signs is counted


@dataclass
class Verdict:
    ranks: pd.Series  # each method's mean rank, where 1 is best
    friedman: float  # its p-value; NaN for fewer than three methods or two blocks
    pairs: pd.DataFrame  # method, against, wins, ties, losses, p, p_holm
    control: str  # the baseline if there is one, or else the method of best rank

    def against_control(self) -> pd.Series:
        """Each other method's corrected p-value."""
        first, second = (self.pairs.set_index(name) for name in ("method", "against"))
        found = first[first["against"] == self.control], second[second["method"] == self.control]
        return pd.concat([each["p_holm"] for each in found])


def judge(scores: pd.DataFrame, baseline: str | None = None) -> Verdict:
    """`scores` has a row per block and a column per method, and less is better.

    Every pair is tested unless a baseline is named: to test only against the winner would
    understate the p-values, since the same scores chose it.
    """
    scores = scores.clip(-HUGE, HUGE).map(_rounded)
    ranks = scores.rank(axis=1)
    if baseline is None:
        tested = list(combinations(scores, 2))
    else:
        tested = [(name, baseline) for name in scores if name != baseline]
    columns, rows = {name: scores[name].to_numpy() for name in scores}, []
    for one, other in tested:
        gains = columns[other] - columns[one]
        counts = (gains > 0).sum(), (gains == 0).sum(), (gains < 0).sum()
        rows.append((one, other, *counts, wilcoxon(gains)))
    pairs = pd.DataFrame(rows, columns=["method", "against", "wins", "ties", "losses", "p"])
    pairs["p_holm"] = holm(pairs["p"])
    means = ranks.mean()
    return Verdict(means, friedman(ranks.to_numpy()), pairs, baseline or str(means.idxmin()))


def _rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")


def friedman(ranks: Floats) -> float:
    if len(ranks) < 2 or ranks.shape[1] < 3:
        return np.nan
    if not np.ptp(ranks):  # all tied, where SciPy would divide by zero
        return 1.0
    return float(stats.friedmanchisquare(*ranks.T).pvalue)


def wilcoxon(differences: Floats) -> float:
    """The two-sided p-value. Zeros are dropped, and equal sizes share their ranks."""
    found = differences[differences != 0]
    if len(found) < 2:
        return 1.0
    sizes = list(map(_rounded, np.abs(found)))
    return _signed_rank_p(tuple(np.sort(np.sign(found) * stats.rankdata(sizes))))


@cache  # hundreds of pairs share a few patterns
def _signed_rank_p(ranks: tuple[float, ...]) -> float:
    if len(set(np.abs(ranks))) == len(ranks) or len(ranks) > ENUMERATED:
        return float(stats.wilcoxon(ranks).pvalue)
    flips = stats.permutation_test((ranks,), np.sum, permutation_type="samples", n_resamples=np.inf)
    return float(flips.pvalue)


def holm(p_values: ArrayLike) -> Floats:
    p = np.asarray(p_values, float)
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def blocks_needed(n_pairs: int) -> int:
    """The fewest at which a clean sweep, with p = 2 / 2ⁿ, stays below ALPHA after correction."""
    return floor(log2(2 * n_pairs / ALPHA)) + 1
